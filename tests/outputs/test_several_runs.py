"""A note on the method must not speak for runs that were measured otherwise."""

import pytest

import vaeprobe
from vaeprobe.reporting.formats import as_text


@pytest.fixture(scope="module")
def checkpoints(trained, tmp_path_factory):
    """Each is evaluated on the data that it records: 400 and 150 rows for the second."""
    return ["ref:LSTM-max-LSTM", trained.save(tmp_path_factory.mktemp("run"))]


def test_the_rows_that_ssl_scored(checkpoints):
    report = vaeprobe.ssl(checkpoints, per_class="5", limit=160)
    first, second = (run.checkpoint.name for run in report.runs)
    page = as_text(report, "html")
    assert f"{first}: Scored on 160 distinct" in page and f"{second}: Scored on 150 distinct" in page


def test_the_rows_that_content_learned_from(checkpoints):
    report = vaeprobe.content(checkpoints[1:] * 2, limit=40)
    assert "#1: Classifiers" not in as_text(report, "html")
    report.runs[1].details["content"]["training_rows"] = 123
    page = as_text(report, "html")
    assert "#1: Classifiers of one sample of z, trained on 400 rows" in page
    assert "#2: Classifiers of one sample of z, trained on 123 rows" in page
