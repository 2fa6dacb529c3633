import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of reference checkpoints and corpora."""
    folder = os.environ.get("VAEPROBE_SHARED")
    if not folder:
        pytest.skip("set VAEPROBE_SHARED to the folder that holds checkpoints/ and data/")
    if not (Path(folder) / "checkpoints").is_dir():
        pytest.fail(f"VAEPROBE_SHARED={folder} holds no checkpoints/")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("VAEPROBE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """With VAEPROBE_SHARED set, everything was meant to be there: only a GPU test may skip."""
    report = yield
    if report.skipped and os.environ.get("VAEPROBE_SHARED") and not item.get_closest_marker("cuda"):
        report.outcome = "failed"
        report.longrepr = f"Skipped although VAEPROBE_SHARED is set: {report.longrepr}"
    return report
