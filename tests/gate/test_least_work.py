"""A verdict stops measuring once it is certain, and comparisons take the earlier run's rows."""

from dataclasses import replace

import pytest
import torch

import vaeprobe
from tests.support.routes import altered
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted, planted_mix
from vaeprobe.probe.ssl import PROBE as SSL

CORPUS = generated_corpus(train=1500, valid=0, test=420)
SETTINGS = {"data": CORPUS, "samples": 16}


def large(model):
    """The first look then takes 100 rows."""
    model.info = replace(model.info, decoder_parameters=20_000_000)
    return model


def rows_of(run, metric="verdict.swap_cost"):
    return len(run.per_document[metric].values)


def test_a_clear_verdict_takes_five_passes_over_the_first_look_and_nothing_else():
    model, scored = large(planted("first_word")), []
    counting = altered(model, score=lambda z, targets: scored.append(len(z)) or model.score(z, targets))
    gate = vaeprobe.run_gate(counting, **SETTINGS)
    (run,) = gate.runs
    assert (gate.passed, run.verdict, rows_of(run)) == (False, "local", 100)
    assert {name.partition(".")[0] for name in run.metrics} == {"verdict"}
    assert sum(scored) < 8 * 100  # the checks and the fitness take a few more
    assert "where words stand" in gate.as_text("markdown") and "<table" in gate.as_text("html")


def test_global_still_rests_on_the_label():
    (run,) = vaeprobe.run_gate(large(planted("label")), **SETTINGS).runs
    assert run.verdict == "global" and run.value(SSL.best_score(run)) > 0.9
    assert "ssl.z.f1_all" not in run.metrics


def test_a_close_call_takes_every_row_and_then_more_partners():
    (run,) = vaeprobe.run_gate(large(planted_mix(length=0.33, label=0.5)), **SETTINGS).runs
    assert rows_of(run) > 400 and run.details["verdict"]["draws"] > 1


@pytest.mark.parametrize(
    ("rules", "settings", "least"),
    [
        (None, {"limit": 300}, 300),
        ({"min_rows": 300}, {}, 300),
    ],
)
def test_rows_that_are_asked_for_are_all_taken(rules, settings, least):
    (run,) = vaeprobe.run_gate(large(planted("first_word")), rules, **SETTINGS, **settings).runs
    assert run.verdict == "local" and rows_of(run) >= least


def test_a_gate_takes_the_rows_and_samples_of_the_report_that_it_is_against():
    model = planted_mix(first_word=2)
    model.info = replace(model.info, decoder_parameters=80_000_000)
    earlier = vaeprobe.report(model, limit=60, data=CORPUS)
    assert earlier.runs[0].details["likelihood"]["samples"] == 20
    rules = {name: {"max_rise": 1e-6} for name in ("likelihood.iw_nll", "budget.total")}
    gate = vaeprobe.run_gate(model, rules, against=earlier, limit=60, data=CORPUS)
    assert gate.passed


def test_a_report_that_stopped_early_is_paired_row_by_row():
    model = large(planted("first_word"))
    earlier = vaeprobe.report(model, **SETTINGS)
    gate = vaeprobe.run_gate(model, {"verdict.local_share": {"max_rise": 1e-4}}, against=earlier, **SETTINGS)
    assert gate.passed and rows_of(gate.runs[0]) == rows_of(earlier.runs[0]) < 130


def test_a_report_spares_a_large_encoder_what_the_probes_own_commands_give_it():
    model = planted("label")
    model.info = replace(model.info, encoder_parameters=10_000_000, regularised=False)
    data = generated_corpus(train=3000, valid=0, test=60)
    (run,) = vaeprobe.report(model, data=data, samples=16).runs
    assert run.details["budget"]["codes"] == 2000 and run.details["ssl"]["pool"] < 2000
    whole = vaeprobe.ssl(model, data=data, per_class="50,500").runs[0]
    assert run.value("ssl.z.f1_50") == whole.value("ssl.z.f1_50")
    assert run.value("ssl.z.f1_500") == pytest.approx(whole.value("ssl.z.f1_500"), abs=0.02)
    assert "`probe content`" in run.why_missing("content.label_left")
    assert "content.label_left" in vaeprobe.content(model, data=data).runs[0].metrics


def test_an_unfit_model_has_no_share_and_can_still_be_compared():
    model, data = vaeprobe.load("ref:LSTM-max-LSTM-PreAE"), {"data": CORPUS, "limit": 60, "per_class": "5"}
    fit = vaeprobe.report(model, **data)
    model.score = lambda z, targets: torch.full(targets.ids.shape, 20.0)
    unfit = vaeprobe.report(model, **data)
    assert unfit.runs[0].verdict == "unfit" and "uniform" in unfit.runs[0].why_missing("verdict.local_share")
    assert "ssl.z.f1_5" in next(iter(vaeprobe.compare([fit, unfit]).changes.values()))
