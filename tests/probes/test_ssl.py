import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import vaeprobe
from tests.support.toys import Vectors
from vaeprobe import CannotRunError, Corpus, Document
from vaeprobe.probe.ssl.measure import subsamples
from vaeprobe.study.classifiers import logistic
from vaeprobe.study.labels import Labelled


def blobs(classes, per_class, size, seed=0):
    random = np.random.default_rng(seed)
    labels = np.tile(np.arange(classes), per_class)
    centres, mixing = np.random.default_rng(1).normal(size=(2, max(size, classes), size))
    return (0.5 * centres[labels] + random.normal(size=(len(labels), size))) @ mixing[:size] + 3, labels


@pytest.mark.parametrize(("classes", "per_class", "size"), [(2, 5, 16), (2, 50, 6), (4, 20, 5), (3, 1000, 4)])
def test_model_selection_agrees_with_grid_search(classes, per_class, size):
    (train, labels), (test, truth) = blobs(classes, per_class, size), blobs(classes, 500, size, seed=2)
    ours = logistic.select_and_predict(torch.tensor(train), labels, torch.tensor(test), seed=0)

    masks = logistic.stratified_folds(labels, 0).numpy()
    assert len(masks) == (5 if per_class >= 1000 else 50)
    assert all((np.bincount(labels[mask]) == per_class // 5).all() for mask in masks)
    scaler = StandardScaler().fit(train)
    search = GridSearchCV(
        LogisticRegression(max_iter=1000, tol=1e-6),
        {"C": [0.01, 0.1, 1, 10, 100]},
        scoring="f1_macro",
        cv=[(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks],
    ).fit(scaler.transform(train), labels)
    theirs = search.predict(scaler.transform(test))
    assert ours.validation_f1 == pytest.approx(search.best_score_, abs=0.003)
    assert ours.c == search.best_params_["C"]
    assert (ours.predictions == theirs).mean() > 0.997
    assert f1_score(truth, ours.predictions, average="macro") == pytest.approx(
        f1_score(truth, theirs, average="macro"), abs=0.002
    )


def numbered(labels, **ranges):
    return Corpus.of(
        **{name: [Document(str(i), str(labels[i])) for i in span] for name, span in ranges.items()}
    )


LABELS = torch.arange(1600) % 2
CORPUS = numbered(LABELS.tolist(), train=range(1000), valid=range(1000, 1200), test=range(1200, 1600))
NOISE = torch.randn(1600, 2, generator=torch.Generator().manual_seed(0))


def test_subsamples_are_balanced_and_differ():
    data = Labelled(CORPUS["train"].shuffled, [], ["0", "1"], [])
    draws = subsamples(data, 50, seed=0)
    assert len({frozenset(rows) for rows in draws}) == 5
    assert all(len(set(rows)) == 100 and sum(row.label == "0" for row in rows) == 50 for rows in draws)


def test_a_mean_that_the_noise_drowns_earns_a_warning():
    mean = 1e-3 * (LABELS[:, None] + 0.1 * NOISE)
    run = vaeprobe.ssl(Vectors(mean, torch.zeros_like(mean)), data=CORPUS, per_class="50,5000").runs[0]
    assert run.value("ssl.mu.f1_50") == 1
    assert run.value("ssl.z.f1_50") == pytest.approx(0.5, abs=0.06)
    assert run.value("ssl.gap.f1_50") == pytest.approx(1 - run.value("ssl.z.f1_50"))
    assert any("μ knows what z does not" in warning for warning in run.warnings)
    assert "500 training rows, not 5,000" in run.skipped["ssl.z.f1_5000"]


def test_only_the_mlp_learns_a_label_that_is_not_linear():
    corpus = numbered((NOISE.prod(1) > 0).tolist(), train=range(1000), test=range(1200, 1600))
    run = vaeprobe.ssl(Vectors(NOISE), data=corpus, per_class="50,all", use="z").runs[0]
    assert run.value("ssl.z.f1_50") < 0.62 and run.value("ssl.z.f1_all") > 0.95
    assert not any(name.startswith(("ssl.mu", "ssl.gap")) for name in run.metrics)


def test_one_file_is_divided_and_said_to_be():
    corpus = numbered(LABELS.tolist(), test=range(1000))
    run = vaeprobe.ssl(Vectors(LABELS[:, None] + 0.1 * NOISE), data=corpus, per_class="5").runs[0]
    assert run.metrics["ssl.z.f1_5"].n == pytest.approx(300, abs=45)
    assert any("no training split" in warning for warning in run.warnings)


@pytest.mark.parametrize("probe", [vaeprobe.ssl, vaeprobe.agreement])
@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        ([None] * 20, [None] * 20, "no labels"),
        ([None] * 20, ["a", "b"] * 10, "training rows have no labels"),
        (["a"] * 20, ["a", "b"] * 10, "only one class"),
        (["a", "b"] * 10, ["a"] * 20, "only one class"),
        (["a", "b"] * 10, ["a", "b", "c"] * 6, "no training row has: 'c'"),
    ],
)
def test_labels_that_cannot_give_a_valid_score(probe, train, test, message):
    class Echo(Vectors):
        def generate(self, z, sources):
            return ["0"] * len(z)

    splits = {"train": train, "test": test}
    corpus = Corpus.of(
        **{name: [Document(str(i), y) for i, y in enumerate(ys)] for name, ys in splits.items()}
    )
    with pytest.raises(CannotRunError, match=message):
        probe(Echo(NOISE), data=corpus)
    run = vaeprobe.dataset(corpus).runs[0]
    assert message in run.skipped["dataset.f1_all_words"]
    assert not any("f1" in name for name in run.metrics)


@pytest.mark.parametrize("c", [10.0, 100.0])
def test_a_fit_on_few_rows_is_converged_so_that_rounding_cannot_choose_c(c):
    features, labels = np.random.default_rng(0).normal(size=(10, 16)), np.arange(10) % 2
    inputs = torch.from_numpy(np.c_[features, np.ones(10)])
    weights = logistic.fit(inputs, torch.from_numpy(labels), torch.full((1, 10), c).double(), None)[0, 0]
    exact = LogisticRegression(C=c, tol=1e-12, solver="newton-cholesky").fit(features, labels)
    np.testing.assert_allclose(weights, np.r_[exact.coef_[0], exact.intercept_], atol=5e-4)
