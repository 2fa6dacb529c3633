"""Where in the sentence the latent lowers the loss (Bosc & Vincent, Figure 1)."""

from dataclasses import dataclass

from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Fields
from vaeprobe.results.methods import Baseline
from vaeprobe.results.metrics import ANY, AT_LEAST_ONE, LOOSE_SHARE, NOT_NEGATIVE, Meaning, background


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
        "first_word_gain": Meaning(
            "First word gain", ANY, "Nats that the latent saves on the first word", "lower"
        ),
        "end_gain": Meaning(
            "End gain", ANY, "Nats that the latent saves on the last word and the end token", "lower"
        ),
        "total_gain": Meaning("Total gain", ANY, "Nats that the latent saves on a document"),
        "total_loss": Meaning(
            "Total loss", NOT_NEGATIVE, "Reconstruction loss of a document, in nats", "lower"
        ),
        "edge_excess": Meaning(
            "Edge excess",
            LOOSE_SHARE,
            "How far the gain leans to the edges: 0 is even, 1 is only there",
            "lower",
            role="headline",
        ),
        "budget_opening": background(
            "Share on words 1-3", LOOSE_SHARE, "Share of the gain on the first three words"
        ),
        "budget_length": background(
            "Share on the end", LOOSE_SHARE, "Share of the gain on the last word and the end token"
        ),
        "budget_rest": background("Share on the rest", LOOSE_SHARE, "Share of the gain on all other words"),
        "effective_samples": background(
            "Effective samples of the marginal",
            AT_LEAST_ONE,
            "Effective samples behind the own marginal, per prefix",
        ),
    }

    def compared_methods(self, metric: str, before: Run, after: Run) -> Fields:
        return () if metric == "position.total_loss" else Baseline.compared(self.name, before, after)


PROBE = Position()
