"""Rate, distortion, the importance-weighted bound, active units and mutual information."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Fields
from vaeprobe.results.comparable import vocabularies_differ
from vaeprobe.results.methods import where_both_have
from vaeprobe.results.metrics import AT_LEAST_ONE, NOT_NEGATIVE, SHARE, Meaning, background
from vaeprobe.utils.errors import InputError

UNFAIR_RATE_RATIO = 1.25  # with the next: a latent that carries more scores higher on nearly everything
UNFAIR_RATE_NATS = 0.5
RATE_KEPT = 0.5  # by a proposed limit


@dataclass(kw_only=True)
class Details:
    dimensions: int
    has_end_token: bool | None = None
    samples: int | None = None  # of the bound
    bound_rows: int | None = None


def _other_tokens(metric: str, before: Run, after: Run) -> bool:
    return metric == "likelihood.iw_ppl" and vocabularies_differ(before, after)


class Likelihood(Probe[Details]):
    name = "likelihood"
    question = "Rate, distortion, perplexity, active units, mutual information."
    title = "Likelihood: how much does z carry, and how well does the model fit?"
    rank = 60
    needs = (lambda model: needs.scorer(model) and needs.latent(model), needs.encoder)
    settings = ("samples",)
    other_splits = ()
    details = Details
    metrics = {
        "rate": Meaning(
            "Rate (KL), in nats",
            NOT_NEGATIVE,
            note="The most that z can tell about a document",
            role="headline",
            example="min = 2.0",
        ),
        "reconstruction": Meaning(
            "Reconstruction loss, in nats",
            NOT_NEGATIVE,
            "lower",
            note="Of a document, given its z",
            role="headline",
        ),
        "elbo_nll": Meaning(
            "Negative ELBO", NOT_NEGATIVE, "lower", note="Rate plus reconstruction loss", unit="nats"
        ),
        "iw_nll": Meaning(
            "Importance-weighted bound on the loss",
            NOT_NEGATIVE,
            "lower",
            note="Tighter than the ELBO",
            unit="nats",
        ),
        "iw_ppl": Meaning("Perplexity per token", AT_LEAST_ONE, "lower", note="From that bound"),
        "iw_ppl_word": Meaning("Perplexity per word", AT_LEAST_ONE, "lower", note="From that bound"),
        "iw_effective_samples": background("Effective samples of the bound", AT_LEAST_ONE, "The median"),
        "active_units": Meaning("Active units", NOT_NEGATIVE, note="Their mean has a variance above 0.01"),
        "codebook_use": Meaning("Share of the codebook in use", SHARE),
        "codebook_perplexity": Meaning("Codebook perplexity", AT_LEAST_ONE, note="exp of the codes' entropy"),
        "mutual_information": Meaning("Mutual information of text and z, in nats", NOT_NEGATIVE),
        "mutual_information_ceiling": background("Ceiling of that estimate, log N", NOT_NEGATIVE),
    }

    def compared_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {"use": settings["use"]}  # a model that samples for itself follows it

    def leaves_out(self, metric: str, before: Run, after: Run) -> bool:
        """An overview of a large model lowers the bound's samples unasked."""
        same_request = before.settings.get("samples") == after.settings.get("samples")
        other_samples = any(one != other for _, one, other in self._samples(metric, before, after))
        return _other_tokens(metric, before, after) or (same_request and other_samples)

    def _samples(self, metric: str, before: Run, after: Run) -> Fields:
        return where_both_have(self.name, "samples", before, after) if ".iw_" in metric else ()

    def compared_methods(self, metric: str, before: Run, after: Run) -> Fields:
        if _other_tokens(metric, before, after):
            raise InputError(
                f"{metric} cannot be compared: `vocabulary_sha256` differs between {before.checkpoint.name} "
                f"and {after.checkpoint.name}.",
                "Use likelihood.iw_ppl_word, which counts words.",
            )
        return self._samples(metric, before, after)

    def caveats(self, runs: Sequence[Run]) -> Iterator[str]:
        rates = sorted(
            (rate, run.checkpoint.name) for run in runs if (rate := run.value("likelihood.rate")) is not None
        )
        if rates and rates[-1][0] > max(UNFAIR_RATE_RATIO * rates[0][0], rates[0][0] + UNFAIR_RATE_NATS):
            (least, poor), (most, rich) = rates[0], rates[-1]
            yield (
                f"The rates differ too much for a fair comparison: {least:.1f} nats for {poor} and "
                f"{most:.1f} for {rich}. A latent that carries more tends to memorise more and to predict better."
            )

    def proposed_limits(self, good: Run) -> Iterator[tuple[str, str, str]]:
        if (least := math.floor(100 * RATE_KEPT * (good.value("likelihood.rate") or 0)) / 100) > 0:
            yield "likelihood.rate", "Collapse: z must carry half as many nats or more.", f"min = {least:.2f}"


PROBE = Likelihood()
