import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from vaeprobe.api.catalogue import installed
from vaeprobe.results import Checkpoint, Run, statistics
from vaeprobe.results.groups import grouping_warnings, summarise


@pytest.mark.parametrize("hits", [0, 3, 50])
def test_shares_have_wilson_intervals(hits):
    estimate = statistics.share(np.arange(50) < hits)
    assert (estimate.low, estimate.high) == pytest.approx(
        stats.binomtest(hits, 50).proportion_ci(method="wilson")
    )


def test_means_have_student_intervals():
    values = np.random.default_rng(0).normal(size=7)
    estimate = statistics.mean(values)
    assert (estimate.low, estimate.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert statistics.mean([1.0]).low is None


def bootstrap(function, *columns):
    return stats.bootstrap(
        columns, function, paired=True, vectorized=False, n_resamples=600, method="percentile", random_state=0
    )


def test_a_ratio_has_the_spread_of_its_bootstrap():
    random = np.random.default_rng(1)
    bottom = random.integers(3, 15, 800)
    top = random.gamma(bottom)
    estimate = statistics.ratio(top, bottom)
    assert estimate.value == pytest.approx(top.sum() / bottom.sum()) == estimate.per_document.mean()
    spread = bootstrap(lambda a, b: a.sum() / b.sum(), top, bottom).standard_error
    assert (estimate.high - estimate.low) / 2 == pytest.approx(1.96 * spread, rel=0.1)


def test_macro_f1_is_scikit_learns_with_the_spread_of_its_bootstrap():
    random = np.random.default_rng(2)
    truth = random.choice([0, 1, 4], 600, p=[0.7, 0.2, 0.1])
    predicted = np.where(random.random(600) < 0.6, truth, random.choice([0, 1, 2, 4], 600))
    estimate = statistics.macro_f1(truth, [predicted])
    assert estimate.value == pytest.approx(f1_score(truth, predicted, average="macro"))
    spread = bootstrap(lambda a, b: f1_score(a, b, average="macro"), truth, predicted).standard_error
    assert (estimate.high - estimate.low) / 2 == pytest.approx(1.96 * spread, rel=0.1)


def test_a_perfect_f1_is_as_certain_as_its_rarest_class_allows():
    even, uneven = np.arange(100) % 2, (np.arange(100) < 5).astype(int)
    wilson = stats.binomtest(100, 100).proportion_ci(method="wilson")
    assert statistics.macro_f1(even, [even]).low == pytest.approx(wilson.low)
    assert statistics.macro_f1(uneven, [uneven]).low < 0.85


def test_the_variance_split_is_a_one_way_anova():
    scores = np.random.default_rng(3).normal(size=(3, 5)) + np.array([[0], [1], [3]])
    sigma, sigma_init = statistics.variance_split(scores)
    assert (sigma_init / sigma) ** 2 == pytest.approx(stats.f_oneway(*scores).statistic)
    assert 2 * sigma_init**2 + 12 * sigma**2 == pytest.approx(((scores - scores.mean()) ** 2).sum())
    assert statistics.variance_split(scores[:1])[1] is None


def seed_run(variant, seed, tests, validations):
    series = {"ssl.z.f1_5": tests, "ssl.z.validation_5": validations, "position.gain": [float(seed), None]}
    return Run(
        series=series, checkpoint=Checkpoint(name=f"{variant}{seed}", model="m", variant=variant, seed=seed)
    )


def test_hyperparameters_are_selected_per_subsample_by_validation_over_seeds():
    runs = [
        seed_run("a", 1, [0.60, 0.99], [0.9, 0.1]),
        seed_run("a", 2, [0.70, 0.99], [0.5, 0.5]),
        seed_run("b", 1, [0.99, 0.50], [0.6, 0.4]),
        seed_run("b", 2, [0.99, 0.80], [0.6, 0.4]),
    ]
    (group,) = summarise(runs, installed())
    result = group["ssl"]["ssl.z.f1_5"]
    assert result["selected"] == ["a", "b"]
    assert result["value"] == pytest.approx(0.65)
    assert result["sigma"] == pytest.approx(0.005**0.5)
    assert result["sigma_init"] == pytest.approx(2**0.5 * np.std([0.55, 0.75], ddof=1))
    assert group["variants"][0]["series"]["position.gain"] == {
        "mean": [1.5, None],
        "min": [1, None],
        "max": [2, None],
    }
    assert not grouping_warnings(runs)
    assert "--group" in grouping_warnings([runs[0], runs[0]])[0]
