import io
import sys

import pandas
import pytest

from tests.support.reports import FIRST, report_of, share
from vaeprobe import InputError, compare, run_gate
from vaeprobe.api.catalogue import installed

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
