"""The budget and the fitted baseline, against planted models whose parts are known exactly."""

from dataclasses import replace
from functools import cache

import pytest

import vaeprobe
from tests.support.routes import altered, deterministic, encoder_alone, with_unused_code, without_labels
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import grammar_language_model, planted, planted_mix

CORPUS = generated_corpus(train=1500, valid=0, test=300)
PARTS = {"label": "label", "opening": "first_word", "length": "length", "rest": None}
MIX = {"first_word": 1.5, "length": 1.0, "label": 0.4}


def budget(model, data=CORPUS, **settings):
    return vaeprobe.budget(model, data=data, cache=False, **settings).runs[0]


def exact(model, **settings):
    return budget(model, baseline=grammar_language_model(), **settings)


@cache
def mix():
    return exact(planted_mix(**MIX))


@pytest.mark.parametrize("name", ["first_word", "length", "label"])
def test_all_nats_go_to_the_planted_part(name):
    model = planted(name)
    run = exact(model)
    for part, stored in PARTS.items():
        assert run.value(f"budget.{part}") == pytest.approx(model.truth.gains.get(stored, 0), abs=0.12)
    excess = run.value("budget.local_excess")
    assert excess < 0 if name == "label" else excess == pytest.approx(1, abs=0.08)


def test_the_parts_of_a_mix_add_up_and_their_intervals_hold_the_truth():
    run = mix()
    for part, stored in PARTS.items():
        metric = run.metrics[f"budget.{part}"]
        assert metric.low <= MIX.get(stored, 0) <= metric.high < metric.low + 0.6
    assert sum(run.value(f"budget.{part}") for part in PARTS) == pytest.approx(run.value("budget.total"))
    assert all(metric.low < metric.value < metric.high and metric.n == 300 for metric in run.metrics.values())


def test_a_latent_that_helps_everywhere_alike_has_no_excess():
    run = exact(planted("everything"))
    assert run.value("budget.removed") == pytest.approx(1, abs=0.02)
    assert -0.25 < run.value("budget.local_excess") < 0.05


def test_the_label_is_taken_from_the_opening_only_where_it_lies_there():
    """Here the label is the first letter's half of the alphabet, which the first word gives away."""
    rows = {
        name: [(row.text, str(row.text < "o")) for row in CORPUS[name].rows] for name in ("train", "test")
    }
    model = planted("first_word")
    run = exact(model, data=vaeprobe.Corpus.of(**rows))
    assert run.value("budget.label") == pytest.approx(0.68, abs=0.05)
    assert run.value("budget.opening") == pytest.approx(model.truth.gain - 0.68, abs=0.1)


@pytest.mark.parametrize(("used", "unused"), [("middle_word", "length"), ("length", "label")])
def test_what_the_decoder_does_not_use_counts_for_nothing(used, unused):
    run = exact(with_unused_code(planted(used), planted(unused)))
    assert run.value("budget.total") == pytest.approx(planted(used).truth.gain, abs=0.2)
    assert run.value(f"budget.{unused}") == pytest.approx(0, abs=0.25)


def test_without_labels_their_nats_are_in_the_rest():
    run = exact(planted_mix(**MIX), data=without_labels(CORPUS))
    assert "no labels" in run.skipped["budget.label"] and "budget.label" not in run.metrics
    assert run.value("budget.rest") == pytest.approx(mix().value("budget.rest") + MIX["label"], abs=0.1)


def test_it_needs_a_decoder():
    with pytest.raises(vaeprobe.CannotRunError, match="`score`"):
        budget(encoder_alone(planted("length")))


def test_the_order_of_the_rows_changes_nothing():
    turned = vaeprobe.Corpus.of(**{name: CORPUS[name].documents[::-1] for name in ("train", "test")})
    for name, metric in exact(planted_mix(**MIX), data=turned).metrics.items():
        assert metric.value == pytest.approx(mix().value(name), abs=1e-4)


def test_the_budget_can_be_gated_and_compared():
    settings = {"data": CORPUS, "baseline": grammar_language_model(), "limit": 100}
    before, after = (vaeprobe.budget(planted(name), **settings) for name in ("label", "first_word"))
    rules = {"budget.local_excess": {"max": 0.3}, "budget.opening": {"max_rise": 1.0}}
    assert vaeprobe.run_gate(before, rules, against=before)
    failed = vaeprobe.run_gate(after, rules, against=before).failures
    assert [outcome.name for outcome in failed] == list(rules)
    assert failed[1].low < planted("first_word").truth.gain < failed[1].high + 0.05


class TestFittedBaseline:
    def gains(self, model, data=CORPUS, **settings):
        return vaeprobe.position(model, data=data, **{"limit": 150, "cache": False} | settings).runs[0]

    def test_it_agrees_with_the_own_marginal_where_both_apply(self):
        model = planted_mix(**MIX)
        own, fitted = self.gains(model), self.gains(altered(model, info=replace(model.info, prior=None)))
        assert [run.details["position"]["baseline"] for run in (own, fitted)] == ["self", "fitted"]
        for name in ("total_gain", "first_word_gain", "end_gain"):
            assert fitted.value(f"position.{name}") == pytest.approx(own.value(f"position.{name}"), abs=0.15)

    def test_a_deterministic_code_gets_its_planted_gain(self):
        run = self.gains(deterministic(planted("first_word")))
        assert run.details["position"]["ngram_share"] == 0
        assert run.value("position.total_gain") == pytest.approx(planted("first_word").truth.gain, abs=0.1)

    def test_at_a_high_rate_it_adds_ngrams_and_its_interval_takes_in_their_error(self):
        model = planted("everything")
        run = self.gains(model, generated_corpus(train=20_000, valid=0, test=60))
        assert run.details["position"]["ngram_share"] > 0.5 and not run.warnings
        gain = run.metrics["position.total_gain"]
        assert gain.low < model.truth.gain < gain.value < 1.25 * model.truth.gain

    def test_without_a_training_split_no_text_teaches_its_own_baseline(self):
        model = planted("everything")
        run = self.gains(model, CORPUS["test"].documents, limit=60)
        assert run.value("position.total_gain") > model.truth.gain
        assert any("fitted to only 300 rows" in warning for warning in run.warnings)

    def test_it_is_named_and_cached(self, probe, monkeypatch):
        command = ["position", "ref:AE", "--limit", 40, "--samples", 16]
        first = probe(*command)
        assert first.code == 0 and "a fitted baseline" in " ".join(first.out.split())
        monkeypatch.setattr("vaeprobe.study.fitted_baseline.FittedBaseline._code_weights", None)
        assert probe(*command).out == first.out


def test_a_large_latent_is_held_for_few_texts(monkeypatch):
    monkeypatch.setattr("vaeprobe.study.HELD_LATENT_FLOATS", 240 * 2)  # the planted latent has 2 floats
    run = budget(deterministic(planted("length")))
    assert run.details["budget"]["codes"] == 60 and run.metrics["budget.total"].n == 240
