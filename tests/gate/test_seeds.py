from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import vaeprobe
from tests.support.reports import FIRST, report_of, share
from vaeprobe import InputError, compare, run_gate

AT_MOST = {FIRST: {"max": 0.4}}
ONE_MODEL = ["m"] * 3


def seeds(*hits, name="new"):
    return [report_of(share(count), f"{name}{at}.pt", seed=at) for at, count in enumerate(hits, 1)]


def saved(reports):
    for report in reports:
        report.save(f"{report.runs[0].checkpoint.name}.json")
    return [f"{report.runs[0].checkpoint.name}.json" for report in reports]


def changed(report, **fields):
    report.runs[0].checkpoint = replace(report.runs[0].checkpoint, **fields)
    return report


@pytest.mark.parametrize(
    ("hits", "status"),
    [((300, 310, 320), "passed"), ((350, 360, 410), "warning"), ((390, 400, 440), "failed")],
)
def test_a_limit_judges_the_mean_with_students_interval(hits, status):
    (outcome,) = run_gate(seeds(*hits), AT_MOST, group=ONE_MODEL).outcomes
    values = np.array(hits) / 1000
    expected = (values.mean(), *stats.ttest_1samp(values, 0).confidence_interval())
    assert (outcome.value, outcome.low, outcome.high) == pytest.approx(expected)
    assert (outcome.checkpoint, outcome.status, outcome.more_rows) == ("m (3 seeds)", status, None)


def test_a_change_has_welchs_interval_as_in_a_comparison():
    old, new = (300, 310, 305, 290), (350, 362, 341)
    interval = stats.ttest_ind(
        np.array(new) / 1000, np.array(old) / 1000, equal_var=False
    ).confidence_interval()
    before, after = seeds(*old, name="old"), seeds(*new)
    moved = compare(before, after, group=[*"aaaabbb"]).spreads["b"][FIRST].change
    for allowed, status in ((0.02, "failed"), (0.05, "warning"), (0.09, "passed")):
        (outcome,) = run_gate(after, {FIRST: {"max_rise": allowed}}, against=before).outcomes
        assert outcome.status == status
        assert (outcome.low, outcome.high) == pytest.approx(interval) == (moved.low, moved.high)


def test_seeds_that_scatter_do_not_hide_a_rise():
    gate = run_gate(seeds(300, 600), {FIRST: {"max_rise": 0.02}}, against=seeds(300, 310, name="old"))
    assert not gate and "too weak" in gate.outcomes[0].message


def test_against_one_run_the_mean_change_itself_is_judged():
    for allowed, passed in ((0.04, False), (0.06, True)):
        rules = {FIRST: {"max_rise": allowed}}
        assert (
            run_gate(seeds(300, 350, 400), rules, against=report_of(share(300)), group=ONE_MODEL).passed
            == passed
        )


def test_lists_that_name_no_group_are_still_judged_one_by_one(probe):
    reports = seeds(350, 360, 410)
    assert [outcome.status for outcome in run_gate(reports, AT_MOST).outcomes] == [
        "passed",
        "passed",
        "failed",
    ]
    config = f'checkpoint = {saved(reports)}\n[gate]\n"{FIRST}" = {{ max = 0.4 }}'
    Path("probe.toml").write_text(config)
    assert probe("gate").code == 1
    Path("probe.toml").write_text(f"group = {ONE_MODEL}\n{config}")
    assert probe("gate").code == 0


def test_the_command_finds_seeds_and_its_report_opens_again(probe):
    Path("probe.toml").write_text(f'[gate]\n"{FIRST}" = {{ max = 0.4, max_rise = 0.1 }}')
    new, old = saved(seeds(370, 380, 405)), saved(seeds(370, 372, name="old"))
    shown = probe("gate", *new, "--against", old[0], "--against", old[1], "--json", "gate.json")
    assert shown.code == 0 and "toy (3 seeds)" in shown.out
    assert vaeprobe.read_report("gate.json").seeds == {"toy (3 seeds)": ["new1.pt", "new2.pt", "new3.pt"]}
    assert probe("gate", *new, "--against", "gate.json").code == 0
    apart = ["--group", "a", "--group", "a", "--group", "b"]
    assert probe("gate", *new, "--against", old[0], *apart).code == 1


def unfit(run):
    run.details["fitness"] = {"fault": "It guesses."}


def local(run):
    run.verdict = "local"


def unmeasured(run):
    del run.metrics[FIRST]


def short(run):
    run.metrics[FIRST] = replace(run.metrics[FIRST], n=20)


def infinite(run):
    run.metrics[FIRST] = replace(run.metrics[FIRST], value=float("-inf"))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("spoil", [unfit, local, unmeasured, short, infinite])
@pytest.mark.parametrize("at", [0, 2])
def test_one_bad_seed_fails_the_group(spoil, at):
    reports, rules = seeds(300, 310, 320), AT_MOST | {"verdict": "global"}
    for report in reports:
        report.runs[0].verdict, report.runs[0].reasons = "global", ["It is."]
    assert run_gate(reports, rules, group=ONE_MODEL)
    spoil(reports[at].runs[0])
    assert not run_gate(reports, rules, group=ONE_MODEL)


def test_one_bad_earlier_seed_passes_nothing():
    rules, new = {FIRST: {"max_rise": 0.1}}, seeds(300, 310, 320)
    for spoil in (unmeasured, short):
        old = seeds(301, 311, name="old")
        spoil(old[1].runs[0])
        assert not run_gate(new, rules, against=old)
    unfit(old[1].runs[0])
    with pytest.raises(InputError, match="unfit"):
        run_gate(new, rules, against=old)
    with pytest.raises(InputError, match="different models"):
        run_gate(new, rules, against=[old[0], changed(report_of(share(900)), model="other")])


def test_copies_and_seeds_on_other_data_are_refused():
    one, two = seeds(300, 310)
    same_file = changed(seeds(320)[0], path="copy.pt")
    saved_again = changed(report_of(share(300), "again.pt"), model="toy")
    for third, cause in ((same_file, "identical weights"), (saved_again, "identical results")):
        with pytest.raises(InputError, match=cause):
            run_gate([one, two, third], AT_MOST, group=ONE_MODEL)
        with pytest.raises(InputError, match=cause):
            run_gate(two, {FIRST: {"max_rise": 0.1}}, against=[one, third])
    with pytest.raises(InputError, match=r"data\.sha256"):
        run_gate([one, two, report_of(share(100), data="e" * 64)], AT_MOST, group=ONE_MODEL)


def test_a_run_that_is_named_like_a_model_drops_no_seed(probe):
    Path("probe.toml").write_text(f'[gate]\n"{FIRST}" = {{ max = 0.4 }}')
    namesake = changed(report_of(share(300), "toy"), model="other")
    assert probe("gate", *saved([*seeds(500, 510), namesake])).code == 1


def test_live_seeds_are_grouped_and_a_broken_one_fails():
    models = [vaeprobe.load("ref:BoW-max-Uni") for _ in range(2)]
    options = {"data": "generated:reviews", "limit": 60, "samples": 8, "group": ["m", "m"]}
    rules = {"likelihood.rate": {"min": 0.1}}
    with pytest.raises(InputError, match="identical weights"):
        run_gate(models, rules, **options)
    weight = next(models[1].network.encoder.parameters()).data
    weight *= 1.01
    assert run_gate(models, rules, **options).seeds
    weight.fill_(float("nan"))
    assert [outcome.name for outcome in run_gate(models, rules, **options).failures] == [
        "finite",
        "likelihood.rate",
    ]
