"""Several runs side by side: changes from the first, spreads over seeds, and curves over training."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vaeprobe.results.catalogue import Catalogue
from vaeprobe.results.comparable import require_comparable, vocabularies_differ
from vaeprobe.results.groups import identical_weights, seed_groups, summarise
from vaeprobe.results.paired import Change, change, change_over_seeds
from vaeprobe.results.report import Results, Run
from vaeprobe.utils.errors import InputError

MIN_CURVE_POINTS = 3
_NUMBER = re.compile(r"([0-9]+)")


@dataclass(frozen=True)
class Spread:
    """One metric over the seeds of one model. `change` is from the first model, over seeds too."""

    mean: float
    sd: float | None
    seeds: int
    change: Change | None = None


@dataclass(frozen=True)
class Choice:
    """What the gate would make of each checkpoint of a training run."""

    failures: dict[str, list[str]]  # by run; empty if it would pass
    best: str | None
    reasons: list[str]


@dataclass
class ComparedResults(Results):
    changes: dict[str, dict[str, Change]] = field(default_factory=dict)  # by run, then metric; from the first
    spreads: dict[str, dict[str, Spread]] = field(default_factory=dict)  # by model, then metric
    steps: dict[str, int] = field(default_factory=dict)  # each run's epoch or step, in order
    gate: Choice | None = None  # only with `steps`

    @property
    def in_order(self) -> list[Run]:
        """By step, and then those that have none."""
        return sorted(self.runs, key=lambda run: self.steps.get(run.checkpoint.name, math.inf))


def add_changes(report: ComparedResults, probes: Catalogue) -> None:
    """Its runs carry their own settings, and have distinct names."""
    first, *others = runs = report.runs
    report.steps = steps_of(runs)
    for run in others:
        names = _comparable(first, run, probes)
        if not (names or report.steps or (first.verdict and run.verdict)):
            raise InputError(
                f"{first.checkpoint.name} and {run.checkpoint.name} have no metric in common.",
                "Run the same probe on both.",
            )
        report.changes[run.checkpoint.name] = {name: change(first, run, name, probes) for name in names}
    if report.steps:  # the first step may lack what the later ones share
        fullest = max(runs, key=lambda run: len(run.metrics))
        for run in (run for run in others if run is not fullest):
            _comparable(fullest, run, probes)

    models = seeds_by_model(runs)
    if any(len(seeds) > 1 for seeds in models.values()):
        common = [name for name in first.metrics if all(name in each for each in report.changes.values())]
        report.spreads = _spreads(models, common)
        report.groups = summarise(
            [run for seeds in models.values() if len(seeds) > 1 for run in seeds], probes
        )
    report.warnings = list(dict.fromkeys(fairness_warnings(runs, probes)))


def _comparable(first: Run, run: Run, probes: Catalogue) -> list[str]:
    """The metrics that both hold. One that was measured with other settings or data is refused."""
    shared = (name for name in first.metrics if name in run.metrics)
    names = [name for name in shared if not probes.owner(name).leaves_out(name, first, run)]
    for name in names:
        require_comparable(name, first, run, probes)
    return names


def on_one_scale(runs: Sequence[Run], probes: Catalogue) -> list[Run]:
    """The points of a curve must mean what its first one does. Any other becomes a gap."""
    earliest: dict[str, Run] = {}
    kept = []
    for run in runs:
        firsts = {name: earliest.setdefault(name, run) for name in run.metrics}
        names = [x for x, first in firsts.items() if not probes.owner(x).leaves_out(x, first, run)]
        kept.append(replace(run, metrics={name: run.metrics[name] for name in names}))
    return kept


def fairness_warnings(runs: Sequence[Run], probes: Catalogue) -> Iterator[str]:
    yield from (caveat for probe in probes for caveat in probe.caveats(runs))
    yield from identical_weights(runs)
    for run in runs:
        if vocabularies_differ(runs[0], run):
            yield (
                f"{runs[0].checkpoint.name} and {run.checkpoint.name} have different vocabularies. Perplexity "
                "per token cannot be compared, and other losses only if neither has an unknown token for rare words."
            )
    if len(releases := {run.versions.get("vaeprobe") for run in runs} - {None}) > 1:
        yield f"Different releases of vaeprobe were used: {', '.join(sorted(map(str, releases)))}."


def seeds_by_model(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs are seeds of one model if the user says so, or if they differ in their recorded seed alone."""
    models = {}
    for model, variants in seed_groups(runs).items():
        for variant, seeds in variants.items():
            told = all(run.settings.get("group") for run in seeds)
            if told or (
                len(seeds) > 1 and len({run.checkpoint.seed for run in seeds} - {None}) == len(seeds)
            ):
                models[f"{model} {variant}".strip() if len(variants) > 1 else model] = seeds
            else:
                models.update({run.checkpoint.name: [run] for run in seeds})
    return models


def _spreads(models: dict[str, list[Run]], names: list[str]) -> dict[str, dict[str, Spread]]:
    spreads: dict[str, dict[str, Spread]] = {model: {} for model in models}
    first = next(iter(models.values()))
    for name in names:
        for index, (model, seeds) in enumerate(models.items()):
            own = np.array([run.metrics[name].value for run in seeds], float)
            moved = change_over_seeds(first, seeds, name) if index else None
            sd = float(own.std(ddof=1)) if len(own) > 1 else None
            spreads[model][name] = Spread(float(own.mean()), sd, len(own), moved)
    return spreads


def steps_of(runs: Sequence[Run]) -> dict[str, int]:
    """Names that differ only in their numbers, such as epoch-1.pt to epoch-12.pt, are one run over time."""
    if any(len(seeds) > 1 for seeds in seeds_by_model(runs).values()):
        return {}
    families = defaultdict(list)
    for run in runs:
        parts = _NUMBER.split(run.checkpoint.name)
        kind = (*parts[::2], run.checkpoint.model, run.checkpoint.variant, run.checkpoint.seed)
        families[kind].append((run.checkpoint.name, parts))
    family = max(families.values(), key=len)
    words = family[0][1]
    if len(family) < MIN_CURVE_POINTS or (words[-2:-1] and words[-3].endswith(" #")):  # one path, given again
        return {}
    for at in range(1, len(words), 2):
        steps = {name: int(parts[at]) for name, parts in family}
        if len(set(steps.values())) > 1 and re.search(r"seed\W?_?$", words[at - 1], re.IGNORECASE):
            return {}
        if len(set(steps.values())) == len(family):
            return dict(sorted(steps.items(), key=lambda item: item[1]))
    return {}


def step_unit(steps: dict[str, int]) -> str:
    """What the numbers count, by the word before them: epoch=0-step=500.ckpt may stand for either."""
    name, step = list(steps.items())[-1]
    parts = _NUMBER.split(name.lower())
    word = next(
        (word for word, count in zip(parts[::2], parts[1::2], strict=False) if int(count) == step), ""
    )
    found = re.search(r"(epoch|step|iter)[a-z]*[\W_]*$", word)
    return found[1].replace("iter", "step") if found else "checkpoint"
