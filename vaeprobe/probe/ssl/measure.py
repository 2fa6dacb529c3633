from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.engine import noise
from vaeprobe.probe.ssl import REGIMES, Details
from vaeprobe.results import Findings, chance, statistics
from vaeprobe.results.thresholds import MISLEADING_GAP
from vaeprobe.study import ENCODED_ROWS, Study, label_faults
from vaeprobe.study.classifiers import logistic, mlp
from vaeprobe.study.labels import Labelled, labelled
from vaeprobe.utils import cache
from vaeprobe.utils.errors import CannotRunError
from vaeprobe.utils.progress import stage

SUBSAMPLES = 5
MIN_LABELS_FOR_ALL = 10  # a class; with fewer there is nothing to stop early on
OVERVIEW_ALWAYS = 50  # labels a class


def measure(study: Study) -> Findings[Details]:
    data = labelled(study, study.effort.label_rows)
    uses = ("z", "mu") if study.purpose.overview or study.settings.use in (None, "both") else (study.use,)
    regimes = study.settings.per_class or REGIMES
    if uses == ("mu",) and not study.info.has_mean:
        raise CannotRunError("the file holds samples of z, and not μ", "Give --use z.")
    deciding = study.purpose.only_decides("ssl")
    if deciding or not study.info.has_mean or (len(uses) == 2 and study.info.mean_is_z):
        uses = ("z",)
    details = Details(
        classes=data.classes, regimes=list(regimes), uses=list(uses), c={}, pool=study.effort.label_pool
    )
    findings = Findings(warnings=list(data.warnings), details=details)
    prefixes = (*uses, "gap") if len(uses) == 2 else uses

    refusals = {regime: reason for regime in regimes if (reason := _why_not(study, data, regime))}
    if len(refusals) == len(regimes):
        raise CannotRunError(refusals[regimes[0]], "Give more labelled rows, or a smaller --per-class.")
    for regime in regimes:
        if regime in refusals:
            findings.skip((f"ssl.{prefix}.f1_{regime}" for prefix in prefixes), refusals[regime])
            continue
        estimates = {use: _add_regime(findings, study, data, regime, use) for use in uses}
        if len(uses) == 2:
            gap = statistics.mean(estimates["mu"].per_document - estimates["z"].per_document)
            findings.add(f"ssl.gap.f1_{regime}", gap, data.test)
        if deciding and details.leads[f"ssl.z.f1_{regime}"].clear(len(regimes)):
            details.regimes = list(regimes[: regimes.index(regime) + 1])
            break
    findings.add_value("ssl.chance", chance.even_level(data.codes(data.test)), data.test)
    _warn_of_gap(findings, regimes)
    return findings


def subsamples(data: Labelled, per_class: int, seed: int) -> list[list[Row]]:
    """Balanced draws that depend on the seed and the rows, and on neither the model nor the file's order."""
    labels = data.codes(data.train)
    draws = noise.uniform(noise.streams(data.train, seed, "subsample"), SUBSAMPLES).numpy()
    firsts = np.searchsorted(np.sort(labels), np.arange(len(data.classes)))
    picks = (firsts[:, None] + np.arange(per_class)).ravel()
    return [[data.train[index] for index in np.lexsort((draw, labels))[picks]] for draw in draws.T]


def _pooled(study: Study, data: Labelled, per_class: int) -> Labelled:
    """Large subsamples hardly differ in their scores, so they may overlap, which spares the encoder."""
    size, classes = study.effort.label_pool, len(data.classes)
    if size is None or per_class <= OVERVIEW_ALWAYS or size >= SUBSAMPLES * per_class * classes:
        return data
    most, seen = max(per_class, size // classes), {label: count(1) for label in data.classes}
    return replace(data, train=[row for row in data.train if next(seen[str(row.label)]) <= most])


def _why_not(study: Study, data: Labelled, regime: str) -> str | None:
    counts = label_faults.counted(data.train)
    rarest = min(data.classes, key=counts.__getitem__)
    needed = MIN_LABELS_FOR_ALL if regime == "all" else int(regime)
    if regime == "all" and max(counts.values()) < needed:
        return f"no class has {needed} training rows"
    if regime != "all" and counts[rarest] < needed:
        rows_of_it = f"{counts[rarest]:,} training row{'s' * (counts[rarest] != 1)}"
        return f"the class {rarest!r} has {rows_of_it}, not {needed:,}{label_faults.if_rare(rarest, counts)}"
    if regime != "all" and needed <= OVERVIEW_ALWAYS:
        return None
    rows = len(data.train) if regime == "all" else needed * len(counts)
    size = rows * study.first_posterior.units.latent.numel() * (0.1 if regime == "all" else len(counts))
    encoded = rows if regime == "all" else min(len(_pooled(study, data, needed).train), rows * SUBSAMPLES)
    if not study.effort.allows_label_regime(encoded, size):
        return "it would take too long at this size; `probe ssl` or --full runs it"
    return None


def _add_regime(
    findings: Findings[Details], study: Study, data: Labelled, regime: str, use: str
) -> statistics.Estimate:
    seed = study.settings.seed
    if regime == "all":
        parts = _early_stopping_rows(study, data)
    else:
        parts = study.shared(
            f"subsamples {regime}", lambda: subsamples(_pooled(study, data, int(regime)), int(regime), seed)
        )

    def features(rows: Sequence[Row]) -> Tensor:
        return study.features(rows, use)

    def compute() -> cache.Arrays:
        test = features(data.test)
        if regime == "all":
            train, valid = ((features(rows), data.codes(rows)) for rows in parts)
            with stage(f"Classifying {use} with all labels"):
                score, predicted = mlp.train_and_predict(train, valid, test, seed)
            return {"predictions": predicted[None], "validation": np.array([score]), "c": np.zeros(0)}
        study.posterior([row for rows in parts for row in rows])  # one pass for all five
        fits = []
        with stage(f"Classifying {use} with {regime} labels a class", SUBSAMPLES) as advance:
            for number, rows in enumerate(parts):
                fits.append(
                    logistic.select_and_predict(features(rows), data.codes(rows), test, seed + number)
                )
                advance(1)
        return {
            "predictions": np.stack([fit.predictions for fit in fits]),
            "validation": np.array([fit.validation_f1 for fit in fits]),
            "c": np.array([fit.c for fit in fits]),
        }

    rows_key = [(study.signature(rows), data.codes(rows).tolist()) for rows in (*parts, data.test)]
    arrays = study.cached(("ssl", regime, use, rows_key), compute)
    name, truth = f"ssl.{use}.f1_{regime}", data.codes(data.test)
    predictions = list(arrays["predictions"])
    estimate = statistics.macro_f1(truth, predictions)
    findings.add(name, estimate, data.test)
    findings.add_series(name, [statistics.macro_f1(truth, [each]).value for each in predictions])
    findings.add_series(f"ssl.{use}.chance_{regime}", [chance.level(truth, each) for each in predictions])
    findings.add_series(f"ssl.{use}.validation_{regime}", arrays["validation"])
    findings.details.c[name] = arrays["c"].tolist()
    findings.details.leads[name] = chance.lead(truth, predictions, data.test)
    return estimate


def _early_stopping_rows(study: Study, data: Labelled) -> list[list[Row]]:
    """Training and validation rows. The evaluated rows never decide when to stop."""
    if study.settings.split != "valid" and "valid" in study.corpus and "train" in study.corpus:
        valid = study.read("valid").shuffled[:ENCODED_ROWS]
        if {row.label for row in valid} <= set(data.classes):
            return [data.train, valid]
    held = min(len(data.train) // 10, ENCODED_ROWS)
    return [data.train[held:], data.train[:held]]


def _warn_of_gap(findings: Findings, regimes: Sequence[str]) -> None:
    gaps = {
        regime: findings.metrics[name]
        for regime in regimes
        if (name := f"ssl.gap.f1_{regime}") in findings.metrics
    }
    # With all labels, a classifier of uninformative z answers the commonest class, which inflates the gap.
    clear = [regime for regime, gap in gaps.items() if gap.value > MISLEADING_GAP and (gap.low or 0) > 0]
    if clear:
        regime = max(clear, key=lambda regime: (regime != "all", gaps[regime].value))
        mu, z = (findings.metrics[f"ssl.{use}.f1_{regime}"].value for use in ("mu", "z"))
        findings.warnings.append(
            f"μ knows what z does not: F1 {mu:.2f} against {z:.2f}. The decoder only ever sees z, so an "
            "evaluation on μ overstates what this model can use."
        )
