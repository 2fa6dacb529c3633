import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from vaeprobe.utils import consent
from vaeprobe.utils.files import file_sha256

if "PYTEST_XDIST_WORKER" in os.environ:  # workers that each took every core would only wait for one another
    os.environ.setdefault("OMP_NUM_THREADS", "1")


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


@pytest.fixture(autouse=True, scope="session")
def trusted_pickles(tmp_path_factory):
    """The tests' own files open on any torch, and the user's memory of consent is left alone.

    In this process every file opens. In one that a test starts, those open that `torch.save` wrote here.
    """
    import torch

    save = torch.save

    def save_and_vouch(content, file, *arguments, **options):
        save(content, file, *arguments, **options)
        if isinstance(file, str | Path):
            consent.give(file_sha256(Path(file)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setattr("vaeprobe.engine.pickles.SAFE_TORCH", "0")
        patch.setattr(torch, "save", save_and_vouch)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """With VAEPROBE_SHARED set, everything was meant to be there: only a GPU test may skip."""
    report = yield
    if report.skipped and os.environ.get("VAEPROBE_SHARED") and not item.get_closest_marker("cuda"):
        report.outcome = "failed"
        report.longrepr = f"Skipped although VAEPROBE_SHARED is set: {report.longrepr}"
    return report


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def refused(self, *phrases):
        """A short message with these phrases and exit code 2."""
        assert self.code == 2, self.err
        assert "Traceback" not in self.err and len(self.err.splitlines()) <= 4
        for phrase in phrases:
            assert phrase in self.err


@pytest.fixture
def probe(capsys, monkeypatch):
    """Run the command line in this process, 80 columns wide."""
    from vaeprobe.cli import run

    monkeypatch.setenv("COLUMNS", "80")

    def call(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def trained():
    """A tiny max-pooling VAE in the lineage's layout, which has learned its corpus. `.save(folder)` lays it out."""
    from tests.support.lineage import Original

    return Original(pooling="max").fit()
