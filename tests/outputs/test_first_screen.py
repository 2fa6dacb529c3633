import re

import pytest

import vaeprobe
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.reporting import terminal_charts
from vaeprobe.reporting.blocks import Bars
from vaeprobe.reporting.terminal import text


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("screen") / "report.json"
    data = generated_corpus(train=1000, valid=0, test=200)
    vaeprobe.report("ref:LSTM-max-LSTM-PreAE", data=data, per_class="50", cache=False).save(path)
    return path


def test_a_report_fits_one_screen_in_reading_order(saved, probe):
    shown = probe("show", saved).out
    places = [
        shown.index(words) for words in ("Verdict local", "█ the length", "What to try next", "--details")
    ]
    assert places == sorted(places)
    assert len(shown.splitlines()) <= 50 and max(map(len, shown.splitlines())) <= 80


def test_the_detail_is_one_option_away_and_in_the_page(saved, probe, tmp_path):
    headings = ("Budget:", "Position:", "Memorization:", "Label prediction:", "Likelihood")
    short = probe("show", saved, "--html", tmp_path / "page.html").out
    page, long = (tmp_path / "page.html").read_text(), probe("show", saved, "--details").out
    assert all(heading in long and heading in page for heading in headings)
    assert not any(heading in short for heading in headings[1:])
    widths = map(float, re.findall(r'style="width: ([\d.]+)%', page))
    assert sum(widths) == pytest.approx(200, abs=0.5)  # the bars of the local share and of the budget


def test_bars_are_in_proportion_and_on_one_scale():
    bars = Bars(["opening", "length", "rest"], {"[b]": [3, 1, 4], "two": [2, 0, -1]})
    lines = terminal_charts.stacked(bars, 45, True, text).renderables
    assert [line.plain for line in lines[:2]] == ["[b] " + "#" * 15 + "+" * 5 + "." * 20, "two " + "#" * 10]
