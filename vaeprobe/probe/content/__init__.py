"""What z tells about the first word, the length, later words and the label. It needs only an encoder."""

from dataclasses import dataclass

from vaeprobe.corpus import Split
from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.methods import baseline_of
from vaeprobe.results.metrics import ANY, LOOSE_SHARE, NOT_NEGATIVE, SHARE, Meaning, background, retired

TARGETS = {
    "first_word": "the first word",
    "length": "the length",
    "last_word": "the last word",
    "bag": "a random word after the first",
    "label": "the label",
}


def measures(what: str = "") -> dict[str, Meaning]:
    return {
        "lower_bound": Meaning(f"Nats that z tells about {what}", ANY, note="A lower bound"),
        "ceiling": background(f"Nats that there are to tell about {what}", NOT_NEGATIVE),
        "share": Meaning(f"Share that z tells of {what}", LOOSE_SHARE),
        "accuracy": Meaning(f"Accuracy of z on {what}", SHARE),
        "control": Meaning(f"Control nats for {what}", ANY, note="With a random row's answers"),
        "control_accuracy": Meaning(f"Control accuracy for {what}", SHARE),
    }


@dataclass(kw_only=True)
class Details:
    use: str
    training_rows: int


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
        "label_left": Meaning("Nats on the label beyond opening and length", ANY, "higher"),
        "label_left_ceiling": background("Nats of the label that those leave open", NOT_NEGATIVE),
        "label_left_control": Meaning(
            "Control nats for the label beyond opening and length",
            ANY,
            note="With another document's later words",
        ),
        "label_left_accuracy": Meaning("Label accuracy of z, opening and length", SHARE, "higher"),
        "label_left_opening_accuracy": Meaning("Label accuracy of opening and length", SHARE),
        "label_left_control_accuracy": Meaning("Label accuracy with the control's z", SHARE),
        "upper_bound": Meaning("The most nats that z can tell", NOT_NEGATIVE, note="The rate"),
    }
    retired = {
        "edge_share": retired("Share that z tells of first word and length", "content.first_word_share"),
        "inner_share": retired("Share that z tells of the other words", "content.bag_share"),
        "edge_lean": retired("Edge lean", "verdict.local_share", "lower"),
    }

    def in_report(self, run: Run, evaluated: Split) -> bool:
        """Where there are no gains, or only ones against a fitted baseline, z itself is read too."""
        return "position" in run.skipped or ("budget" in run.details and baseline_of(run) == "fitted")


PROBE = Content()
