"""Decoding under latent noise, after the fragility of Large Concept Models (2412.08821)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from vaeprobe.corpus import Split
from vaeprobe.probe import DECODING, Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.methods import Decoding
from vaeprobe.results.metrics import NOT_NEGATIVE, SHARE, SIGNED_SHARE, Meaning, background

NOISE_SHARES = tuple(tenths / 10 for tenths in range(11))

# All places at once; each token after the true ones; or, where only whole texts are given, words at their places.
Prediction = Literal["parallel", "teacher-forced", "words"]


@dataclass(frozen=True)
class LengthBin:
    shortest: int
    longest: int
    rows: int
    accuracy: float
    exact: float


@dataclass(kw_only=True)
class Details(Decoding):
    prediction: Prediction
    by_length: list[LengthBin]


class Robustness(Probe[Details]):
    name = "robustness"
    question = "How much noise does decoding survive?"
    title = "Robustness: how much noise does decoding survive?"
    rank = 5
    needs = (*needs.MOVED_CODES, needs.decoder)
    settings = DECODING
    defaults = {"decode": "greedy"}
    other_splits = ()
    curves = ("accuracy", "loss")
    details = Details
    metrics = {
        "half_noise": Meaning(
            "Noise that halves the accuracy",
            SHARE,
            "higher",
            note="The share of noise in standardised z at which half of the clean token accuracy is lost",
            role="headline",
        ),
        "half_gain_noise": Meaning(
            "Noise that halves z's part",
            SHARE,
            "higher",
            note="The share of noise at which the accuracy is midway between the clean one and that from noise alone",
        ),
        "clean_accuracy": Meaning("Token accuracy, no noise", SHARE, "higher"),
        "noise_accuracy": background("Token accuracy, noise alone", SHARE),
        "clean_loss": Meaning("Nats a token, no noise", NOT_NEGATIVE, "lower"),
        "exact": Meaning("Exact reconstructions", SHARE, "higher", role="headline"),
        "round_trip": Meaning(
            "Round trip",
            SIGNED_SHARE,
            "higher",
            note="The cosine between standardised z and the mean code of the text that it decodes to",
            role="headline",
        ),
        "round_trip_drawn": Meaning(
            "Round trip, noise alone",
            SIGNED_SHARE,
            "higher",
            note="That cosine for draws from a diagonal Gaussian that is fitted to the codes",
        ),
    }

    def in_report(self, run: Run, evaluated: Split) -> bool:
        return run.verdict == "copy"

    def caveats(self, runs: Sequence[Run]) -> Iterator[str]:
        kinds = {self.details_of(run).prediction for run in runs if self.name in run.details}
        if len(kinds) > 1:
            yield (
                f"Token accuracy is measured in different ways ({', '.join(sorted(kinds))}). A decoder that is fed "
                "the true tokens needs less of z."
            )


PROBE = Robustness()
