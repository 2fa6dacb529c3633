"""How gains and texts were made, as several probes record it in their details."""

from dataclasses import dataclass
from typing import Literal

from vaeprobe.results.catalogue import Fields
from vaeprobe.results.report import Run

# The own marginal, one over other texts' codes, and a language model. Only stored reports have the last two.
BaselineKind = Literal["self", "fitted", "model", "others", "stand-in"]
MARGINAL_SAMPLES = 64


@dataclass(kw_only=True)
class Baseline:
    """What a gain was measured against."""

    baseline: BaselineKind | None  # None for a language model, which has no gain
    use: str
    baseline_path: str | None = None
    baseline_sha256: str | None = None
    samples: int | None = None
    codes: int | None = None
    ngram_share: float | None = None
    ngram_rows: int | None = None

    @property
    def baseline_name(self) -> str:
        match self.baseline:
            case "self":
                return f"the model's own marginal ({self.samples} samples a row)"
            case "model":
                return f"the language model {self.baseline_path or ''}".strip()
            case "fitted":
                name = f"a fitted baseline: the decoder's marginal over the codes of {self.codes:,} texts"
                ngrams = f", mixed {self.ngram_share:.0%} with a 4-gram model of {self.ngram_rows:,} rows"
                return name + ngrams * bool(self.ngram_share)
            case "stand-in":
                return (
                    f"word counts in {self.codes:,} texts, without a decoder, so the total is a lower bound"
                )
        return "a mixture of other rows' latents, with the source held fixed, which errs upwards"

    @classmethod
    def compared(cls, probe: str, *runs: Run) -> Fields:
        one, other = (
            run.details_as(probe, cls) if probe in run.details else cls(baseline=None, use="z")
            for run in runs
        )
        names = ["baseline_sha256" if one.baseline_sha256 and other.baseline_sha256 else "baseline_path"]
        fields = [(name, getattr(one, name), getattr(other, name)) for name in ("baseline", *names)]
        # What was asked for, since a model may need more. Other kinds of baseline draw none.
        first, second = (run.settings.get("samples") or MARGINAL_SAMPLES for run in runs)
        return [*fields, ("samples", first, second)] if one.samples else fields


def baselines_differ(*runs: Run) -> bool:
    """Whether the models, and no setting, led to different kinds. Their gains cannot be set side by side."""
    kinds = {*map(baseline_of, runs)} - {None}
    return len(kinds) > 1 and ("stand-in" in kinds or "model" not in kinds)


def baseline_of(run: Run) -> str | None:
    """The kind behind a run's gains."""
    kinds = (details.get("baseline") for details in map(run.details.get, ("position", "budget")) if details)
    return next(kinds, None)


@dataclass(kw_only=True)
class Decoding:
    use: str | None = None  # None where no document's code is decoded
    decode: str
    beam_width: int | None = None

    @property
    def decoded(self) -> str:
        searches = {"beam": f"beam search of width {self.beam_width}", "greedy": "greedy search"}
        search = {**searches, "sample": "sampling"}.get(self.decode, "the model's own search")
        source = {"mu": "from the mean μ ", "z": "from one sample of z ", None: ""}[self.use]
        return f"Decoded {source}by {search}."


def where_both_have(probe: str, field: str, before: Run, after: Run) -> Fields:
    """A field of the details that older reports, or other settings, leave out."""
    one, other = (run.details.get(probe, {}).get(field) for run in (before, after))
    return [] if None in (one, other) else [(field, one, other)]
