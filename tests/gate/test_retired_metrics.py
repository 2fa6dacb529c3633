"""Stored results keep their retired metrics. Only measuring one anew is an error."""

import json

import pytest

import vaeprobe
from vaeprobe.api.catalogue import installed
from vaeprobe.results import Metric

RETIRED = [f"{probe.name}.{name}" for probe in installed() for name in probe.retired]
MODEL = "ref:LSTM-max-LSTM-PreAE"


@pytest.mark.parametrize("name", RETIRED)
def test_measuring_one_anew_names_a_successor_that_exists(name):
    with pytest.raises(vaeprobe.InputError, match="no longer measured") as refusal:
        vaeprobe.run_gate(MODEL, {name: {"max": 0.3}})
    assert installed().successor(name) in refusal.value.fix
    assert installed().successor(name) in installed().metrics


def test_a_saved_report_that_holds_one_is_shown_and_gated():
    report = vaeprobe.position(MODEL, limit=60, samples=16)
    report.runs[0].metrics["position.edge_excess"] = Metric(0.52, 0.5, 0.54, 60)
    assert "Edge excess" in report.as_text("markdown")
    assert vaeprobe.run_gate(report, {"position.edge_excess": {"max": 0.6}})
    assert not vaeprobe.run_gate(report, {"position.edge_excess": {"max": 0.4}})


@pytest.mark.slow
def test_a_finished_sweep_stays_finished_and_a_new_job_is_refused(tmp_path, probe):
    grid = tmp_path / "grid.toml"
    grid.write_text(f'checkpoints = "{MODEL}"\n[probe]\nlimit = 60\n')
    assert "Local share" in probe("sweep", grid).out
    (stored,) = (tmp_path / "grid/results").rglob("*.json")
    document = json.loads(stored.read_text())
    (run,) = document["runs"]
    run["metrics"] = {name: each for name, each in run["metrics"].items() if not name.startswith("verdict.")}
    run["metrics"]["position.edge_excess"] = {"value": 0.4321, "low": 0.4, "high": 0.5, "n": 60}
    run["details"]["sweep"]["wanted"].append("position.edge_excess")
    stored.write_text(json.dumps(document))

    named = 'columns = { Edge = "position.edge_excess" }\n' + grid.read_text()
    for text in (grid.read_text(), named):
        grid.write_text(text)
        again = probe("sweep", grid)
        assert again.code == 0 and "0.43" in again.out and json.loads(stored.read_text()) == document
    stored.unlink()
    refused = probe("sweep", grid)
    assert refused.code == 2 and "verdict.local_share" in refused.err
