"""A note on the method must not speak for runs that were measured otherwise."""

import pytest

import vaeprobe


@pytest.fixture(scope="module")
def checkpoints(trained, tmp_path_factory):
    """Each is evaluated on the data that it records: 400 and 150 rows for the second."""
    return ["ref:LSTM-max-LSTM", trained.save(tmp_path_factory.mktemp("run"))]


def test_the_rows_that_ssl_scored(checkpoints):
    report = vaeprobe.ssl(checkpoints, per_class="5", limit=160)
    counts = {run.checkpoint.name: run.metrics["ssl.z.f1_5"].n for run in report.runs}
    page = report.as_text("html")
    assert len(set(counts.values())) == 2
    assert all(f"{name}: Scored on {count} distinct texts" in page for name, count in counts.items())


def test_the_rows_that_content_learned_from(checkpoints):
    report = vaeprobe.content(checkpoints[1:] * 2, limit=40)
    assert "#1: Classifiers" not in report.as_text("html")
    report.runs[1].details["content"]["training_rows"] = 123
    page = report.as_text("html")
    assert "#1: Classifiers of one sample of z, trained on 400 rows" in page
    assert "#2: Classifiers of one sample of z, trained on 123 rows" in page
