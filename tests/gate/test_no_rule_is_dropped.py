from pathlib import Path

import pytest

from tests.support.reports import FIRST, report_of, share
from vaeprobe import InputError, run_gate

RULE = f'"{FIRST}" = {{ max = 0.1 }}'
MET = f'"{FIRST}" = {{ max = 0.9 }}'


@pytest.fixture
def report():
    """The defaults pass it, and `RULE` does not."""
    made = report_of(share(300))
    made.runs[0].verdict = "global"
    made.save("report.json")
    return made


def write(**files):
    for name, text in files.items():
        Path(f"{name}.toml").write_text(text)


@pytest.mark.parametrize(
    "text",
    [
        *(f"[{table}]\n{RULE}" for table in ("tool.vaeprobe.gate", "tool.Probe.gate", "tools.probe.gate")),
        *(f"[{table}]\n{RULE}" for table in ('"tool.probe.gate"', "tool.checks", "gate", "tool.probe.gates")),
        f"[tool.probe]\nseed = 1\n[gate]\n{RULE}",
        f"[tool.probe.gate]\n{MET}\n[tool.ruff]\n{RULE}",
        f"[tool.probe]\n{RULE}",
        f"[tool.probe.gate]\n[tool.gate]\n{RULE}",
        f"[[tool.probe]]\n[tool.probe.gate]\n{RULE}",
        "[tool.vaeprobe.gate.memorization.first_word]\nmax = 0.1",
        '[tool.vaeprobe.gate]\n"1st word" = { max = 0.1 }',
        '[tool.checks]\n"memorisation.first_word" = { max = 0.1 }',
        f'[tool.checks]\n"{FIRST}" = {{ maximum = 0.1 }}',
        '[tool.checks]\n"ssl.z.f1_20" = { min = 0.9 }',
        '[tool.vaeprobe.gate]\nverdict = ["mixed"]',
        "[tool.vaeprobe.gate]\nmin_rows = 5000",
    ],
)
def test_a_misplaced_rule_is_refused(probe, report, text):
    write(pyproject=text)
    probe("gate", "report.json").refused("pyproject.toml")


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"probe": f"[tool.probe]\nseed = 1\n[gate]\n{RULE}"}, "probe.toml"),
        ({"probe": "seed = 1", "pyproject": f"[tool.probe.gate]\n{RULE}"}, "pyproject.toml"),
        ({"probe": f"[gate]\n{MET}", "pyproject": f"[tool.probe.gate]\n{RULE}"}, "pyproject.toml"),
        ({"vaeprobe": f"[gate]\n{RULE}"}, "vaeprobe.toml"),
        ({".probe": f"[gate]\n{RULE}", "probe": "[gate]"}, ".probe.toml"),
    ],
)
def test_the_refusal_names_the_rule_and_its_file(probe, report, files, named):
    write(**files)
    probe("gate", "report.json").refused(f"gate.{FIRST}.max` in {named}")


def test_the_defaults_stand_in_for_rules_in_sight_only_by_choice(probe, report, monkeypatch):
    write(probe=f"[gate]\n{RULE}", empty="")
    for chosen in (run_gate(report, config="empty.toml"), run_gate(report)):  # neither looks for a config
        assert any("probe.toml were not applied" in note for note in chosen.notes)
    Path("runs").mkdir()
    monkeypatch.chdir("runs")
    probe("gate", "../report.json").refused(FIRST, "--config")
    assert probe("gate", "../report.json", "--config", "../probe.toml").code == 1


def test_a_named_config_with_rules_of_its_own_is_a_choice(report):
    write(probe=f"[gate]\n{RULE}", nightly=f"[gate]\n{MET}")
    gate = run_gate(report, config="nightly.toml")
    assert gate.passed and any("probe.toml were not applied" in note for note in gate.notes)


def test_a_copy_of_the_rules_and_other_tools_limits_are_no_obstacle(probe, report):
    others = "[tool.lint]\nlength = { max = 80 }\nverdict = 'strict'\n[tool.dataset]\nsize = { min = 3 }"
    write(probe=f"[gate]\n{MET}", pyproject=f"[tool.probe.gate]\n{MET}\n{others}", broken="= =")
    assert probe("gate", "report.json").code == 0


def test_commands_that_judge_nothing_pass_over_misplaced_rules(probe, report):
    write(pyproject=f"[tool.vaeprobe.gate]\n{RULE}")
    assert probe("compare", "report.json", "report.json").code == 0


def test_a_config_that_is_a_dead_link_is_not_taken_for_none(probe, report):
    Path("probe.toml").symlink_to("gone.toml")
    probe("gate", "report.json").refused("Cannot read the config")


@pytest.mark.parametrize("given", [{}, {FIRST: {"max": 0.9}}, {"verdict": "global"}, {"min_rows": 10}])
def test_given_rules_add_to_the_configs(report, given):
    write(probe=f"[gate]\n{RULE}")
    gate = run_gate(report, given, config="probe.toml")
    assert [outcome.rule for outcome in gate.failures] == ["max 0.1"]
    assert len(gate.outcomes) == 1 + len(given.keys() - {"min_rows"})


def test_a_verdict_must_be_on_both_lists(report):
    write(probe='[gate]\nverdict = ["mixed", "local"]')
    assert not run_gate(report, {"verdict": ["global", "mixed"]}, config="probe.toml")
    with pytest.raises(InputError, match="none in common"):
        run_gate(report, {"verdict": "global"}, config="probe.toml")


def test_an_empty_table_gives_the_defaults_and_a_warning(probe, report):
    write(probe="[gate]")
    assert "defaults apply" in probe("gate", "report.json", "--json", "-").json["warnings"][0]


def test_the_defaults_do_not_pass_a_saved_gate_that_failed(probe, report):
    run_gate(report, {FIRST: {"max": 0.1}}).save("gate.json")
    probe("gate", "gate.json").refused(f"{FIRST}: max 0.1")
    write(probe=f"[gate]\n{MET}")
    assert probe("gate", "gate.json").code == 0
