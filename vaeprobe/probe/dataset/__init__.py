"""Would the first three words give the label away? (Bosc & Vincent, Tables 5 and 9)"""

from dataclasses import dataclass

from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run as Run
from vaeprobe.results.metrics import NOT_NEGATIVE, SHARE, background

_F1 = "Macro F1 of a bag-of-words classifier"


@dataclass(frozen=True)
class Lengths:
    rows: int
    mean: float
    longest: int
    median: float


@dataclass(kw_only=True)
class Details:
    splits: dict[str, Lengths]
    classes: int | None = None
    labels: dict[str, int] | None = None  # the training rows of the commonest
    near_chance: bool | None = None


class Dataset(Probe[Details]):
    name = "dataset"
    question = "Would the first three words give the label away on this corpus?"
    title = "Dataset: would the first three words give the label away?"
    rank = 80
    needs = (needs.texts,)
    needs_model = False
    settings = ()
    other_splits = ("train",)
    details = Details
    metrics = {
        "f1_all_words": background("F1 on all words", SHARE, _F1),
        "f1_first_three": background("F1 on the first three words", SHARE, f"{_F1} on the first three words"),
        "f1_ratio": background(
            "Ratio of the two F1s", (0, 2), "F1 on the first three words over F1 on all words"
        ),
        "label_entropy": background("Label entropy", NOT_NEGATIVE, "Entropy of the training labels, in nats"),
        "mean_length": background("Mean length", NOT_NEGATIVE, "Mean length of the evaluated rows, in words"),
        "train_overlap": background(
            "Overlap with training", SHARE, "Share of evaluated rows whose text is also a training row"
        ),
    }


PROBE = Dataset()
