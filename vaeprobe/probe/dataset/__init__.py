"""Would the first three words give the label away? (Bosc & Vincent, Tables 5 and 9)"""

from dataclasses import dataclass

from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run as Run
from vaeprobe.results.metrics import NOT_NEGATIVE, SHARE, background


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
        "f1_all_words": background("Label F1 of a bag of all words", SHARE),
        "f1_first_three": background("Label F1 of a bag of the first three", SHARE),
        "f1_ratio": background("F1 of the first three words over that of all", (0, 2)),
        "label_entropy": background("Entropy of the training labels, in nats", NOT_NEGATIVE),
        "mean_length": background("Words in an evaluated row", NOT_NEGATIVE),
        "train_overlap": background("Evaluated rows that are also training rows", SHARE),
    }


PROBE = Dataset()
