"""One new folder gives a command, a section of the report, a gate rule and a comparison."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import vaeprobe
from vaeprobe import probe as own_probes
from vaeprobe.api.catalogue import installed
from vaeprobe.settings.config import read_config

EXAMPLE = Path(__file__).parents[2] / "examples/probes/spread"
# Every code is (3, 4) times the scale, so its length is 5 times that, or 7 times in the 1-norm.
ADAPTER = """
import torch, vaeprobe

class Fixed:
    def __init__(self, checkpoint):
        self.scale = float(checkpoint.read_text())

    def encode(self, texts):
        return vaeprobe.Posterior(self.scale * torch.tensor([[3.0, 4.0]] * len(texts)))
"""
TWICE = """
from vaeprobe.probe import Probe
from vaeprobe.results.metrics import NOT_NEGATIVE, Meaning

class Twice(Probe):
    name, question, rests_on = "twice", "What is twice the spread?", ("spread",)
    metrics = {"norm": Meaning("Twice the length of a code", NOT_NEGATIVE)}

PROBE = Twice()
"""
MEASURE_TWICE = """
from vaeprobe.results import Findings, Metric

def measure(study, run):
    return Findings(metrics={"twice.norm": Metric(2 * run.value("spread.norm"))})
"""


def configure(text):
    Path("probe.toml").write_text(text)
    read_config("probe.toml", ["power"])  # naming it consents to its adapter


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty folder that counts as part of `vaeprobe/probe/`, and a project to run in."""
    monkeypatch.chdir(tmp_path)
    Path("fixed.py").write_text(ADAPTER)
    Path("one.txt").write_text("1")
    Path("two.txt").write_text("2")
    Path("rows.tsv").write_text("".join(f"this is text number {number}\n" for number in range(60)))
    configure('data = "rows.tsv"\nadapter = "fixed.py:Fixed"\n')
    Path("more").mkdir()
    monkeypatch.setattr(own_probes, "__path__", [*own_probes.__path__, str(tmp_path / "more")])
    monkeypatch.syspath_prepend(tmp_path / "site")
    installed.cache_clear()
    yield tmp_path / "more"
    installed.cache_clear()
    for name in [name for name in sys.modules if "spread" in name.split(".")]:
        del sys.modules[name]


@pytest.fixture(params=["folder", "entry point"])
def added(request, folder):
    if request.param == "folder":
        return shutil.copytree(EXAMPLE, folder / "spread")
    record = Path("site/their_probes-1.dist-info")
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: their-probes\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[vaeprobe.probes]\nspread = spread\n")
    sys.path_importer_cache.clear()
    return shutil.copytree(EXAMPLE, Path("site/spread"))


def norm(outcome):
    return outcome.json["runs"][0]["metrics"]["spread.norm"]["value"]


def test_it_gets_its_command_and_options(added, probe):
    assert "How far from the origin" in probe("--help").out
    assert norm(probe("spread", "one.txt", "--json", "-")) == pytest.approx(5)
    assert norm(probe("spread", "one.txt", "--power", "1", "--json", "-")) == pytest.approx(7)
    probe("spread", "one.txt", "--power", "0").refused("--power", "at least 1")
    assert "spread" in probe("doctor", "one.txt").out


def test_it_gets_its_section_in_a_report_that_can_be_drawn_again(added, probe):
    shown = probe("report", "two.txt", "--details", "--json", "report.json").out
    assert "Spread: how far from the origin" in shown and "The farthest text: this is text" in shown
    assert json.loads(Path("report.json").read_text())["runs"][0]["metrics"]["spread.norm"]["value"] == 10
    assert "Length of a code" in probe("show", "report.json", "--details").out


def test_a_report_runs_what_it_rests_on_even_if_that_is_otherwise_left_out(folder, probe):
    base, twice = shutil.copytree(EXAMPLE, folder / "spread"), folder / "twice"
    twice.mkdir()
    left_out = "\n    def in_report(self, run, evaluated):\n        return False\n\nPROBE ="
    (base / "__init__.py").write_text((EXAMPLE / "__init__.py").read_text().replace("\nPROBE =", left_out))
    (twice / "__init__.py").write_text(TWICE)
    (twice / "measure.py").write_text(MEASURE_TWICE)
    assert probe("report", "one.txt", "--json", "-").json["runs"][0]["metrics"]["twice.norm"]["value"] == 10


def test_it_gets_a_gate_rule_within_its_range(added, probe):
    config = Path("probe.toml").read_text()
    configure(f'{config}power = 1\n[gate]\n"spread.norm" = {{ max = 12 }}')
    assert (probe("gate", "one.txt").code, probe("gate", "two.txt").code) == (0, 1)  # 7 and 14
    configure(f'{config}[gate]\n"spread.norm" = {{ min = -1 }}')
    probe("gate", "one.txt").refused("could never fail")


def test_it_gets_a_comparison_in_its_direction_and_only_of_like_with_like(added, probe):
    shown = probe("compare", "one.txt", "two.txt", "--probe", "spread", "--json", "both.json").out
    assert vaeprobe.read_report("both.json").changes["two.txt"]["spread.norm"].value == pytest.approx(5)
    assert "worse" in shown
    probe("spread", "one.txt", "--power", "1", "--json", "other.json")
    probe("compare", "other.json", "two.txt").refused("`power` is 1.0")


def test_it_gets_a_column_in_a_sweep(folder):
    from vaeprobe.sweep.grid import read_grid

    Path("grid.toml").write_text('checkpoints = "one.txt"\ncolumns = { Norm = "spread.norm" }')
    with pytest.raises(vaeprobe.InputError, match="no metric named"):
        read_grid(Path("grid.toml"))
    shutil.copytree(EXAMPLE, folder / "spread")
    installed.cache_clear()
    sys.path_importer_cache.clear()
    assert [work.wanted for work in read_grid(Path("grid.toml")).work()] == [("spread.norm",)]


def test_without_a_view_its_metrics_are_a_table_and_without_its_needs_it_is_refused(folder, probe):
    (shutil.copytree(EXAMPLE, folder / "spread") / "view.py").unlink()
    assert "Length of a code" in probe("spread", "one.txt").out

    class NoLatent:
        info = vaeprobe.ModelInfo(has_latent=False)

        def encode(self, texts):
            return vaeprobe.Posterior(torch.zeros(len(texts), 0))

    with pytest.raises(vaeprobe.CannotRunError, match="no latent"):
        vaeprobe.run_probe("spread", NoLatent(), data="rows.tsv")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("__init__.py", "PROBE = Spread()", "1 / 0", "cannot be loaded"),
        ("__init__.py", '"spread"', '"ssl"', "second probe named 'ssl'"),
        ("__init__.py", '"spread"', '"gate"', "name of a command"),
        ("__init__.py", "power:", "seed:", "name of a common one"),
        ("measure.py", '"spread.norm"', '"likelihood.rate"', "gave the metric likelihood.rate"),
    ],
)
def test_a_faulty_probe_is_named(folder, probe, file, old, new, message):
    path = shutil.copytree(EXAMPLE, folder / "spread") / file
    path.write_text(path.read_text().replace(old, new))
    probe("spread", "one.txt").refused(message)


def test_declarations_and_views_import_no_torch():
    script = (
        "import sys, vaeprobe; from vaeprobe.api.catalogue import installed, module_of;"
        "vaeprobe.report, [module_of(probe, 'view') for probe in installed()]; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_drawing_and_gating_know_no_probe():
    """The verdict aside, which is a field of every run and a rule of the gate."""
    package = Path(vaeprobe.__file__).parent
    names = [each.name for each in installed() if each.metrics and each.name != "verdict"]
    files = [*package.glob("reporting/*.py"), *package.glob("gate/*.py")]
    marks = [f'"{name}{end}' for name in names for end in '."']
    assert [(file.name, mark) for file in files for mark in marks if mark in file.read_text()] == []
