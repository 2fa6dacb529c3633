"""A training run's checkpoints, from made-up reports whose right reading is known."""

import json
import shutil

import pytest
import torch

from tests.support.reports import report_of, share
from vaeprobe import InputError, compare, read_report
from vaeprobe.reference_models.families import BUNDLE
from vaeprobe.reporting.blocks import OverTime
from vaeprobe.results.comparison import step_unit

SHARE, RATE = "verdict.local_share", "likelihood.rate"
COURSE = [("unfit", None), ("mixed", 10), ("global", 150), ("global", 50), ("local", 600)]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def step(number, verdict, hits, rows=1000, **settings):
    report = report_of(share(hits or 0, rows), f"step{number}.pt", SHARE, **settings)
    run = report.runs[0]
    run.verdict, run.reasons = verdict, ["A reason."]
    if hits is None:
        run.metrics.clear()
    else:
        run.add_value(RATE, number / 100, rows)
    return report


def course():
    return [step(100 * at, *point) for at, point in enumerate(COURSE)]


def saved(folder):
    for at, report in enumerate(course()):
        report.save(folder / f"{at}.json")
    return [f"{at}.json" for at in range(len(COURSE))]


def test_it_says_where_the_verdict_changed_and_what_may_ship(probe, tmp_path):
    shown = probe("compare", *saved(tmp_path), "--probe", "verdict", "--json", "run.json").out
    assert "from global to local between step 300 and 400" in shown and "0.60 [0.57, 0.63]" in shown
    assert "Best checkpoint that would pass the gate: step300.pt" in shown
    failures = read_report("run.json").gate.failures
    assert [not own for own in failures.values()] == [False, True, True, True, False]


def test_a_step_without_a_value_is_a_gap():
    reports = [*course(), step(1000, "collapsed", None), step(1100, "local", 700)]
    (figure,) = (x for x in compare(reports[::-1]).full_view() if isinstance(x, OverTime))
    assert figure.steps == [0, 100, 200, 300, 400, 1000, 1100]
    assert figure.panels[0].curve.values == [None, 0.01, 0.15, 0.05, 0.6, None, 0.7]


@pytest.mark.parametrize(
    ("config", "best"),
    [
        ('[gate]\n"likelihood.rate" = { min = 3.5 }', "step400.pt"),
        ('[gate]\nverdict = ["global"]\n"likelihood.rate" = { max = 2.5 }', "step200.pt"),
        ('[gate]\n"memorization.first_word" = { max = 0.9 }', None),  # not measured
        ('[gate]\nverdict = ["global"]\n"likelihood.rate" = { max_drop = 1 }', None),  # needs --against
        ('[gate]\n"likelihood.rat" = { min = 1 }', None),
        ("[gate]\nmin_rows = 1001", None),
        ('[tool.probe]\nseed = 0\n[gate]\n"likelihood.rate" = { min = 9 }', None),  # where it is not read
    ],
)
def test_the_configs_rules_decide_and_one_that_cannot_run_has_not_passed(probe, tmp_path, config, best):
    (tmp_path / "probe.toml").write_text(config)
    assert probe("compare", *saved(tmp_path), "--json", "-").json["gate"]["best"] == best


def test_later_steps_must_be_comparable_where_the_first_has_no_value():
    with pytest.raises(InputError, match="`limit`"):
        compare(*course()[:2], step(200, "global", 50, limit=1000))


@pytest.mark.parametrize(
    ("name", "number", "unit"),
    [
        ("epoch=0-step=50.ckpt", 50, "step"),
        ("epoch=2-step=50.ckpt", 2, "epoch"),
        ("model_7.pt", 7, "checkpoint"),
    ],
)
def test_the_axis_is_named_by_what_the_number_counts(name, number, unit):
    assert step_unit({name: number}) == unit


def test_a_folder_that_diverged_keeps_its_sound_steps(probe, tmp_path):
    (run := tmp_path / "run").mkdir()
    for epoch in (1, 2):
        shutil.copy(BUNDLE / "LSTM-last-LSTM-ELBO.pt", run / f"epoch{epoch}.pt")
    content = torch.load(run / "epoch2.pt", weights_only=True)
    next(iter(content["weights"].values())).fill_(torch.nan)
    torch.save(content, run / "epoch3.pt")
    options = ["--probe", "verdict", "--limit", 60, "--per-class", 5, "--data", "generated:reviews"]
    result = probe("compare", run, *options, "--json", "run.json")
    assert result.code == 0 and "No checkpoint is known to pass" in result.out
    runs = json.loads((tmp_path / "run.json").read_text())["runs"]
    assert [each["verdict"] for each in runs] == ["collapsed", "collapsed", None]
    assert (
        {RATE, "ssl.z.f1_5"} <= runs[0]["metrics"].keys() and not runs[2]["metrics"] and runs[2]["warnings"]
    )
