"""Of the nats that z gives the decoder, how many go to the label, the opening, the length and the rest."""

from dataclasses import dataclass

from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Fields
from vaeprobe.results.methods import Baseline, baselines_differ
from vaeprobe.results.metrics import ANY, LOOSE_SHARE, NOT_NEGATIVE, Meaning, retired

_LEAN = "0 if z helps everywhere alike, and 1 if only on the opening and the length"
_from_z_alone = needs.declared(
    lambda info: not (info.sees_source or info.paraphraser),
    "the decoder does not have to write the text from z alone",
)


@dataclass(kw_only=True)
class Details(Baseline):
    baseline_loss: float


class Budget(Probe[Details]):
    name = "budget"
    question = "How many of z's nats go to the label, the opening, the length and the rest?"
    title = "Budget: where do the nats that z saves go?"
    rank = 10
    needs = (needs.latent, needs.texts, needs.encoder, needs.scorer, _from_z_alone)
    settings = ("use", "baseline", "samples")
    details = Details
    metrics = {
        "total": Meaning("Nats that z saves on a document", ANY),
        "label": Meaning("Nats on the label", NOT_NEGATIVE, "higher"),
        "opening": Meaning("Nats on the first three words", ANY, "lower", note="Beyond label and topic"),
        "length": Meaning("Nats on the length", NOT_NEGATIVE, "lower", note="Beyond label and opening"),
        "rest": Meaning("Nats on everything else", ANY),
        "removed": Meaning("Share of the loss removed", LOOSE_SHARE, note="1 if z holds the whole text"),
        "local_excess": Meaning("Local excess", LOOSE_SHARE, "lower", note=_LEAN),
    }
    retired = {
        "gross_excess": retired("Gross excess", "verdict.local_share", "lower"),
        "peak_excess": retired("Peak excess", "verdict.places", "lower"),
    }

    def leaves_out(self, metric: str, before: Run, after: Run) -> bool:
        return baselines_differ(before, after)

    def compared_methods(self, metric: str, before: Run, after: Run) -> Fields:
        return Baseline.compared(self.name, before, after)


PROBE = Budget()
