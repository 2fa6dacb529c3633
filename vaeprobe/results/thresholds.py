"""The limits behind verdicts and warnings, the same for every model. See docs/calibration.md."""

COLLAPSED_NATS = 0.1  # a rate or a total gain under this, per document
LOCAL_EDGE_EXCESS = 0.3
GLOBAL_EDGE_EXCESS = 0.15
MIN_BASELINE_LOSS = 0.05  # nats; a share of less is noise
TRAINING_OVERLAP = 0.2  # of the evaluated rows; stock sentences alone stay under it
UNREADABLE_ROWS = 0.05  # of the evaluated rows; held-out text of the model's own kind stays under it
MIN_VERDICT_ROWS = 50
LABEL_MARGIN = 0.05  # z predicts the label when its F1's whole interval is this far above chance
MISLEADING_GAP = 0.1  # μ's F1 exceeds z's by this much
GIVEAWAY_RATIO = 0.75  # the first three words reach this share of the F1 of all words
MIN_CONTENT_SHARE = 0.01  # of the words; a classifier that finds less has found nothing
LOCAL_EDGE_LEAN = 0.4  # these two stand in for the edge excess's limits where only the encoder can be asked
GLOBAL_EDGE_LEAN = 0.2
PEAK_EXCESS = 0.3  # z is not global when any one position has an edge excess of its own above this
PEAK_IMPROVEMENT = 0.5  # and loses this share of its loss
PEAK_SHARE = 0.35  # likewise from `content`: how far one position's share stands above the median
LABEL_NATS = 0.02  # z tells about the label when the bound's whole interval is above this
