"""How well z and μ predict the label, from a few labels to all (Bosc & Vincent, section 5 and appendix E)."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

from vaeprobe.probe import Probe
from vaeprobe.probe.ssl.selection import select
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Variants
from vaeprobe.results.chance import Lead
from vaeprobe.results.metrics import SHARE, SIGNED_SHARE, Meaning, background
from vaeprobe.results.thresholds import LABEL_MARGIN, SEED_SLACK
from vaeprobe.settings import Settings

REGIMES = ("5", "50", "500", "5000", "all")
_SCORE = re.compile(r"ssl\.(z|mu|gap)\.f1_([2-9]|[1-9][0-9]{1,8}|all)")  # --per-class takes any number


@dataclass(kw_only=True)
class Details:
    classes: list[str]
    regimes: list[str]
    uses: list[str]
    c: dict[str, list[float]]  # by metric: each subsample's inverse regularisation
    leads: dict[str, Lead] = field(default_factory=dict)  # by metric: how far it lies above chance
    pool: int | None = None  # the training rows that large subsamples were drawn from, if not all


def _score(use: str, regime: str) -> Meaning:
    labels = "all labels" if regime == "all" else f"{regime} labels a class"
    if use == "gap":
        return background(f"F1 of μ less that of z, {labels}", SIGNED_SHARE)
    note = "Macro F1 of a classifier on " + (
        "a sample of the posterior" if use == "z" else "the posterior's mean"
    )
    meaning = Meaning(f"Label F1 of {use.replace('mu', 'μ')}, {labels}", SHARE, "higher", note=note)
    return replace(meaning, role="headline", example="min = 0.70") if use + regime == "z500" else meaning


class Ssl(Probe[Details]):
    name = "ssl"
    question = "How well do μ and z predict the label, from 5 labels a class to all?"
    title = "Label prediction: what do z and μ know of the label?"
    rank = 40
    needs = (needs.latent, needs.encoder)
    needs_labels = True
    settings = ("use", "per_class", "group")
    defaults = {"use": "both"}
    details = Details
    metrics = {
        **{f"{use}.f1_{regime}": _score(use, regime) for use in ("z", "mu", "gap") for regime in REGIMES},
        "chance": background("Label F1 of guessing each class equally often", SHARE),
    }

    def meaning(self, metric: str) -> Meaning | None:
        return _score(*match.groups()) if (match := _SCORE.fullmatch(metric)) else super().meaning(metric)

    def settings_for(self, metrics: Sequence[str], settings: Settings, alone: bool) -> Settings:
        if not (scores := [match for name in metrics if (match := _SCORE.fullmatch(name))]):
            return settings
        # The other probes must go on seeing this one. To them, `both` means z.
        kept: Literal["z", "mu"] = "mu" if settings.use == "mu" else "z"
        narrow = not alone and (kept == "mu" or {match[1] for match in scores} == {"z"})
        regimes = tuple(dict.fromkeys(match[2] for match in scores))
        return replace(settings, use=kept if narrow else "both", per_class=regimes)

    def compared_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {}  # the metric's name says which code it is of

    def compared_splits(self, metric: str, before: Run, after: Run) -> Sequence[str]:
        stops_early = metric.endswith("_all") and before.data and "train" in before.data.sha256
        return ["train", "valid"] if stops_early else ["train"]

    def caveats(self, runs: Sequence[Run]) -> Iterator[str]:
        drawn = any(name.startswith("ssl.") and name.endswith("_all") for name in runs[0].metrics)
        if drawn and len({str(run.settings.get("seed")) for run in runs}) > 1:
            yield "The runs differ in --seed, and intervals with all labels leave out the classifier's own noise."

    def repetitions(self, metric: str, run: Run) -> Sequence[float]:
        """Another seed gives the classifiers other training rows: noise that no document shows."""
        if ".gap." in metric:
            mu, z = (self.repetitions(metric.replace(".gap.", use), run) for use in (".mu.", ".z."))
            return [a - b for a, b in zip(mu, z, strict=False)]
        return [score for score in run.series.get(metric, []) if score is not None]

    def over_variants(self, variants: Variants) -> dict[str, Any]:
        return select(variants)

    def can_choose_by(self, metric: str) -> bool:
        return metric.startswith(("ssl.z.", "ssl.mu."))

    def proposed_limits(self, good: Run) -> Iterator[tuple[str, str, str]]:
        for name in [name for regime in (500, 50, 5) if (name := f"ssl.z.f1_{regime}") in good.metrics][:1]:
            metric = good.metrics[name]
            least = (
                math.floor(100 * ((metric.value if metric.low is None else metric.low) - SEED_SLACK)) / 100
            )
            if least > chance_of(good, name):
                yield name, "Losing the label: macro F1 of a classifier on z.", f"min = {least:.2f}"

    def best_score(self, run: Run, use: str = "z") -> str | None:
        """The name of the F1 to quote: the highest of those that are clearly above chance, or else of all."""
        names = self._clear_scores(run, use) or _scores(run, use)
        return max(names, key=lambda name: run.metrics[name].value, default=None)

    def predicts_label(self, run: Run, use: str = "z") -> bool | None:
        """Whether it is clearly above its own regime's chance in any regime; None if that was not measured."""
        return bool(self._clear_scores(run, use)) if _scores(run, use) else None

    def _clear_scores(self, run: Run, use: str) -> list[str]:
        names, leads = _scores(run, use), self.details_of(run).leads if self.name in run.details else {}
        return [
            name
            for name in names
            if (
                leads[name].clear(len(names))
                if name in leads
                else (run.metrics[name].low or 0) > chance_of(run, name) + LABEL_MARGIN
            )
        ]


def chance_of(run: Run, name: str) -> float:
    """The chance level of an F1 such as `ssl.z.f1_50`. Older reports have one level for all."""
    levels = [each for each in run.series.get(name.replace(".f1_", ".chance_"), []) if each is not None]
    return fmean(levels) if levels else run.metrics["ssl.chance"].value


def _scores(run: Run, use: str) -> list[str]:
    return [name for name in run.metrics if name.startswith(f"ssl.{use}.f1_")]


PROBE = Ssl()
