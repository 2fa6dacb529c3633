from collections.abc import Callable
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.probe.content import PROBE, TARGETS, Details, measures
from vaeprobe.probe.content.label_left import label_left
from vaeprobe.protocols.slots import filled, resized, slot_mean
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Estimate
from vaeprobe.study import Study
from vaeprobe.study.comparison_texts import ComparisonTexts
from vaeprobe.study.readout import dimensions
from vaeprobe.study.readout.classifier import MAX_FEATURES, Classifier
from vaeprobe.study.readout.splits import MIN_TRAINING_ROWS, ClassifierSplits, classifier_splits
from vaeprobe.study.readout.targets import POSITIONS, Target, control_rows, label_target, text_targets
from vaeprobe.utils import cache
from vaeprobe.utils.errors import CannotRunError
from vaeprobe.utils.progress import stage

FEW_TRAINING_ROWS = 1000


def measure(study: Study) -> Findings[Details]:
    data = classifier_splits(study)
    rows, training = [*data.train, *data.test], len(data.train)
    labels, is_brief = [row.label for row in rows], study.effort.spares_encoder("content")
    key = ("content", study.use, is_brief, training, study.signature(rows), labels)
    arrays = study.cached(key, lambda: _compute(study, data, is_brief))

    details = Details(use=study.use, training_rows=training)
    findings = Findings(warnings=data.warnings, details=details)
    for name in TARGETS:
        _add_target(findings, arrays, name, data)
    _add_positions(findings, arrays, data.test)
    _add_label_left(findings, arrays, data)
    _add_rate(findings, study, data.test)
    if training < FEW_TRAINING_ROWS:
        findings.warnings.append(
            f"Classifiers of z learn from only {training:,} rows, so z may hold much more than they find."
        )
    return findings


def _compute(study: Study, data: ClassifierSplits, is_brief: bool) -> cache.Arrays:
    rows, training, seed = [*data.train, *data.test], len(data.train), study.settings.seed
    candidates = text_targets([study.words(row.text) for row in rows], training)
    if data.why_no_labels is None:
        candidates["label"] = label_target(rows, training)
    donors = control_rows(rows, training, seed)
    targets = {name: target for name, target in candidates.items() if _learnable(target, training)}
    if not targets:
        raise CannotRunError("the training rows differ in neither length, label nor common words")
    controls = {name: target.of_rows(donors) for name, target in targets.items()}

    arrays: dict[str, Any] = {}
    with stage("Reading z", 4) as advance:
        classifier = Classifier(ComparisonTexts(study, data.train), data.test, _in_order)
        for suffix, task in (("", targets), ("_control", controls)):
            for name, target in task.items():
                readout = classifier.read(target)
                arrays |= {f"{name}{suffix}/{field}": values for field, values in vars(readout).items()}
                arrays[f"{name}{suffix}/present"] = target.present[training:]
            advance(1)
        bins = dimensions.binned(study.features(rows))
        for name, target in targets.items():
            arrays[f"{name}/dimensions"] = dimensions.information(bins, target, controls[name])
        advance(1)
        if "label" in targets and not is_brief:  # it encodes every row again
            arrays |= label_left(study, data, classifier, _in_order)
        advance(1)
    return arrays


def _in_order(z: Tensor) -> Tensor:
    """The slots' mean would hide which word stands where, so the first slots and their number come with it."""
    first = resized(z, min(max(MAX_FEATURES // z.shape[2] - 2, 1), POSITIONS))
    return torch.cat([slot_mean(z), first.flatten(1), filled(z).sum(1, keepdim=True)], dim=1)


def _learnable(target: Target, training: int) -> bool:
    learnt = target.of_rows(slice(training))
    enough = learnt.present.sum() >= MIN_TRAINING_ROWS / 2 and target.present[training:].any()
    return bool(enough and learnt.varies)


def _estimates(arrays: cache.Arrays, name: str, rows: list[Row]) -> dict[str, tuple[Estimate, list[Row]]]:
    """Each of the `measures`, over the rows that have the target."""

    def over(task: str, estimator: Callable[..., Estimate], *fields: str) -> tuple[Estimate, list[Row]]:
        present = arrays[f"{task}/present"]
        return estimator(*(arrays[f"{task}/{field}"][present] for field in fields)), [
            *compress(rows, present)
        ]

    accuracy = statistics.mean if name == "bag" else statistics.share
    found = {
        "lower_bound": over(name, statistics.mean, "nats"),
        "ceiling": over(name, statistics.mean, "ceiling"),
        "share": over(name, statistics.ratio, "nats", "ceiling"),
        "accuracy": over(name, accuracy, "accuracy"),
    }
    if arrays[f"{name}_control/present"].any():
        found["control"] = over(f"{name}_control", statistics.mean, "nats")
        found["control_accuracy"] = over(f"{name}_control", accuracy, "accuracy")
    return found


def _add_target(findings: Findings, arrays: cache.Arrays, name: str, data: ClassifierSplits) -> None:
    if f"{name}/nats" not in arrays:
        reason = data.why_no_labels if name == "label" else None
        findings.skip(
            (f"content.{name}_{measure}" for measure in measures()),
            reason or "it hardly varies among the training rows, or no value of it recurs",
        )
        return
    for measure, (estimate, rows) in _estimates(arrays, name, data.test).items():
        findings.add(f"content.{name}_{measure}", estimate, rows)
    findings.add_series(f"content.{name}_by_dimension", arrays[f"{name}/dimensions"])


def _add_positions(findings: Findings, arrays: cache.Arrays, rows: list[Row]) -> None:
    names = ["first_word", *(f"word_{at}" for at in range(2, POSITIONS + 1))]
    found = [_estimates(arrays, name, rows) if f"{name}/nats" in arrays else {} for name in names]
    while found and not found[-1]:
        found.pop()
    for measure in measures():
        values = [each[measure][0].value if measure in each else None for each in found]
        findings.add_series(f"content.word_{measure}", values)
    for name in names[1:]:
        if f"{name}/dimensions" in arrays:
            findings.add_series(f"content.{name}_by_dimension", arrays[f"{name}/dimensions"])


def _add_label_left(findings: Findings, arrays: cache.Arrays, data: ClassifierSplits) -> None:
    if "left/nats" not in arrays:
        names = (f"content.{name}" for name in PROBE.metrics if name.startswith("label_left"))
        slow = "it would take too long at this size; `probe content` or --full runs it"
        findings.skip(names, findings.skipped.get("content.label_lower_bound", slow))
        return
    sources = {
        "": ("left/nats", statistics.mean),
        "_ceiling": ("left/ceiling", statistics.mean),
        "_accuracy": ("left/accuracy", statistics.share),
        "_opening_accuracy": ("left/opening_accuracy", statistics.share),
        "_control": ("left_control/nats", statistics.mean),
        "_control_accuracy": ("left_control/accuracy", statistics.share),
    }
    for suffix, (source, estimator) in sources.items():
        if source in arrays:
            findings.add(f"content.label_left{suffix}", estimator(arrays[source]), data.test)
        else:
            findings.skipped[f"content.label_left{suffix}"] = "saved outputs cannot encode new texts"


def _add_rate(findings: Findings, study: Study, rows: list[Row]) -> None:
    """The KL to any fixed distribution bounds what z can tell from above. μ has no such bound."""
    posterior, prior = study.posterior(rows), study.info.prior
    if not posterior.has_rate or prior is None or (study.use == "mu" and posterior.has_density):
        findings.skipped["content.upper_bound"] = "only a sampled z with a prior has one"
        return
    findings.add(
        "content.upper_bound", statistics.mean(posterior.double().rate(prior).sum(1)).within(0), rows
    )
