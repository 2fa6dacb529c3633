"""The limits behind verdicts and warnings, the same for every model. See docs/calibration.md."""

OPENING_WORDS = 3
COLLAPSED_NATS = 0.1  # a rate or a total gain under this, per document
LOCAL_EXCESS = 0.3  # of the opening and the length, or of any one place that the code is tied to
GLOBAL_EXCESS = 0.15
LOCAL_GROSS_EXCESS = 0.5  # for a code that is tied to the opening; higher, since it includes the topic
COPY_SHARE = 0.8  # of the baseline's loss
MOSTLY_LABEL = 2 / 3  # of the gain; from here z holds the label, wherever the corpus puts it
MOST_LABEL_NATS = 2.3  # what a label of ten classes can tell
MIN_BASELINE_LOSS = 0.05  # nats; a share of less is noise
TRAINING_OVERLAP = 0.2  # of the evaluated rows; stock sentences alone stay under it
UNREADABLE_ROWS = 0.05  # of the evaluated rows; held-out text of the model's own kind stays under it
MIN_VERDICT_ROWS = 50
LABEL_MARGIN = 0.05  # z predicts the label when its F1's whole interval is this far above chance
# on balanced labels. Unbalanced ones leave less room above chance, and the margin shrinks to match.
MISLEADING_GAP = 0.1  # μ's F1 exceeds z's by this much
GIVEAWAY_RATIO = 0.75  # the first three words reach this share of the F1 of all words
MIN_CONTENT_SHARE = 0.01  # of the words; a classifier that finds less has found nothing
LABEL_NATS = 0.02  # z tells about the label when the bound's whole interval is above this
# Measured with 64 samples: rates of 8 nats leave 8 or more and give the right gains; a rate of 26 leaves 3, and
# the first word's gain is a quarter too high.
MIN_EFFECTIVE_SAMPLES = 3.5
LOW_EFFECTIVE_SAMPLES = 6.0
SEED_SLACK = 0.03  # a proposed limit on a share lies this far beyond its interval: room for another seed
UNIFORM_SLACK = 0.1  # nats a token; a loss this near that of a uniform guess is no better
