from dataclasses import asdict

import numpy as np
import pytest

from tests.support.reports import rows_with
from vaeprobe.probe.ssl import chance_of
from vaeprobe.probe.verdict.measure import predicts_label
from vaeprobe.results import Metric, Run, chance, statistics

UNBALANCED = [20 / 21, 1 / 21]


@pytest.mark.parametrize(
    ("labels", "answers", "expected"),
    [
        ([0.25] * 4, [0.25] * 4, 0.25),
        (UNBALANCED, [0.5, 0.5], 0.371),
        (UNBALANCED, [1, 0], 0.488),
        (UNBALANCED, UNBALANCED, 0.5),
        ([0.5, 0.5], [1, 0], 1 / 3),
    ],
)
def test_chance_is_what_shuffled_answers_score(labels, answers, expected):
    truth, predicted = (
        np.repeat(np.arange(len(shares)), np.rint(np.multiply(shares, 420)).astype(int))
        for shares in (labels, answers)
    )
    random = np.random.default_rng(0)
    shuffled = statistics.macro_f1(truth, [random.permutation(predicted) for _ in range(500)]).value
    assert chance.level(truth, predicted) == pytest.approx(expected, abs=1e-3)
    assert shuffled == pytest.approx(expected, abs=4e-3)


def test_the_lead_is_the_f1_less_chance_and_its_error_that_of_shuffled_labels():
    random, (rows, _) = np.random.default_rng(0), rows_with([1] * 600)
    truth, *predictions = (random.choice(3, 600, p=p) for p in ([0.7, 0.2, 0.1], None, [0.5, 0.5, 0]))
    lead, levels = chance.lead(truth, predictions, rows), [chance.level(truth, each) for each in predictions]
    assert lead.value == pytest.approx(statistics.macro_f1(truth, predictions).value - np.mean(levels))
    shuffled = [statistics.macro_f1(random.permutation(truth), predictions).value for _ in range(400)]
    assert lead.error == pytest.approx(np.std(shuffled), rel=0.1)


def fires(truth, regimes, rows):
    leads = {f"ssl.z.f1_{at}": asdict(chance.lead(truth, [each], rows)) for at, each in enumerate(regimes)}
    return predicts_label(
        Run(
            dict.fromkeys(leads, Metric(0)),
            details={"ssl": {"classes": [], "regimes": [], "uses": [], "c": {}, "leads": leads}},
        )
    )


@pytest.mark.parametrize("copies", [[1] * 150, [4] * 60])
@pytest.mark.parametrize("labels", [[0.5, 0.5], UNBALANCED, [0.6, 0.3, 0.05, 0.05]])
def test_random_labels_are_rarely_called_predicted_however_many_regimes_try(labels, copies):
    random, (rows, texts) = np.random.default_rng(0), rows_with(copies)

    def draw(shares):
        return random.choice(len(labels), len(copies), p=shares)[texts]

    habits = [None, labels, labels[::-1]] * 2  # even answers, the labels' own shares, and mostly a rare class
    assert np.mean([fires(draw(labels), map(draw, habits), rows) for _ in range(60)]) <= 0.05


@pytest.mark.parametrize(
    ("labels", "count", "accuracy", "expected"),
    [(UNBALANCED, 1500, 0.7, True), ([0.5, 0.5], 200, 0.7, True), ([0.5, 0.5], 20_000, 0.53, False)],
)
def test_a_lead_must_be_large_enough_to_matter(labels, count, accuracy, expected):
    random = np.random.default_rng(0)
    truth = random.choice(2, count, p=labels)
    predicted = np.where(random.random(count) < accuracy, truth, 1 - truth)
    assert fires(truth, [predicted], rows_with([1] * count)[0]) is expected


@pytest.mark.parametrize("copies", [[300], [50] * 4])
def test_a_few_texts_prove_nothing_however_often_they_are_repeated(copies):
    rows, texts = rows_with(copies)
    assert fires(texts % 2, [texts % 2], rows) is False


def test_an_older_report_is_judged_by_its_one_chance_level():
    findings = Run({"ssl.chance": Metric(0.5), "ssl.z.f1_5": Metric(0.6, 0.54, 0.66)})
    assert predicts_label(findings) is False and chance_of(findings, "ssl.z.f1_5") == 0.5
    findings.metrics["ssl.z.f1_50"] = Metric(0.7, 0.64, 0.76)
    assert predicts_label(findings) is True
    assert predicts_label(Run()) is None
