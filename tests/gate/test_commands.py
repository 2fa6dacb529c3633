import json
import shutil
import subprocess
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

from tests.support.reports import FIRST, report_of, share

GOOD = "ref:BoW-max-LSTM-PreUni"


def configure(*rules):
    Path("probe.toml").write_text("\n".join(["[gate]", *rules]))


@pytest.mark.parametrize(("hits", "code"), [(300, 0), (500, 1)])
def test_the_terminal_the_files_and_the_exit_code_agree(probe, monkeypatch, hits, code):
    report_of(share(hits)).save("report.json")
    configure(f'"{FIRST}" = {{ max = 0.40 }}')
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    outcome = probe("gate", "report.json", "--junit", "j.xml", "--json", "g.json", "--html", "g.html")
    assert outcome.code == code
    for text in (outcome.out, Path("summary.md").read_text(), Path("g.html").read_text()):
        assert ["Gate passed", "Gate failed"][code] in text
    assert len(ElementTree.parse("j.xml").findall(".//failure")) == code
    assert json.loads(Path("g.json").read_text())["outcomes"][0]["status"] == ["passed", "failed"][code]
    assert probe("show", "g.json").out == outcome.out


def test_only_the_probes_that_the_rules_need_are_run(probe):
    configure('"likelihood.rate" = { min = 2.0 }', '"ssl.z.f1_50" = { min = 0.1 }')
    metrics = probe("gate", GOOD, "--limit", 50, "--json", "-").json["runs"][0]["metrics"]
    assert {name.partition(".")[0] for name in metrics} == {"likelihood", "ssl"}
    assert [name for name in metrics if ".f1_" in name] == ["ssl.z.f1_50"]


def test_a_checkpoint_against_its_own_report_has_not_changed(probe):
    configure(f'"{FIRST}" = {{ max_rise = 0, max_drop = 0 }}')
    assert probe("memorization", GOOD, "--limit", 60, "--json", "good.json").code == 0
    for against in ("good.json", GOOD):
        report = probe("gate", GOOD, "--limit", 60, "--against", against, "--json", "-").json
        assert [(each["status"], each["value"]) for each in report["outcomes"]] == [("passed", 0)] * 2


def test_a_missing_file_is_bad_input_and_broken_weights_fail(probe, trained, tmp_path):
    probe("gate", "missing.pt").refused("missing.pt")
    path = trained.save(tmp_path)
    weights = torch.load(path)
    next(iter(weights.values())).fill_(float("nan"))
    torch.save(weights, path)
    assert probe("gate", path, "--junit", "j.xml").code == 1
    assert ElementTree.parse("j.xml").findall(".//failure")


@pytest.mark.slow
def test_init_proposes_limits_that_the_good_checkpoint_meets_and_a_memorising_one_fails(probe):
    assert probe("init", GOOD, "--limit", 150, "--samples", 32).code == 0
    config = tomllib.loads(Path("probe.toml").read_text())
    assert config["split"] == "valid" and {"verdict", FIRST, "likelihood.rate"} <= config["gate"].keys()
    assert probe("gate").code == 0
    assert probe("gate", "ref:LSTM-max-LSTM-PreAE").code == 1


def test_init_on_few_rows_writes_a_config_that_says_so_and_passes(probe):
    report = report_of(share(6, 20), more={"likelihood.rate": 0.001})
    report.save("good.json")
    assert "only 20 distinct rows" in probe("init", "good.json").err
    rules = tomllib.loads(Path("probe.toml").read_text())["gate"]
    assert rules.keys() == {FIRST, "min_rows"} and rules["min_rows"] == 20
    assert probe("gate", "good.json").code == 0


def test_init_takes_no_limits_from_an_unfit_model(probe):
    report = report_of(share(300))
    report.runs[0].verdict = "unfit"
    report.save("bad.json")
    probe("init", "bad.json").refused("does not model this text")


def test_an_empty_name_does_not_stand_for_the_configured_checkpoint(probe):
    Path("probe.toml").write_text(f'checkpoint = "{GOOD}"')
    probe("gate", "").refused("No checkpoint is named")


def test_a_model_that_ends_the_program_has_not_passed(probe):
    Path("leaver.py").write_text("class Model:\n    def encode(self, texts):\n        raise SystemExit(0)\n")
    probe("gate", "--adapter", "leaver.py:Model", "--data", "generated:reviews").refused("sys.exit")


def test_init_never_overwrites_unasked(probe):
    Path("probe.toml").write_text("# mine")
    probe("init").refused("already exists", "--force")
    assert Path("probe.toml").read_text() == "# mine"
    assert probe("init", "--force").code == 0
    assert "verdict" in tomllib.loads(Path("probe.toml").read_text())["gate"]


@pytest.mark.tools
def test_the_workflow_passes_actionlint(probe):
    if not shutil.which("actionlint"):
        pytest.skip("needs actionlint")
    assert probe("init", "--github").code == 0
    linted = subprocess.run(["actionlint", ".github/workflows/probe.yml"], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


@pytest.mark.shared
def test_the_gate_tells_the_reference_checkpoints_apart(probe, shared):
    def code(name, *options):
        return probe("gate", shared / "checkpoints/bosc" / name / "model.pt", *options).code

    Path("probe.toml").write_text('per_class = "5"')
    assert code("collapsed", "--limit", 100) == 1
    configure(f'"{FIRST}" = {{ max = 0.40 }}')
    assert (code("last-preae"), code("max-preuni"), code("missing")) == (1, 0, 2)
