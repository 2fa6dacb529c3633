"""Choosing among a model's hyperparameters by label prediction (Bosc & Vincent, appendices E.1 and E.2)."""

from typing import Any

import numpy as np

from vaeprobe.results.catalogue import Variants
from vaeprobe.results.statistics import variance_split


def select(variants: Variants) -> dict[str, Any]:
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
