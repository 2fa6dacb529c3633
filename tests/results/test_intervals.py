"""Every kind of interval, against SciPy or by its coverage, with and without repeated texts."""

import json

import numpy as np
import pytest
from scipy import stats

import vaeprobe
from tests.support.reports import FIRST, report_of, rows_with
from vaeprobe import Corpus, InputError, Report
from vaeprobe.api.catalogue import installed
from vaeprobe.probe.paraphrase.scores import weighted_sum
from vaeprobe.results import Findings, Run, statistics
from vaeprobe.results.paired import change

RUNS = 200
LEAST_COVERAGE = 0.9  # three standard errors of the simulation under 95%
COPIES = {"distinct": [1] * 100, "even": [5] * 40, "one dominates": [100] + [1] * 50}


def measured(estimate, rows):
    run = Run()
    run.add(FIRST, estimate, rows)
    return run


def ends(found):
    return found.low, found.high


def normal(random, texts):
    """Copies share most of their value; the rest stands for their own sample of z."""
    return random.normal(size=texts.max() + 1)[texts] + 0.3 * random.normal(size=len(texts))


def totals(random, texts):
    lengths = random.integers(3, 15, texts.max() + 1)
    return random.gamma(lengths)[texts], lengths[texts]


def share_of(rate):
    return lambda random, texts: statistics.share((random.random(texts.max() + 1) < rate)[texts]), rate


def f1_of(shares, accuracy):
    def estimate(random, texts):
        truth = random.choice(len(shares), texts.max() + 1, p=shares)
        predicted = (truth + (random.random(len(truth)) > accuracy)) % len(shares)
        return statistics.macro_f1(truth[texts], [predicted[texts]])

    labels = np.array(shares)
    answers = accuracy * labels + (1 - accuracy) * np.roll(labels, 1)
    return estimate, np.mean(2 * accuracy * labels / (labels + answers))


def difference_of_ratios(random, texts):
    return weighted_sum(*((sign, statistics.ratio(*totals(random, texts))) for sign in (1, -1)))


KINDS = {
    "mean": (lambda *given: statistics.mean(normal(*given)), 0),
    "ratio": (lambda *given: statistics.ratio(*totals(*given)), 1),
    "function": (lambda *given: statistics.of_means(lambda a, b: np.log(a) * b, *totals(*given)), 18.19),
    "perplexity": (lambda *given: statistics.exp(statistics.ratio(*totals(*given))), np.e),
    "difference": (difference_of_ratios, 0),
    "share": share_of(0.3),
    "share near 1": share_of(0.97),
    "f1": f1_of([0.2] * 5, 0.7),
    "f1 near 1": f1_of([0.5, 0.5], 0.97),
    "f1 with a rare class": f1_of([0.9, 0.1], 0.95),
}


@pytest.mark.parametrize("copies", COPIES)
@pytest.mark.parametrize("kind", KINDS)
def test_coverage(kind, copies):
    (estimate, truth), (rows, texts) = KINDS[kind], rows_with(COPIES[copies])
    random = np.random.default_rng(0)
    low, high = np.array([ends(estimate(random, texts).by_text(rows)) for _ in range(RUNS)]).T
    assert np.mean((low <= truth) & (truth <= high)) >= LEAST_COVERAGE


def test_coverage_of_a_gap_that_only_a_few_rows_have():
    random = np.random.default_rng(0)
    draws = [statistics.less_gap(random.normal(size=500), random.normal(1, size=8)) for _ in range(1000)]
    low, high = np.array([ends(statistics.mean(values)) for values in draws]).T
    assert np.mean((low <= -1) & (high >= -1)) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("copies", COPIES)
@pytest.mark.parametrize("kept", [1, 0.6])
def test_coverage_of_a_change_on_equal_or_nested_rows(copies, kept):
    (rows, texts), random = rows_with(COPIES[copies]), np.random.default_rng(0)
    some, covered = random.random(len(rows)) < kept, 0
    fewer = [row for row, taken in zip(rows, some, strict=True) if taken]
    for _ in range(RUNS):
        old = normal(random, texts)
        new = (old + 1 + normal(random, texts) / 2)[some]
        moved = change(
            measured(statistics.mean(old), rows), measured(statistics.mean(new), fewer), FIRST, installed()
        )
        covered += moved.low <= 1 <= moved.high
    assert covered / RUNS >= LEAST_COVERAGE


@pytest.mark.parametrize("kind", KINDS)
def test_distinct_rows_keep_their_interval_and_copies_keep_the_value(kind):
    for copies in ("distinct", "even"):
        rows, texts = rows_with(COPIES[copies])
        estimate = KINDS[kind][0](np.random.default_rng(0), texts)
        metric = measured(estimate, rows).metrics[FIRST]
        assert (metric.value, metric.n) == (estimate.value, len(COPIES[copies]))
        assert (ends(metric) == ends(estimate)) == (copies == "distinct")


SIX = np.array([0.1, 0.9, 0.4, 2.0, 0.7, 1.1])


@pytest.mark.parametrize(
    "estimator",
    [
        statistics.mean,
        lambda values: statistics.mean(values).within(0.5, 1.2),
        lambda values: statistics.share(values > 0.8),
        lambda values: statistics.share(values > 0),
        lambda values: statistics.ratio(values, values + 1),
        lambda values: statistics.exp(statistics.mean(values)),
        lambda values: statistics.macro_f1((values > 0.8) * 1, [(values > 1) * 1]),
    ],
)
def test_fifty_copies_of_each_text_give_the_interval_of_one(estimator):
    rows, texts = rows_with([50] * 6)
    assert ends(estimator(SIX[texts]).by_text(rows)) == pytest.approx(ends(estimator(SIX)))


def test_case_and_spacing_do_not_make_a_new_text():
    rows = Corpus.of(test=["so good !", "So  good!", "so good !  "])["test"].rows
    findings = Findings()
    findings.add("mean", statistics.mean([1, 2, 3]), rows)
    findings.add_value("count", 4, rows)
    assert findings.metrics == {"mean": vaeprobe.Metric(2, n=1), "count": vaeprobe.Metric(4, n=1)}


def test_an_estimate_made_by_hand_is_widened_and_never_narrowed():
    rows, texts = rows_with([50] * 6)
    found = statistics.Estimate(SIX.mean(), -9, 0.9, SIX[texts]).by_text(rows)
    assert ends(found) == pytest.approx((-9, statistics.mean(SIX).high))


@pytest.mark.parametrize("copies", [1, 50])
@pytest.mark.parametrize("older_format", [False, True])
def test_a_saved_report_gives_the_paired_t_test_over_texts(tmp_path, copies, older_format):
    rows, texts = rows_with([copies] * 6)
    before, after = (measured(statistics.mean(values[texts]), rows) for values in (SIX, SIX**2))
    Report([], [before]).save(path := tmp_path / "before.json")
    if older_format:
        saved = json.loads(path.read_text())
        saved["runs"][0].pop("text_hashes", None)
        saved["runs"][0]["metrics"][FIRST]["n"] = len(rows)
        path.write_text(json.dumps(saved))
    moved = change(vaeprobe.read_report(path).runs[0], after, FIRST, installed())
    assert ends(moved) == pytest.approx(stats.ttest_rel(SIX**2, SIX).confidence_interval())
    assert moved.n == 6 and moved.paired


def test_text_hashes_that_do_not_match_the_rows_are_refused(tmp_path):
    run = measured(statistics.mean(SIX), rows_with([2] * 3)[0])
    next(iter(run.text_hashes.values())).pop()
    Report([], [run]).save(tmp_path / "r.json")
    with pytest.raises(InputError, match="text_hashes"):
        vaeprobe.read_report(tmp_path / "r.json")


def test_a_change_without_per_document_values_is_welchs():
    values = SIX, np.linspace(0, 9, 11)
    runs = [measured(statistics.mean(each), rows_with([1] * len(each))[0]) for each in values]
    runs[0].per_document.clear()
    expected = stats.ttest_ind(*values[::-1], equal_var=False).confidence_interval()
    assert ends(change(*runs, FIRST, installed())) == pytest.approx(expected)


def test_a_change_of_seed_adds_the_spread_over_subsamples():
    name, scores = "ssl.z.f1_5", ([0.5, 0.6, 0.55, 0.7, 0.65], [0.8, 0.81, 0.79, 0.83, 0.77])
    runs = [report_of([np.mean(each)] * 9, metric=name).runs[0] for each in scores]
    for seed, run in enumerate(runs):
        run.settings, run.series[name] = {"seed": seed}, scores[seed]
    expected = stats.ttest_ind(*scores[::-1], equal_var=False).confidence_interval()
    assert ends(change(*runs, name, installed())) == pytest.approx(expected)


def test_a_change_over_training_seeds_is_welchs():
    scores = {"old": [0.50, 0.52], "new": [0.60, 0.63]}
    reports = [
        report_of([score] * 3, f"{model}{seed}.pt", seed=seed)
        for model, own in scores.items()
        for seed, score in enumerate(own, 1)
    ]
    moved = vaeprobe.compare(reports, group=["old", "old", "new", "new"]).spreads["new"][FIRST].change
    expected = stats.ttest_ind(scores["new"], scores["old"], equal_var=False).confidence_interval()
    assert ends(moved) == pytest.approx(expected)
    assert (moved.high - moved.low) / 2 == pytest.approx(0.090, abs=5e-4)
