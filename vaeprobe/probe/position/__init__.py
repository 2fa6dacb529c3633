"""Where in the sentence the latent lowers the loss (Bosc & Vincent, Figure 1)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Fields
from vaeprobe.results.methods import Baseline, baselines_differ
from vaeprobe.results.metrics import ANY, AT_LEAST_ONE, NOT_NEGATIVE, Meaning, background, retired


@dataclass(frozen=True)
class LengthBin:
    shortest: int
    longest: int
    rows: int
    gain: float
    gain_per_word: float


@dataclass(frozen=True)
class FrequencyBin:
    first_rank: int
    last_rank: int | None
    words: int
    gain_per_word: float
    baseline_loss: float


@dataclass(kw_only=True)
class Details(Baseline):
    length: int  # of the documents behind the curve
    rows: int
    has_end_token: bool
    by_length: list[LengthBin] | None = None
    by_frequency: list[FrequencyBin] | None = None


class Position(Probe[Details]):
    name = "position"
    question = "Where in the sentence does the latent lower the loss?"
    title = "Position: where does the latent lower the loss?"
    rank = 20
    needs = (needs.texts, needs.scorer)
    settings = ("use", "baseline", "length", "samples", "group")
    curves = ("loss", "gain", "relative_improvement")
    other_splits = ()
    details = Details
    metrics = {
        "first_word_gain": Meaning("Nats saved on the first word", ANY, "lower", role="headline"),
        "end_gain": Meaning("Nats saved on the last word and the end token", ANY, "lower"),
        "total_gain": Meaning("Nats saved on a document", ANY),
        "total_loss": Meaning("Loss of a document, in nats", NOT_NEGATIVE, "lower"),
        "effective_samples": background("Effective samples of the marginal", AT_LEAST_ONE, "Per prefix"),
    }
    retired = {
        "edge_excess": retired("Edge excess", "verdict.local_share", "lower"),
        "budget_opening": retired("Share of the gain on the first three words", "budget.opening"),
        "budget_length": retired("Share of the gain on the last word and the end token", "budget.length"),
        "budget_rest": retired("Share of the gain on all other words", "budget.rest"),
    }

    def leaves_out(self, metric: str, before: Run, after: Run) -> bool:
        return metric != "position.total_loss" and baselines_differ(before, after)

    def caveats(self, runs: Sequence[Run]) -> Iterator[str]:
        if baselines_differ(*runs):
            yield "Gains against different kinds of baseline are left out. Give the checkpoints, or one --baseline."

    def compared_methods(self, metric: str, before: Run, after: Run) -> Fields:
        return () if metric == "position.total_loss" else Baseline.compared(self.name, before, after)


PROBE = Position()
