import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from jsonschema import Draft202012Validator

import vaeprobe
from tests.support.reports import FIRST, report_of, share
from vaeprobe.results.storage import to_json

FORMAT_1 = Path(__file__).with_name("format_1.json")  # written by the first release: never regenerate it
SCHEMA = json.loads((Path(vaeprobe.__file__).parent / "results/report.schema.json").read_text())


def test_every_kind_of_report_fits_the_schema_and_is_read_back_whole(whole_report, tmp_path):
    Draft202012Validator.check_schema(SCHEMA)
    seeds = [report_of(share(hits, 50), f"s{hits}", seed=hits) for hits in (3, 9)]
    for report in (whole_report, vaeprobe.run_gate(whole_report), vaeprobe.compare(seeds)):
        text = to_json(report)
        Draft202012Validator(SCHEMA).validate(json.loads(text))
        report.save(tmp_path / "r.json")
        again = vaeprobe.read_report(tmp_path / "r.json")
        assert type(again) is type(report) and json.loads(to_json(again)) == json.loads(text)


def test_a_report_holds_what_is_needed_to_repeat_it(whole_report):
    (run,) = whole_report.runs
    hashes = [run.checkpoint.sha256, run.checkpoint.vocabulary_sha256, *run.data.sha256.values()]
    assert {len(value) for value in hashes} == {64} and {"vaeprobe", "torch"} <= whole_report.versions.keys()
    again = vaeprobe.memorization(run.checkpoint.path, **whole_report.settings)
    assert again.runs[0].metrics[FIRST] == run.metrics[FIRST]


def test_format_1_opens_whole_and_is_drawn_without_torch():
    saved = json.loads(FORMAT_1.read_text())
    assert json.loads(to_json(vaeprobe.read_report(FORMAT_1)))["runs"] == saved["runs"]
    script = "import sys; from vaeprobe.cli import run; code = run(['show', sys.argv[1]])"
    script += "; print(code, {'torch', 'sklearn'} & set(sys.modules))"
    shown = subprocess.run([sys.executable, "-c", script, FORMAT_1], capture_output=True, text=True).stdout
    assert saved["runs"][0]["verdict"] in shown and shown.endswith("0 set()\n")


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "Upgrade"),
        (lambda text: text[: len(text) // 2], "not complete JSON"),
        (lambda text: text.replace('"value": ', '"value": NaN, "was": ', 1), "not a finite number"),
        (lambda text: text.replace('"format_version": 1', '"format_version": "1"'), "damaged"),
        (lambda text: text.replace('"verdict": "', '"verdict": "very '), "damaged"),
        (lambda text: text.replace('"metrics"', '"numbers"'), "damaged"),
        (lambda text: text.replace('"value": ', '"value": [], "was": '), "damaged"),
        (lambda text: '{"format_version": 1, "runs": []}', "damaged"),
        (lambda text: "[]", "not a report"),
    ],
)
def test_a_newer_or_damaged_report_is_refused(probe, tmp_path, change, phrase):
    (tmp_path / "r.json").write_text(change(FORMAT_1.read_text()))
    probe("show", tmp_path / "r.json").refused(phrase)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_that_a_shell_saved_in_its_own_encoding(tmp_path, encoding):
    (tmp_path / "r.json").write_text(FORMAT_1.read_text(), encoding=encoding, newline="\r\n")
    assert vaeprobe.read_report(tmp_path / "r.json") == vaeprobe.read_report(FORMAT_1)


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True), st.sampled_from([None, "", "x", -1, 1e30, True, [], {}, [None]]))
def test_any_changed_field_gives_a_report_or_a_message(probe, tmp_path, random, value):
    document = node = json.loads(FORMAT_1.read_text())
    if random.random() < 0.8:
        node = document["runs"][0]
    while True:
        key = random.choice(list(node)) if isinstance(node, dict) else random.randrange(len(node))
        if not (isinstance(node[key], dict | list) and node[key] and random.random() < 0.8):
            break
        node = node[key]
    node[key] = value
    (tmp_path / "r.json").write_text(json.dumps(document))
    for command in ("show", "gate"):
        outcome = probe(command, tmp_path / "r.json")
        assert outcome.code in (0, 1, 2), outcome.err
