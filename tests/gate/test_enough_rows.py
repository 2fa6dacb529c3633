from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from tests.support.reports import FIRST, report_of, share
from vaeprobe import InputError, Metric, run_gate

RATE = "likelihood.rate"


def on_rows(rows):
    report = report_of(share(0, rows))
    report.runs[0].verdict = "global"
    return report


@pytest.mark.parametrize("rules", [{}, {"verdict": "global"}, {FIRST: {"max": 0.5}}])
def test_a_pass_needs_fifty_rows_unless_the_rules_say_otherwise(rules):
    assert run_gate(on_rows(50), rules)
    assert "49 distinct rows" in run_gate(on_rows(49), rules).failures[0].message
    assert run_gate(on_rows(49), rules | {"min_rows": 49})
    assert not run_gate(on_rows(50), rules | {"min_rows": 51})


def test_the_config_sets_the_number_and_given_rules_cannot_lower_it(probe):
    on_rows(20).save("report.json")
    for rows, code in ((20, 0), (21, 1)):
        Path("probe.toml").write_text(f"[gate]\nmin_rows = {rows}")
        assert probe("gate", "report.json").code == code
    assert not run_gate("report.json", {"min_rows": 1}, config="probe.toml")


@pytest.mark.parametrize(("before", "after"), [(49, 100), (100, 49)])
def test_both_runs_of_a_comparison_need_them(before, after):
    (failure,) = run_gate(on_rows(after), {FIRST: {"max_rise": 0.5}}, against=on_rows(before)).failures
    assert "49 distinct rows" in failure.message and ("--against" in failure.message) == (before == 49)


def test_the_verdict_counts_the_probe_that_saw_the_fewest():
    report = on_rows(100)
    report.runs[0].metrics["position.total_gain"] = Metric(3.0, 2.0, 4.0, 12)
    assert "12 distinct rows" in run_gate(report).failures[0].message


@pytest.mark.parametrize(("rows", "passes"), [(50, True), (49, False)])
def test_a_number_without_rows_counts_those_of_its_probe(rows, passes):
    report = report_of(share(30, rows), metric="ssl.z.f1_5", more={"ssl.chance": 0.5})
    assert run_gate(report, {"ssl.chance": {"max": 0.6}}).passed == passes


def test_a_report_that_gives_no_rows_does_not_pass():
    report = on_rows(100)
    report.runs[0].metrics[FIRST] = replace(report.runs[0].metrics[FIRST], n=None)
    for rules in ({}, {FIRST: {"max": 0.5}}):
        assert "does not say how many" in run_gate(report, rules).failures[0].message


def test_a_limit_below_them_is_refused_before_any_model_is_loaded():
    with pytest.raises(InputError, match="--limit 2 leaves too few rows"):
        run_gate("missing.pt", {RATE: {"max_drop": 0.5}}, against="missing.pt", limit=2)


def test_two_rows_do_not_hide_a_collapse_even_where_two_are_allowed():
    rules = {RATE: {"max_drop": 0.5}, "min_rows": 2}
    gate = run_gate(report_of([0.0, 0.1], metric=RATE), rules, against=report_of([5.0, 7.0], metric=RATE))
    assert "too weak" in gate.failures[0].message


@pytest.mark.parametrize(
    ("rows", "moved", "status"),
    [(60, -3.0, "failed"), (60, 0.0, "failed"), (3000, -0.6, "warning"), (6000, 0.0, "passed")],
)
def test_an_interval_that_could_hide_a_large_change_does_not_pass(rows, moved, status):
    before, noise = np.full(rows, 6.0), np.resize([-11.0, 11.0], rows)
    earlier, later = (report_of(values, metric=RATE) for values in (before, before + moved + noise))
    (outcome,) = run_gate(later, {RATE: {"max_drop": 0.5}}, against=earlier).outcomes
    assert outcome.high > -0.5 and outcome.status == status
    assert ("too weak" in outcome.message) == (status == "failed")


def test_a_sharp_comparison_raises_few_false_alarms():
    random = np.random.default_rng(0)
    runs = [report_of(random.random(2000) < 0.45) for _ in range(41)]
    gates = [
        run_gate(later, {FIRST: {"max_rise": 0.01}}, against=earlier) for earlier, later in pairwise(runs)
    ]
    assert sum(not gate for gate in gates) <= 1
