"""Summaries over the seeds of one model (Bosc & Vincent, Figure 1 and appendices E.1 and E.2)."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from vaeprobe.results.report import Run
from vaeprobe.results.statistics import variance_split

CURVES = ("position.loss", "position.gain", "position.relative_improvement")


def seed_groups(runs: Sequence[Run]) -> dict[str, dict[str, list[Run]]]:
    """Runs by model, then by variant (its hyperparameters). A run that records neither stands alone."""
    groups: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        groups[run.checkpoint.model or run.checkpoint.name][run.checkpoint.variant].append(run)
    return groups


def summarise(runs: Sequence[Run]) -> list[dict[str, Any]]:
    return [
        {
            "model": model,
            "ssl": select(variants),
            "variants": [
                {
                    "variant": variant,
                    "checkpoints": [run.checkpoint.name for run in seeds],
                    "series": _ranges(seeds),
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


def _ranges(seeds: list[Run]) -> dict[str, dict[str, list[float | None]]]:
    ranges = {}
    for name in CURVES:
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


def select(variants: dict[str, list[Run]]) -> dict[str, Any]:
    """For each subsample, the variant whose seeds validate best on it. Test scores play no part in the choice."""
    runs = [run for seeds in variants.values() for run in seeds]
    names = [name for name in runs[0].series if name.startswith("ssl.") and ".f1_" in name]
    labels = list(variants)
    results = {}
    for name in (name for name in names if all(name in run.series for run in runs)):
        tests, validations = (
            [
                np.array([run.series[series] for run in seeds]) for seeds in variants.values()
            ]  # [seeds, subsamples]
            for series in (name, name.replace(".f1_", ".validation_"))
        )
        chosen = np.argmax([scores.mean(0) for scores in validations], axis=0)  # a variant per subsample
        columns = [tests[variant][:, subsample] for subsample, variant in enumerate(chosen)]
        balanced = len({len(column) for column in columns}) == 1
        sigma, sigma_init = variance_split(np.stack(columns, axis=1)) if balanced else (None, None)
        results[name] = {
            "value": float(np.mean([column.mean() for column in columns])),
            "seeds": np.mean(columns, axis=0).tolist() if balanced else None,
            "sigma": sigma,
            "sigma_init": sigma_init,
            "selected": [labels[variant] for variant in chosen],
        }
    return results
