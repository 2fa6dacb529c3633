"""Summaries over the seeds of one model (Bosc & Vincent, Figure 1 and appendices E.1 and E.2)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vaeprobe.results.catalogue import Catalogue
from vaeprobe.results.report import Run


def seed_groups(runs: Sequence[Run]) -> dict[str, dict[str, list[Run]]]:
    """Runs by model, then by variant (its hyperparameters). A run that records neither stands alone."""
    groups: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        groups[run.checkpoint.model or run.checkpoint.name][run.checkpoint.variant].append(run)
    return groups


def summarise(runs: Sequence[Run], probes: Catalogue) -> list[dict[str, Any]]:
    curves = [f"{probe.name}.{name}" for probe in probes for name in probe.curves]
    return [
        {
            "model": model,
            **{each.name: found for each in probes if (found := each.over_variants(variants)) is not None},
            "variants": [
                {
                    "variant": variant,
                    "checkpoints": [run.checkpoint.name for run in seeds],
                    "series": _ranges(seeds, curves),
                }
                for variant, seeds in variants.items()
            ],
        }
        for model, variants in seed_groups(runs).items()
    ]


def grouping_warnings(runs: Sequence[Run]) -> list[str]:
    warnings = []
    for variants in seed_groups(runs).values():
        for seeds in variants.values():
            recorded = {run.checkpoint.seed for run in seeds} - {None}
            if len(seeds) > 1 and len(recorded) < len(seeds):
                names = ", ".join(run.checkpoint.name for run in seeds)
                warnings.append(
                    f"{names} are summarised as seeds of one model, but do not record different seeds. "
                    "If they are not, name each one's model with --group."
                )
    return warnings


def identical_weights(runs: Sequence[Run]) -> Iterator[str]:
    first: dict[str, str] = {}
    for checkpoint in (run.checkpoint for run in runs):
        if checkpoint.sha256 and first.setdefault(checkpoint.sha256, checkpoint.name) != checkpoint.name:
            yield f"{first[checkpoint.sha256]} and {checkpoint.name} have identical weights."


def _ranges(seeds: list[Run], names: list[str]) -> dict[str, dict[str, list[float | None]]]:
    ranges = {}
    for name in names:
        curves = [run.series.get(name, []) for run in seeds]
        if len(seeds) > 1 and curves[0] and len({len(curve) for curve in curves}) == 1:
            values = np.array(curves, dtype=np.float64)  # [seeds, positions], NaN where undefined
            ranges[name] = {
                statistic: [
                    None if np.isnan(value) else value for value in getattr(values, statistic)(0).tolist()
                ]
                for statistic in ("mean", "min", "max")
            }
    return ranges
