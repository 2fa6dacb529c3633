from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import vaeprobe
from tests.support.reports import FIRST, report_of, share
from vaeprobe import InputError, compare, run_gate
from vaeprobe.api.catalogue import installed


def outcome(report, rule, name=FIRST, **options):
    (only,) = run_gate(report, {name: rule}, **options).outcomes
    return only


@pytest.mark.parametrize(
    ("hits", "rule", "status"),
    [
        (300, {"max": 0.4}, "passed"),
        (390, {"max": 0.4}, "warning"),
        (400, {"max": 0.4}, "warning"),
        (410, {"max": 0.4}, "failed"),
        (390, {"min": 0.4}, "failed"),
        (500, {"min": 0.4}, "passed"),
    ],
)
def test_limits_judge_the_value_and_warn_inside_the_interval(hits, rule, status):
    assert outcome(report_of(share(hits)), rule).status == status


def test_the_rows_that_it_asks_for_settle_a_close_call():
    more = outcome(report_of(share(380)), {"max": 0.4}).more_rows
    rows = 50 * round((1000 + more) / 50 + 0.5)
    assert outcome(report_of(share(rows * 19 // 50, rows)), {"max": 0.4}).status == "passed"
    fewer = rows - 200
    assert outcome(report_of(share(fewer * 19 // 50, fewer)), {"max": 0.4}).status == "warning"


def test_a_change_has_the_interval_of_scipys_paired_t_test():
    random = np.random.default_rng(0)
    before = random.normal(30, 10, 200)
    after = before + random.normal(0.3, 1, 200)
    name = "likelihood.reconstruction"
    earlier, later = report_of(before, metric=name), report_of(after, "b.pt", name)
    low, high = stats.ttest_rel(after, before).confidence_interval()
    moved = compare(earlier, later).changes["b.pt"][name]
    assert (moved.low, moved.high) == pytest.approx((low, high), abs=1e-3)
    for allowed, status in ((low - 0.01, "failed"), (low + 0.01, "warning"), (high + 0.01, "passed")):
        assert outcome(later, {"max_rise": allowed}, name, against=earlier).status == status
    assert outcome(later, {"max_drop": 0}, name, against=earlier).status == "passed"
    assert outcome(earlier, {"max_drop": 0}, name, against=later).status == "failed"


def test_a_skipped_missing_or_infinite_metric_never_passes():
    report = report_of(share(300), more={"likelihood.rate": float("inf")})
    report.runs[0].skipped["ssl"] = "there are no labels"
    reasons = {"likelihood.rate": "not finite", "ssl.z.f1_5": "no labels", "agreement.f1": "does not hold"}
    for name, reason in reasons.items():
        found = outcome(report, {"min": 0}, name)
        assert found.status == "failed" and reason in found.message
    report.runs[0].verdict = "global"
    assert [each.name for each in run_gate(report).failures] == ["finite"]


def test_a_stored_report_without_the_field_still_fails_on_what_was_not_finite(tmp_path):
    report = report_of(share(300), more={"likelihood.rate": float("inf")})
    report.runs[0].verdict, report.runs[0].not_finite = "global", []
    report.save(tmp_path / "old.json")
    assert "not_finite" not in (tmp_path / "old.json").read_text()
    assert [each.name for each in run_gate(tmp_path / "old.json").failures] == ["finite"]


@pytest.mark.parametrize(
    "verdict", ["global", "mixed", "copy", "unfit", "local", "collapsed", "inconclusive", None]
)
def test_the_default_rules(verdict):
    report = report_of(share(300))
    report.runs[0].verdict = verdict
    assert run_gate(report).passed == (verdict in ("global", "mixed", "copy"))


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ({"memorisation.first_word": {"max": 0.4}}, "Did you mean 'memorization.first_word'"),
        ({FIRST: {"maximum": 0.4}}, "not a limit"),
        ({FIRST: {"max": 40}}, "write 0.4"),
        ({"samples.distinct": {"max": 40}}, "never fail.*write 0.4"),
        ({"position.budget_opening": {"max": 40}}, "never fail"),
        ({"ssl.z.f1_77": {"min": 70}}, "never pass"),
        ({"likelihood.rate": {"min": -1}}, "never fail.*never under 0"),
        ({"likelihood.iw_ppl": {"max": 0.5}}, "never pass"),
        ({"paraphrase.bleu4": {"max": 101}}, "from 0 to 100"),
        ({"explore.mig": {"max_drop": 2}}, "never fail"),
        ({"min_rows": 0}, "whole number"),
        ({"min_rows": "50"}, "whole number"),
        ({"min_row": 5}, "Did you mean 'min_rows'"),
        ({FIRST: {"max": 0.4}, "memorization": {"first_word": {"min": 0.5}}}, "nothing could pass"),
        ({FIRST: {"max": float("nan")}}, "finite"),
        ({FIRST: {"min": 0.5, "max": 0.4}}, "nothing could pass"),
        ({FIRST: {}}, "sets no limit"),
        ({FIRST: {"max_rise": 0.1}}, "--against"),
        ({"verdict": ["globl"]}, "Did you mean 'global'"),
    ],
)
def test_bad_rules_are_found_before_any_model_is_loaded(rules, phrase):
    with pytest.raises(InputError, match=phrase):
        run_gate("no-such-file.pt", rules)


@pytest.mark.parametrize(
    ("rule", "passes", "idle"),
    [
        ({"min": 0}, True, True),
        ({"max": 1}, True, True),
        ({"max_drop": 1}, True, True),
        ({"max": 0}, False, False),
        ({"min": 1}, False, False),
    ],
)
def test_a_limit_on_the_edge_of_the_range_is_applied_and_one_that_is_idle_is_pointed_out(rule, passes, idle):
    gate = run_gate(report_of(share(300)), {FIRST: rule}, against=report_of(share(300), "b.pt"))
    assert gate.passed == passes
    assert any("only checks that it was measured" in warning for warning in gate.warnings) == idle


def test_measured_values_lie_in_their_declared_ranges():
    model, settings = "ref:BoW-max-LSTM-PreUni", {"limit": 50, "samples": 16, "per_class": "5"}
    values = (
        vaeprobe.report(model, **settings).flat() | vaeprobe.paraphrase("ref:LBOW-Gumbel", limit=20).flat()
    )
    assert len(values) > 80
    ranges = {name: installed().meaning(name).range for name in values}
    assert {name: x for name, x in values.items() if not ranges[name][0] <= x <= ranges[name][1]} == {}


@pytest.mark.parametrize(
    ("difference", "field"),
    [
        ({"decode": "greedy"}, "decode"),
        ({"use": "mu"}, "use"),
        ({"limit": 500}, "limit"),
        ({"precision": "int8"}, "precision"),
        ({"data": "e" * 64}, "data.sha256.test"),
    ],
)
def test_other_data_or_settings_are_refused_by_name(difference, field):
    earlier, later = report_of(share(300)), report_of(share(300), "b.pt", **difference)
    with pytest.raises(InputError, match=f"`{field}`"):
        compare(earlier, later)
    with pytest.raises(InputError, match=f"`{field}`"):
        run_gate(later, {FIRST: {"max_rise": 0.1}}, against=earlier)


def test_seeds_are_grouped_as_mean_and_spread():
    reports = [report_of(share(hits), f"s{hits}.pt", seed=hits) for hits in (300, 320, 370)]
    spread = compare(reports).spreads["toy"][FIRST]
    assert (spread.mean, spread.sd) == pytest.approx((0.33, np.std([0.3, 0.32, 0.37], ddof=1)))


def test_epochs_give_a_curve_in_numerical_order():
    reports = [report_of(share(10 * epoch), f"epoch-{epoch}.pt") for epoch in (10, 2, 1)]
    assert list(compare(reports).steps.values()) == [1, 2, 10]


def test_unequal_rates_and_identical_weights_are_pointed_out():
    def warnings(name, rate):
        first = report_of(share(300), more={"likelihood.rate": 8.0})
        return " ".join(compare(first, report_of(share(300), name, more={"likelihood.rate": rate})).warnings)

    assert warnings("b.pt", 8.2) == ""
    assert "rates differ" in warnings("b.pt", 2.0)
    assert "identical weights" in warnings("a.pt", 8.0)


def test_perplexity_per_token_is_not_compared_across_vocabularies():
    name = "likelihood.iw_ppl"
    earlier, later = (report_of([30.0, 31.0], path, name) for path in ("a.pt", "b.pt"))
    for report, vocabulary in ((earlier, "1" * 64), (later, "2" * 64)):
        report.runs[0].checkpoint = replace(report.runs[0].checkpoint, vocabulary_sha256=vocabulary)
    with pytest.raises(InputError, match="iw_ppl_word"):
        run_gate(later, {name: {"max_rise": 1}}, against=earlier)
