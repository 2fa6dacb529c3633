"""The limits behind verdicts and warnings, the same for every model. docs/reading-a-report.md explains them."""

COLLAPSED_NATS = 0.1  # a rate or a total gain under this, per document
LOCAL_EDGE_EXCESS = 0.3
GLOBAL_EDGE_EXCESS = 0.15
MIN_VERDICT_ROWS = 50
LABEL_MARGIN = 0.05  # z predicts the label when its F1's whole interval is this far above chance
MISLEADING_GAP = 0.1  # μ's F1 exceeds z's by this much
GIVEAWAY_RATIO = 0.75  # the first three words reach this share of the F1 of all words
