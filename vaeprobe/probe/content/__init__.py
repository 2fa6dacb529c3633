"""What z tells about the first word, the length, later words and the label. It needs only an encoder."""

from collections.abc import Sequence
from dataclasses import dataclass

from vaeprobe.corpus import Split
from vaeprobe.probe import Probe, budget
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.metrics import ANY, LOOSE_SHARE, NOT_NEGATIVE, SHARE, SIGNED_SHARE, Meaning, background

TARGETS = {
    "first_word": "the first word",
    "length": "the length",
    "last_word": "the last word",
    "bag": "a random word after the first",
    "label": "the label",
}
_OPENING = "the first three words and the length"


def measures(what: str = "") -> dict[str, Meaning]:
    return {
        "lower_bound": Meaning(
            f"Nats about {what}", ANY, f"Lower bound on the nats that z tells about {what}"
        ),
        "ceiling": background(
            f"Ceiling for {what}", NOT_NEGATIVE, f"Nats that a perfect classifier would tell about {what}"
        ),
        "share": Meaning(f"Share told of {what}", LOOSE_SHARE, f"Lower bound over ceiling, for {what}"),
        "accuracy": Meaning(f"Accuracy on {what}", SHARE, f"Accuracy of a classifier of z on {what}"),
        "control": Meaning(f"Control nats for {what}", ANY, f"Nats found in the control task for {what}"),
        "control_accuracy": Meaning(
            f"Control accuracy for {what}", SHARE, f"Accuracy in the control task for {what}"
        ),
    }


@dataclass(kw_only=True)
class Details:
    use: str
    training_rows: int
    gives_verdict: bool  # the model has no marginal of its own


class Content(Probe[Details]):
    name = "content"
    question = "How much does z tell about the first word, the length, the other words and the label?"
    title = "Content: what can be read from z?"
    rank = 120
    needs = (needs.latent, needs.texts, needs.encoder)
    details = Details
    metrics = {
        **{
            f"{target}_{name}": each
            for target, what in TARGETS.items()
            for name, each in measures(what).items()
        },
        "label_left": Meaning("Label left", ANY, f"Nats that z adds about the label to {_OPENING}", "higher"),
        "label_left_ceiling": background(
            "Label left open", NOT_NEGATIVE, f"Nats of the label that {_OPENING} leave open"
        ),
        "label_left_control": Meaning(
            "Label left, control",
            ANY,
            "Nats that z adds when the words after the third are another document's",
        ),
        "label_left_accuracy": Meaning(
            "Label from opening and z", SHARE, f"Accuracy on the label from z, {_OPENING}", "higher"
        ),
        "label_left_opening_accuracy": Meaning(
            "Label from the opening", SHARE, f"Accuracy on the label from {_OPENING}"
        ),
        "label_left_control_accuracy": Meaning(
            "Label from opening and z, control",
            SHARE,
            "Accuracy on the label when z is that of the control's texts",
        ),
        "edge_share": Meaning(
            "Share told of the edges",
            LOOSE_SHARE,
            "Lower bound over ceiling, for the first word and the length together",
        ),
        "inner_share": Meaning(
            "Share told of the other words",
            LOOSE_SHARE,
            "The same for the bag of words, or for words 4 to 10 if that is higher",
        ),
        "edge_lean": Meaning(
            "Edge lean",
            SIGNED_SHARE,
            "How far z leans to the first word and the length: 0 is even, 1 is only those",
            "lower",
        ),
        "upper_bound": Meaning(
            "Upper bound", NOT_NEGATIVE, "The rate: all that z tells about a document cannot exceed it"
        ),
    }

    # Where the model has no marginal of its own, the budget and the classifiers of z go together.
    def in_report(self, run: Run, evaluated: Split) -> bool:
        return budget.PROBE.baseline_of(run) in ("fitted", "stand-in")

    def follow_ups(self, run: Run) -> Sequence[str]:
        return ("budget", "verdict") if self.details_of(run).gives_verdict else ()


PROBE = Content()
