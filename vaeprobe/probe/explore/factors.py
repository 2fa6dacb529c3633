"""MIG (Chen et al. 2018) and DCI (Eastwood & Williams 2018) over the label, the first word and the length."""

import math

import numpy as np
from scipy.special import entr

from vaeprobe.probe.explore import Request
from vaeprobe.probe.explore.codes import codes, use
from vaeprobe.probe.explore.details import Disentanglement, Factor
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.study import Study
from vaeprobe.study.readout import dimensions
from vaeprobe.study.readout.splits import classifier_splits
from vaeprobe.study.readout.targets import categorical, control_rows, label_target, length_target
from vaeprobe.utils.errors import CannotRunError
from vaeprobe.utils.progress import stage

TRAINING_ROWS = 5000
FIRST_WORDS = 32
TREES = 10
SPLIT_DIMENSIONS = 32
MIN_LEAF_ROWS = 5
MIN_SKILL = 0.05  # of the errors that the commonest answer makes
MIN_SPLIT_ROWS = 3  # a split must be worth as much as sorting this many rows, or noise would look important


def disentanglement(study: Study, request: Request) -> Findings[Disentanglement]:
    from sklearn.ensemble import RandomForestClassifier

    data, seed = classifier_splits(study), study.settings.seed
    train = data.train[: study.effort.unless_full(TRAINING_ROWS)]
    rows, training = [*train, *data.test], len(train)
    texts = [study.words(row.text) for row in rows]
    targets = {
        **({} if data.why_no_labels else {"label": label_target(rows, training)}),
        "first_word": categorical([["".join(words[:1])] for words in texts], training, FIRST_WORDS),
        "length": length_target([len(words) for words in texts], training),
    }
    targets = {name: target for name, target in targets.items() if target.of_rows(slice(training)).varies}
    features = codes(study, rows)
    if len(targets) < 2 or features.shape[1] < 2:
        raise CannotRunError("disentanglement needs two dimensions and two factors that vary")

    bins, donors, points = dimensions.binned(features), control_rows(rows, training, seed), features.numpy()
    factors, importances, hits = {}, [], []
    with stage("Measuring disentanglement", len(targets)) as advance:
        for name, target in targets.items():
            nats, values = dimensions.information(bins, target, target.of_rows(donors)), target.shares.indices
            forest = RandomForestClassifier(
                TREES,
                max_features=min(SPLIT_DIMENSIONS, points.shape[1]),
                min_samples_leaf=MIN_LEAF_ROWS,
                min_impurity_decrease=MIN_SPLIT_ROWS / training,
                random_state=seed % 2**32,
            ).fit(points[:training], values[:training])
            importances.append(forest.feature_importances_)
            hits.append(forest.predict(points[training:]) == values[training:])
            second, first = np.sort(nats)[-2:]
            factors[name] = Factor(
                dimension=int(nats.argmax()),
                nats=float(first),
                gap=float(first - second) / dimensions.entropy(np.bincount(values).astype(np.float64)),
                accuracy=float(hits[-1].mean()),
                majority=float(np.mean(values[training:] == np.bincount(values[:training]).argmax())),
            )
            advance(1)

    findings = Findings(warnings=data.warnings, details=Disentanglement(use(study), factors))
    findings.add_value("explore.mig", float(np.mean([each.gap for each in factors.values()])), rows)
    findings.add(
        "explore.dci_informativeness", statistics.mean(np.mean(hits, axis=0)).within(0, 1), data.test
    )
    majority = float(np.mean([each.majority for each in factors.values()]))
    findings.add_value("explore.dci_majority", majority, data.test)
    # A forest's importances sum to 1 even when it has learnt nothing, so each is weighted by its skill.
    skill = [
        max(0, each.accuracy - each.majority) / max(1 - each.majority, 1e-9) for each in factors.values()
    ]
    matrix = np.array(importances) * np.array(skill)[:, None]  # [factors, dimensions]
    if max(skill) < MIN_SKILL:
        findings.skip(
            ("explore.dci_disentanglement", "explore.dci_completeness"), "no factor can be read from z"
        )
    else:
        findings.add_value("explore.dci_disentanglement", concentration(matrix.T), train)
        findings.add_value("explore.dci_completeness", concentration(matrix), train)
    return findings


def concentration(matrix: Floats) -> float:
    """1 less each row's normalised entropy, averaged with the rows' totals as weights."""
    totals = matrix.sum(1)
    entropies = entr(matrix[totals > 0] / totals[totals > 0, None]).sum(1) / math.log(matrix.shape[1])
    return float(np.average(1 - entropies, weights=totals[totals > 0]))
