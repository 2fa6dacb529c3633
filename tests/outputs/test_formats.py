import csv
import html
import io
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import vaeprobe
from tests.support.reports import FIRST, report_of, share

HOSTILE = "=1+2 [bold]x <script>alert(1)</script> | 50% *a* & $b$ \\input{c}"


@pytest.fixture
def gated():
    report = report_of(share(500), HOSTILE)
    report.runs[0].warnings.append(HOSTILE)
    return vaeprobe.run_gate(report, {FIRST: {"max": 0.4}})


def test_text_stays_text_in_the_terminal(probe, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shown = probe("samples", "ref:LSTM-max-LSTM", "--text", "[bold]x[/bold] \x1b[31m :smile:").out
    assert "[bold]x[/bold] \\x1b[31m :smile:" in shown and "\x1b" not in shown


def test_text_stays_text_in_html(gated):
    page = gated.as_text("html")
    assert "<script" not in page and HOSTILE in html.unescape(page)


def test_text_stays_text_in_markdown(gated):
    rendered = MarkdownIt().enable("table").render(gated.as_text("markdown"))
    assert "<script" not in rendered and "<em>" not in rendered and HOSTILE in html.unescape(rendered)
    table = (
        MarkdownIt().enable("table").render(vaeprobe.compare(gated, report_of(share(1))).as_text("markdown"))
    )
    assert "<table>" in table and "<script" not in table


def test_text_stays_text_in_xml(gated):
    assert ElementTree.fromstring(gated.as_text("junit")).find("testsuite").get("name") == HOSTILE


def test_text_is_no_formula_in_csv(gated):
    row = next(csv.DictReader(io.StringIO(gated.as_text("csv").lstrip("\ufeff"))))
    assert (row["checkpoint"], row["name"], float(row["value"])) == (f"'{HOSTILE}", FIRST, 0.5)


def test_text_is_no_command_in_latex(gated):
    text = vaeprobe.compare(report_of(share(1)), gated).as_text("latex")
    body = "\n".join(line for line in text.splitlines() if not line.startswith("%"))
    assert r"50\% {*}a{*} \& \$b\$ \textbackslash{}input\{c\}" in body
    assert not re.search(r"(?<!\\)%|\\input", body)


@pytest.mark.slow
def test_figures_are_written_in_every_format(whole_report, tmp_path):
    files = whole_report.save_figures(tmp_path)
    starts = {".png": b"\x89PNG", ".svg": b"<?xml", ".pdf": b"%PDF"}
    assert {path.suffix for path in files} == starts.keys()
    assert all(path.read_bytes().startswith(starts[path.suffix]) for path in files)
    assert {"position", "ssl", "pooling"} <= {path.stem.partition("-")[0] for path in files}


def test_a_notebook_gets_a_fragment(whole_report):
    fragment = whole_report._repr_html_()
    assert "local" in fragment and "<img" in fragment and "<html" not in fragment
