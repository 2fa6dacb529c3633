"""Whole commands beside the last release's, which is taken from git history. Each runs in its own process."""

import compileall
import json
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch

from benchmarks.speed.models import save
from vaeprobe.adapters.reference import ReferenceAdapter

RELEASE = "bd7d0cc"
CHECKOUT = Path(__file__).parents[2]
COMMANDS = {
    "gate": "Default gate, no cache",
    "report": "`probe report`, first run",
    "cached": "`probe report`, from the cache",
    "transformer": "`probe report` on a transformer, 50 rows",
}
# A process inherits its parent's peak memory, so the command is started by a small one.
LAUNCH = """
import os, subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "from vaeprobe.cli import main; main()", *sys.argv[1:]], stdout=2)
_, status, usage = os.wait4(child.pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss, usage.ru_utime + usage.ru_stime)
"""


class Timed(NamedTuple):
    seconds: float
    megabytes: float
    run: dict[str, Any]


def rows(names: Sequence[str], model: ReferenceAdapter, data: str, transformer: Path | None) -> Iterator[str]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        archive = subprocess.run(
            ["git", "archive", RELEASE, "vaeprobe"], cwd=CHECKOUT, capture_output=True, check=True
        )
        with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
            files.extractall(folder / "release", filter="data")
        for code in (folder / "release", CHECKOUT):  # as an installation would
            compileall.compile_dir(code / "vaeprobe", quiet=1)
        save(model, saved := folder / "model" / "model.pt")
        arguments = {
            "gate": ["gate", saved, "--no-cache"],
            "report": ["report", saved],
            "cached": ["report", saved],
            "transformer": ["report", transformer and transformer.resolve(), "--limit", "50"],
        }
        where = ["--data", data if ":" in data else Path(data).resolve(), "--device", model.info.device]
        for name in (name for name in COMMANDS if name in names or (name == "report" and "cached" in names)):
            old, new = (
                _timed(code, folder, [*arguments[name], *where]) for code in (folder / "release", CHECKOUT)
            )
            yield (
                f"| {COMMANDS[name]} | {old.seconds:.1f} s | {new.seconds:.1f} s | {old.seconds / new.seconds:.1f}× "
                f"| | {new.megabytes:,.0f} MB ({old.megabytes:,.0f}) | {_agreement(old.run, new.run)} |"
            )


def _timed(code: Path, folder: Path, arguments: Sequence[object]) -> Timed:
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    environment = os.environ | {"PYTHONPATH": str(code), "VAEPROBE_CACHE": str(folder / f"cache-{code.name}")}
    command = [sys.executable, "-c", LAUNCH, *map(str, arguments), "--json", str(report)]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    elapsed, (status, peak, processor) = time.perf_counter() - started, map(float, done.stdout.split())
    # On one thread, processor time, which other programs disturb less.
    seconds = processor if torch.get_num_threads() == 1 and not torch.cuda.is_initialized() else elapsed
    if status > 1:  # 1 is a gate that failed
        raise SystemExit(done.stderr)
    return Timed(
        seconds,
        peak / (2**20 if sys.platform == "darwin" else 1024),
        json.loads(report.read_bytes())["runs"][0],
    )


def _agreement(old: dict[str, Any], new: dict[str, Any]) -> str:
    """The verdicts, and how many of the figures that both give have intervals that meet."""
    pairs = [(one, new["metrics"].get(name)) for name, one in old["metrics"].items()]
    pairs = [(one, other) for one, other in pairs if other and None not in (one["low"], other["low"])]
    meet = sum(
        one["low"] <= other["high"] + 1e-4 and other["low"] <= one["high"] + 1e-4 for one, other in pairs
    )
    return f"`{new['verdict']}` (`{old['verdict']}`)" + f"; {meet} of {len(pairs)} intervals meet" * bool(
        pairs
    )
