"""Repeated texts, and labels that are unbalanced, mistyped or no classes at all."""

import numpy as np
import pytest
import torch

import vaeprobe
from tests.support.toys import Vectors
from vaeprobe import Corpus, Document
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted
from vaeprobe.probe.verdict.measure import predicts_label, why_label_is_unchecked

GOOD = "ref:BoW-max-LSTM-PreUni"
COLOURS = ["red", "blue"] * 30
SCORES = [f"{score:.2f}" for score in np.random.default_rng(0).uniform(0, 5, 1200)]


@pytest.fixture(scope="module")
def reviews():
    return vaeprobe.read_corpus("generated:reviews")


def test_every_metric_counts_six_texts_however_often_they_are_repeated(reviews):
    corpus = Corpus.of(train=reviews["train"].documents[:200], test=reviews["test"].documents[:6] * 10)
    run = vaeprobe.report(GOOD, data=corpus, per_class="5", decode="greedy").runs[0]
    assert {metric.n for name, metric in run.metrics.items() if name != "dataset.label_entropy"} == {6}
    once = vaeprobe.likelihood(GOOD, data=Corpus.of(test=reviews["test"].documents[:6]), samples=8).runs[0]
    assert vars(run.metrics["likelihood.rate"]) == pytest.approx(vars(once.metrics["likelihood.rate"]))
    assert "6 distinct rows" in run.skipped["pooling"] and run.verdict == "inconclusive"


def test_a_good_model_predicts_labels_of_twenty_to_one(reviews):
    def unbalanced(split, rare):
        common, other = (
            [each for each in reviews[split].documents if each.label == label]
            for label in ("positive", "negative")
        )
        return common[: 20 * rare] + other[:rare]

    corpus = Corpus.of(train=unbalanced("train", 60), test=unbalanced("test", 45))
    report = vaeprobe.ssl(GOOD, data=corpus, per_class="50", use="z")
    (run,) = report.runs
    assert run.value("ssl.chance") == pytest.approx(0.371, abs=0.005)
    assert run.value("ssl.z.f1_50") < 0.5 and predicts_label(run) and why_label_is_unchecked(run) is None
    assert "z predicts the label" in str(report.full_view()) and "  chance" in str(report.full_view())


def labelled_run(train, test):
    splits = {"train": train, "test": test} if train else {"test": test}
    corpus = Corpus.of(
        **{name: [Document(str(i), y) for i, y in enumerate(ys)] for name, ys in splits.items()}
    )
    codes = torch.randn(1200, 2, generator=torch.Generator().manual_seed(0))
    return vaeprobe.report(Vectors(codes), data=corpus, per_class="5").runs[0]


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (COLOURS, [*COLOURS, "bleu"], "if 'bleu' is a typo for 'blue', correct it"),
        ([*COLOURS, "bleu"], COLOURS, "1 training row, not 5; if 'bleu' is a typo for 'blue', correct it"),
        (None, [*COLOURS, "bleu"], "if 'bleu' is a typo for 'blue', correct it"),
        (COLOURS, [*COLOURS, "total"], "correct or remove the rows labelled 'total'"),
        (SCORES[:60], SCORES[60:90], "look like continuous scores"),
        (SCORES, SCORES[:60], "give classes or --label-column none"),
        (None, SCORES[:12], "look like continuous scores"),
        (list(map(str, range(60))), ["7", "99"], "if the labels are continuous scores"),
        (list(map(str, range(60))), ["7", "8"], "if the labels are continuous scores"),
    ],
)
def test_unusable_labels_are_named_with_their_fix(train, test, message):
    run = labelled_run(train, test)
    assert predicts_label(run) is None and message in why_label_is_unchecked(run)


def test_no_labels_are_no_fault():
    texts = [row.text for row in generated_corpus(train=0, valid=0, test=300)["test"].rows]
    (run,) = vaeprobe.run_probe("verdict", planted("label"), data=texts).runs
    assert predicts_label(run) is None and run.verdict == "global"


def test_half_stars_are_classes():
    stars = [str(half / 2) for half in range(1, 11)] * 6
    assert "ssl.z.f1_5" in labelled_run(stars, stars).metrics
