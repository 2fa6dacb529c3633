import io
import re
import sys
from itertools import pairwise

import pandas
import pytest

from tests.support.reports import FIRST, report_of, share
from vaeprobe import InputError, Report, compare, run_gate
from vaeprobe.api.catalogue import installed
from vaeprobe.reporting import figures
from vaeprobe.reporting.blocks import ByModel, Chart, Curve, OverTime, Panel

RATE = {"likelihood.rate": 8.0}


def runs(count, name="epoch{}.pt"):
    return [report_of(share(300 + 10 * at), name.format(at), more=RATE) for at in range(count)]


KINDS = {
    "report": lambda: runs(1)[0],
    "gate": lambda: run_gate(runs(1), {FIRST: {"max": 0.4}}),
    "pair": lambda: compare(runs(2)),
    "epochs": lambda: compare(runs(4)),
    "seeds": lambda: compare(runs(4), group=[*"aabb"]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_holds_the_rows_of_the_csv(kind):
    report = KINDS[kind]()
    frame = report.to_frame()
    written = pandas.read_csv(io.StringIO(report.as_text("csv")))
    assert frame["name"].tolist() == written["name"].tolist()
    for column in ("value", "low", "high", "n"):
        assert frame[column].astype(float).tolist() == pytest.approx(written[column].tolist(), nan_ok=True)
    assert frame.loc[0, ["label", "value", "n"]].tolist() == ["First word kept", 0.3, 1000]


@pytest.mark.parametrize("kind", KINDS)
def test_tables_show_labels_and_data_files_keep_the_keys(kind):
    report = KINDS[kind]()
    for name in ("latex", "markdown"):
        assert "First word kept" in report.as_text(name) and "memorization" not in report.as_text(name)
    assert FIRST in report.as_text("csv") and FIRST in report.as_text("json")


def test_the_terminal_keeps_the_keys(probe, tmp_path):
    KINDS["gate"]().save(tmp_path / "gate.json")
    assert FIRST in probe("show", tmp_path / "gate.json").out


def test_a_users_text_is_left_as_it_is():
    assert runs(1, "=a.pt")[0].to_frame()["checkpoint"][0] == "=a.pt"
    named_like_a_metric = report_of(share(300), "budget.total", more=RATE)
    assert "| budget.total |" in compare(runs(3), named_like_a_metric).as_text("markdown")


def test_no_two_metrics_share_a_label():
    labels = [meaning.label for meaning in installed().metrics.values()]
    assert len(set(labels)) == len(labels)


def test_a_frame_without_pandas_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(InputError, match=r"vaeprobe\[pandas\]"):
        runs(1)[0].to_frame()


@pytest.mark.parametrize("kind", KINDS)
def test_the_user_chooses_the_metrics(kind):
    chosen = KINDS[kind]().select("likelihood.rate,budget.total")
    tables = chosen.as_text("latex")
    assert "Rate (KL)" in tables and "budget.total cannot be shown" in tables
    assert ("First word kept" in tables) == (kind == "gate")  # no choice hides a rule
    assert FIRST in chosen.as_text("csv")


def test_metrics_are_chosen_on_the_command_line(probe, tmp_path):
    KINDS["pair"]().save(saved := tmp_path / "saved.json")
    shown = probe("show", saved, "--metric", "likelihood.rate").out
    assert "likelihood.rate" in shown and FIRST not in shown
    probe("show", saved, "--metric", "likelihood.rat").refused("likelihood.rate")


def test_seeds_are_named_and_a_deviation_never_looks_like_an_interval():
    seeds = compare(runs(4), group=["old", "old", "new", "new"])
    tables = seeds.as_text("latex")
    assert "old, 2 seeds & new, 2 seeds" in tables and "0.305 (0.007) & 0.325 (0.007)" in tables
    assert "+0.020 {[}$-$0.010, 0.050{]}" in tables and r"\pm" not in tables
    (figure,) = (block for block in seeds.full_view() if isinstance(block, ByModel))
    assert figure.models == ["old", "new"] and figure.panels[0].points[1] == [0.32, 0.33]
    assert figure.panels[0].curve.high[0] == pytest.approx(0.305 + 12.706 * 0.005, abs=1e-4)


def test_a_caption_explains_its_margins():
    both = Report([], [report.runs[0] for report in runs(2)])
    assert re.search(r"\\caption.*pm\$ is a 95", both.as_text("latex"))


def test_a_page_has_contents_and_explains_its_terms():
    named = report_of(share(300), '"><b>budget.total', more=RATE)
    page, meaning = compare(runs(1), named).as_text("html"), installed().meaning("likelihood.rate")
    links = re.findall(r'href="#([\w-]+)"', page)
    assert len(links) == 3 and links == re.findall(r'<h2 id="([\w-]+)"', page)
    assert re.search(f'<abbr title="[^"]*{meaning.note}[^"]*">Rate', page)
    assert meaning.note in page.partition("Glossary</h2>")[2]
    assert "<b>" not in page and installed().label("budget.total") not in page


STEPS = [1000 * at for at in range(100, 112)]
CROWDED = [
    Chart("name", "title", "x", "y", ["WWW"] * 10, [Curve("a", range(10))]),
    OverTime("name", "title", "step", STEPS, [Panel(Curve("a", STEPS, STEPS, STEPS))] * 3),
]


@pytest.mark.parametrize("drawing", CROWDED)
def test_ticks_do_not_collide(monkeypatch, drawing):
    boxes = []

    def measure(figure, *_, **__):
        figure.draw_without_rendering()
        boxes.extend(label.get_window_extent() for label in figure.axes[0].get_xticklabels())

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", measure)
    figures.render(drawing, ["png"])
    assert len(boxes) > 1 and all(left.x1 < right.x0 for left, right in pairwise(boxes))
