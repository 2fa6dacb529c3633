"""Each probe fires on the model that was built to trip it, and stays quiet on the others."""

from functools import cache

import pytest

import vaeprobe
from vaeprobe.api.catalogue import installed
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.engine import encoding
from vaeprobe.planted import PeakedEncoder, grammar_language_model, planted

CORPUS = generated_corpus(train=1500, valid=200, test=400)
MODELS = ("nothing", "first_word", "length", "label")


@cache
def findings(name):
    return vaeprobe.report(planted(name), data=CORPUS, per_class="50", cache=False).runs[0]


@pytest.mark.parametrize("name", MODELS)
class TestEachProbe:
    def test_verdict(self, name):
        assert findings(name).verdict == {"nothing": "collapsed", "label": "global"}.get(name, "local")

    @pytest.mark.parametrize("part", ["first_word", "length"])
    def test_memorization(self, name, part):
        run = findings(name)
        match, floors = (
            run.metrics[f"memorization.{part}"],
            (f"memorization.{part}_{kind}" for kind in ("other", "label_only")),
        )
        assert (
            match.value > 0.9
            if name == part
            else match.low < max(run.metrics[floor].high for floor in floors)
        )

    def test_position(self, name):
        run, truth = findings(name), planted(name).truth
        assert run.value("position.total_gain") == pytest.approx(truth.gain, abs=0.1)
        assert run.value("position.first_word_gain") == pytest.approx(
            truth.gain * (name == "first_word"), abs=0.1
        )
        assert (run.value("position.end_gain") > 0.5) == (name == "length")

    def test_ssl(self, name):
        f1 = findings(name).value("ssl.z.f1_50")
        assert f1 > 0.95 if name == "label" else f1 < 0.58

    def test_agreement(self, name):
        run = findings(name)
        assert run.value("agreement.classifier_f1") > 0.97
        assert run.value("agreement.f1") > 0.95 if name == "label" else run.value("agreement.f1") < 0.58
        confusion = run.details["agreement"]["confusion"]
        assert sum(map(sum, confusion)) == 400
        assert (confusion[0][0] + confusion[1][1] > 380) == (name == "label")

    def test_likelihood(self, name):
        run, truth = findings(name), planted(name).truth
        assert run.value("likelihood.rate") == pytest.approx(truth.rate, abs=0.1)
        exact = vaeprobe.likelihood(grammar_language_model(), data=CORPUS).runs[0].value("likelihood.iw_nll")
        assert run.value("likelihood.iw_nll") == pytest.approx(exact, abs=0.25)

    def test_samples(self, name):
        copied = [
            each["outputs"]["beam"]["copied_words"] for each in findings(name).details["samples"]["examples"]
        ]
        assert all(copied) == (name == "first_word")
        assert (findings(name).value("samples.distinct") == 1 / 400) == (name == "nothing")

    def test_every_metric_is_catalogued(self, name):
        assert all(installed().meaning(metric) for metric in findings(name).metrics)


def test_the_opening_does_not_give_the_generated_label_away():
    run = vaeprobe.dataset(CORPUS).runs[0]
    assert run.value("dataset.f1_all_words") > 0.97
    assert run.value("dataset.f1_first_three") < 0.58
    assert run.value("dataset.label_entropy") == pytest.approx(0.693, abs=0.002)


def test_pooling_finds_the_planted_peaks():
    run = vaeprobe.pooling(PeakedEncoder(), data=CORPUS).runs[0]
    counts = [
        run.value(f"pooling.{name}")
        for name in ("start_token_components", "fixed_components", "fixed_from_end")
    ]
    assert counts == [3, 6, 5]
    assert run.details["pooling"]["fixed_from_start"] == {"1": 4, "2": 2}
    assert run.details["pooling"]["fixed_from_end"] == {"0": 5}


def test_the_exact_baseline_gives_the_planted_gain_at_a_high_rate():
    model = planted("everything")
    helped = vaeprobe.position(model, data=CORPUS, baseline=grammar_language_model()).runs[0]
    assert helped.value("position.total_gain") == pytest.approx(model.truth.gain, rel=0.03)


def test_a_handful_of_rows_is_inconclusive():
    run = vaeprobe.report(planted("first_word"), data=CORPUS, limit=12, per_class="5").runs[0]
    assert run.verdict == "inconclusive"
    assert "--limit" in run.advice[0]


def test_a_report_works_without_labels():
    texts = [document.text for document in CORPUS["test"].documents[:120]]
    run = vaeprobe.report(planted("first_word"), data=texts).runs[0]
    assert run.verdict == "local"
    assert "no labels" in run.skipped["ssl"] and "no labels" in run.skipped["agreement"]
    assert not any("f1" in name or "label" in name for name in run.metrics)


def test_a_report_encodes_and_decodes_each_row_once(monkeypatch):
    model, encoded, decoded = planted("label"), [], []
    encode, start, twin = model.encode, model.start, planted("label")
    monkeypatch.setattr("vaeprobe.checks.preflight", lambda model, texts: [])
    monkeypatch.setattr(model, "encode", lambda texts: encoded.extend(texts) or encode(texts))
    monkeypatch.setattr(model, "start", lambda z, sources: decoded.extend(sources) or start(z, sources))
    for module in ("swaps", "prefix_codes"):  # they encode rearranged texts, and keep no codes
        monkeypatch.setattr(f"vaeprobe.study.{module}.encode", lambda _, texts: encoding.encode(twin, texts))
    vaeprobe.report(model, data=CORPUS, limit=60, per_class="5")
    assert len(encoded) == len(set(encoded))
    assert len(decoded) == 60 + 5  # five are shown with greedy search as well
