from itertools import compress

import torch
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.probe.content import PROBE, TARGETS, Details, measures
from vaeprobe.probe.content.label_left import add_label_left
from vaeprobe.protocols.slots import filled, resized, slot_mean
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Estimate
from vaeprobe.study import Study
from vaeprobe.study.comparison_texts import ComparisonTexts
from vaeprobe.study.readout import dimensions
from vaeprobe.study.readout.classifier import MAX_FEATURES, Classifier
from vaeprobe.study.readout.splits import MIN_TRAINING_ROWS, ClassifierSplits, classifier_splits
from vaeprobe.study.readout.targets import POSITIONS, Target, control_rows, label_target, text_targets
from vaeprobe.utils.errors import CannotRunError
from vaeprobe.utils.progress import stage

FEW_TRAINING_ROWS = 1000
_LABEL_LEFT = [f"content.{name}" for name in PROBE.metrics if name.startswith("label_left")]

Measures = dict[str, tuple[Estimate, list[Row]]]  # each of the `measures`, with the rows that have the target


def measure(study: Study) -> Findings[Details]:
    data = classifier_splits(study)
    rows, training = [*data.train, *data.test], len(data.train)
    targets = text_targets([study.words(row.text) for row in rows], training)
    if data.why_no_labels is None:
        targets["label"] = label_target(rows, training)
    targets = {name: target for name, target in targets.items() if _learnable(target, training)}
    if not targets:
        raise CannotRunError("the training rows differ in neither length, label nor common words")

    findings = Findings(warnings=data.warnings, details=Details(use=study.use, training_rows=training))
    classifier = Classifier(ComparisonTexts(study, data.train), data.test, _in_order)
    bins, donors = dimensions.binned(study.features(rows)), control_rows(rows, training, study.settings.seed)
    found: dict[str, Measures] = {}
    with stage("Reading z", len(targets)) as advance:
        for name, target in targets.items():
            control = target.of_rows(donors)
            found[name] = _measures(classifier, name, target, control, data)
            findings.add_series(f"content.{name}_by_dimension", dimensions.information(bins, target, control))
            advance(1)
    _add_targets(findings, found, data)
    _add_positions(findings, found)
    if "label" not in targets:
        findings.skip(_LABEL_LEFT, findings.skipped["content.label_lower_bound"])
    elif study.effort.spares_encoder("content"):  # its control encodes every row again
        findings.skip(_LABEL_LEFT, "it would take too long at this size; `probe content` or --full runs it")
    else:
        add_label_left(findings, study, data, classifier, _in_order)
    _add_rate(findings, study, data.test)
    if training < FEW_TRAINING_ROWS:
        findings.warnings.append(
            f"Classifiers of z learn from only {training:,} rows, so z may hold much more than they find."
        )
    return findings


def _in_order(z: Tensor) -> Tensor:
    """The slots' mean would hide which word stands where, so the first slots and their number come with it."""
    first = resized(z, min(max(MAX_FEATURES // z.shape[2] - 2, 1), POSITIONS))
    return torch.cat([slot_mean(z), first.flatten(1), filled(z).sum(1, keepdim=True)], dim=1)


def _learnable(target: Target, training: int) -> bool:
    learnt = target.of_rows(slice(training))
    enough = learnt.present.sum() >= MIN_TRAINING_ROWS / 2 and target.present[training:].any()
    return bool(enough and learnt.varies)


def _measures(
    classifier: Classifier, name: str, target: Target, control: Target, data: ClassifierSplits
) -> Measures:
    accuracy = statistics.mean if name == "bag" else statistics.share
    read, has = classifier.read(target), target.present[len(data.train) :]
    rows = list(compress(data.test, has))
    found = {
        "lower_bound": (statistics.mean(read.nats[has]), rows),
        "ceiling": (statistics.mean(read.ceiling[has]), rows),
        "share": (statistics.ratio(read.nats[has], read.ceiling[has]), rows),
        "accuracy": (accuracy(read.accuracy[has]), rows),
    }
    read, has = classifier.read(control), control.present[len(data.train) :]
    if rows := list(compress(data.test, has)):
        found["control"] = statistics.mean(read.nats[has]), rows
        found["control_accuracy"] = accuracy(read.accuracy[has]), rows
    return found


def _add_targets(findings: Findings, found: dict[str, Measures], data: ClassifierSplits) -> None:
    for name in TARGETS:
        for kind, (estimate, rows) in found.get(name, {}).items():
            findings.add(f"content.{name}_{kind}", estimate, rows)
        if name not in found:
            reason = data.why_no_labels if name == "label" else None
            findings.skip(
                (f"content.{name}_{kind}" for kind in measures()),
                reason or "it hardly varies among the training rows, or no value of it recurs",
            )


def _add_positions(findings: Findings, found: dict[str, Measures]) -> None:
    words = [found.get(f"word_{at + 1}" if at else "first_word", {}) for at in range(POSITIONS)]
    while words and not words[-1]:
        words.pop()
    for kind in measures():
        findings.add_series(
            f"content.word_{kind}", [each[kind][0].value if kind in each else None for each in words]
        )


def _add_rate(findings: Findings, study: Study, rows: list[Row]) -> None:
    """The KL to any fixed distribution bounds what z can tell from above. μ has no such bound."""
    posterior, prior = study.posterior(rows), study.info.prior
    if not posterior.has_rate or prior is None or (study.use == "mu" and posterior.has_density):
        findings.skipped["content.upper_bound"] = "only a sampled z with a prior has one"
        return
    findings.add(
        "content.upper_bound", statistics.mean(posterior.double().rate(prior).sum(1)).within(0), rows
    )
