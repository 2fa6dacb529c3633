"""The limits behind verdicts and warnings, the same for every model. See docs/calibration.md."""

OPENING_WORDS = 3
COLLAPSED_NATS = 0.1  # a rate or a total gain under this, per document
COLLAPSED_SWAP_COST = 0.2  # another text's z costs about twice what a text's own gains, where both are small
LOCAL_SHARE = 0.35
GLOBAL_SHARE = 0.2
COPY_SHARE = 0.8  # of the words that the decoder could not guess
MIN_BASELINE_LOSS = 0.05  # nats; a share of less is noise
TRAINING_OVERLAP = 0.2  # of the evaluated rows; stock sentences alone stay under it
UNREADABLE_ROWS = 0.05  # of the evaluated rows; held-out text of the model's own kind stays under it
MIN_VERDICT_ROWS = 50
LABEL_MARGIN = 0.05  # z predicts the label when its F1's whole interval is this far above chance
# on balanced labels. Unbalanced ones leave less room above chance, and the margin shrinks to match.
MISLEADING_GAP = 0.1  # μ's F1 exceeds z's by this much
GIVEAWAY_RATIO = 0.75  # the first three words reach this share of the F1 of all words
LABEL_NATS = 0.02  # z tells about the label when the bound's whole interval is above this
# Rates of 8 nats leave 8 or more. With 3, the error that a gain's interval takes in is about a tenth of the gain.
MIN_EFFECTIVE_SAMPLES = 3.5
LOW_EFFECTIVE_SAMPLES = 6.0
SEED_SLACK = 0.03  # a proposed limit on a share lies this far beyond its interval: room for another seed
UNIFORM_SLACK = 0.1  # nats a token; a loss this near that of a uniform guess is no better
