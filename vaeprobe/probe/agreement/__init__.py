"""Does a classifier give the reconstruction the source's label? (Bosc & Vincent, section 6)"""

from collections.abc import Sequence
from dataclasses import dataclass

from vaeprobe.probe import DECODING, Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Fields
from vaeprobe.results.methods import Decoding, where_both_have
from vaeprobe.results.metrics import SHARE, Meaning, background


@dataclass(kw_only=True)
class Details(Decoding):
    classifier: str
    label_map: dict[str, str] | None = None
    classifier_sha256: str | None = None
    classes: list[str] | None = None
    confusion: list[list[int]] | None = None  # [the source's label][the reconstruction's]


class Agreement(Probe[Details]):
    name = "agreement"
    question = "Does a classifier give the reconstruction the source's label?"
    title = "Agreement: does the reconstruction keep the source's label?"
    rank = 50
    needs = needs.RECONSTRUCTIONS
    needs_labels = True
    settings = (*DECODING, "classifier", "label_map")
    details = Details
    metrics = {
        "f1": Meaning("Label agreement, F1", SHARE, "higher", role="headline"),
        "classifier_f1": background("The classifier's F1 on the sources", SHARE, "The ceiling"),
        "f1_other": background("Its F1 on other documents' reconstructions", SHARE, "The floor"),
    }

    def compared_methods(self, metric: str, before: Run, after: Run) -> Fields:
        return where_both_have(self.name, "classifier_sha256", before, after)

    def compared_splits(self, metric: str, before: Run, after: Run) -> Sequence[str]:
        return [] if before.settings.get("classifier") else ["train"]


PROBE = Agreement()
