"""Machines that refuse or fail half-way: full disks, permissions, too little memory."""

import ctypes
import os
import resource
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

import vaeprobe
from tests.support.reports import FIRST, report_of, share
from vaeprobe.utils import process

QUICK = ("likelihood", "ref:LSTM-LM", "--limit", 20)


def apart(prepare, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "vaeprobe", *map(str, arguments)],
        preexec_fn=prepare,
        env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )


def obey_permissions():
    """Root passes over them, unless it gives that up."""
    drop_capability, overrides = 24, (1, 2)  # PR_CAPBSET_DROP; CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH
    for capability in overrides if os.geteuid() == 0 else ():
        assert ctypes.CDLL(None).prctl(drop_capability, capability, 0, 0, 0) == 0


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path):
    out = tmp_path / "report.json"
    out.write_text("earlier")
    ended = apart(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)), *QUICK, "--json", out)
    assert ended.returncode == 2 and "Cannot write" in ended.stderr and "Traceback" not in ended.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("locked", "mode", "phrase"),
    [
        ("out", 0o555, "not a writable folder"),
        ("out", 0, "Permission denied"),
        ("out/r.json", 0o444, "read-only"),
    ],
)
def test_a_protected_output_is_refused_before_the_model_is_looked_at(tmp_path, locked, mode, phrase):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/r.json").write_text("earlier")
    (tmp_path / locked).chmod(mode)
    ended = apart(obey_permissions, "report", tmp_path / "absent.pt", "--json", tmp_path / "out/r.json")
    (tmp_path / locked).chmod(0o700)
    assert ended.returncode == 2 and phrase in " ".join(ended.stderr.split())
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


def test_a_run_folder_that_may_not_be_read_is_not_called_empty(tmp_path):
    tmp_path.chmod(0)
    ended = apart(obey_permissions, "report", tmp_path)
    tmp_path.chmod(0o700)
    assert ended.returncode == 2 and "Permission denied" in ended.stderr


def test_a_read_only_cache_only_costs_time(tmp_path, monkeypatch):
    monkeypatch.setenv("VAEPROBE_CACHE", str(tmp_path))
    tmp_path.chmod(0o555)
    ended = apart(obey_permissions, *QUICK)
    tmp_path.chmod(0o700)
    assert ended.returncode == 0 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["loop", "n" * 300, "~no one/x"], ids=["loop", "too long", "no such user"])
@pytest.mark.parametrize("option", ["--json", "--data", "--config", "--figures", "--baseline"])
def test_a_path_that_the_system_refuses(probe, tmp_path, monkeypatch, name, option):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "~no one").touch()
    (tmp_path / "loop").symlink_to("loop")
    outcome = probe("position", "ref:LSTM-max-LSTM", option, name)
    assert outcome.code == 2 and name[:20] in outcome.err


@pytest.mark.parametrize(
    ("most", "options", "code"),
    [(0.2, ["--json", "-"], 1), (0.4, [], 0), (0.2, ["--json", "/dev/stdout"], 1), (40, [], 2)],
)
def test_a_closed_pipe_changes_neither_the_exit_code_nor_the_files(tmp_path, most, options, code):
    report_of(share(300)).save(tmp_path / "report.json")
    (tmp_path / "probe.toml").write_text(f'[gate]\n"{FIRST}" = {{ max = {most} }}')
    command = [sys.executable, "-m", "vaeprobe", "gate", "report.json", *options, "--junit", "j.xml"]
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(vaeprobe.__file__).parents[1])},
        stdout=writer,
        stderr=writer if code == 2 else subprocess.PIPE,
    )
    os.close(writer)
    assert ended.returncode == code and not ended.stderr
    assert (tmp_path / "j.xml").exists() == (code != 2)


def test_standard_output_may_be_closed_from_the_start(tmp_path):
    report_of(share(300)).save(tmp_path / "report.json")
    ended = apart(lambda: os.close(1), "gate", tmp_path / "report.json", "--json", "-")
    assert (ended.returncode, ended.stderr) == (1, "")


def test_a_private_report_stays_private(probe, tmp_path):
    out = tmp_path / "report.json"
    out.touch(0o600)
    assert probe(*QUICK, "--json", out).code == 0
    assert out.stat().st_mode & 0o777 == 0o600 and vaeprobe.read_report(out).runs


def test_training_never_writes_its_held_out_rows_over_its_input(probe, tmp_path):
    rows = tmp_path / "model.data/train.jsonl"
    rows.parent.mkdir()
    rows.write_text(earlier := "".join(f'{{"text": "row number {n}"}}\n' for n in range(50)))
    outcome = probe("train", "LSTM-LM", "--size", "tiny", "--data", rows, "--out", tmp_path / "model.pt")
    assert outcome.code == 2 and "is also an input" in " ".join(outcome.err.split())
    assert rows.read_text() == earlier


@pytest.mark.parametrize("too_much", [lambda: bytes(2**62), lambda: torch.empty(2**60)])
def test_running_out_of_memory_is_no_internal_error(probe, monkeypatch, too_much):
    monkeypatch.setattr("vaeprobe.probe.likelihood.measure.measure", lambda study: too_much())
    probe(*QUICK).refused("The memory ran out", "--limit")


def test_shell_completion_lists_commands(tmp_path):
    environment = {"_PROBE_COMPLETE": "complete_bash", "COMP_WORDS": "probe me", "COMP_CWORD": "1"}
    command = [sys.executable, "-m", "vaeprobe"]
    assert subprocess.check_output(command, env=os.environ | environment, text=True).split() == [
        "memorization"
    ]


def test_a_width_that_no_machine_holds(probe, tmp_path):
    arguments = ("--data", "generated:reviews", "--out", tmp_path / "m.pt", "--hidden-size", 10**20)
    probe("train", "AE", *arguments).refused("--hidden-size", "at most")


def test_a_network_too_large_for_the_memory_is_not_called_damaged(probe, monkeypatch):
    monkeypatch.setattr(torch.nn.LSTM, "reset_parameters", lambda self: torch.zeros(2**60))
    probe(*QUICK).refused("The memory ran out")


@pytest.mark.parametrize(("accepted", "options"), [(True, [-3, -1]), (False, [-3])])
def test_freed_memory_is_kept_only_where_the_allocator_takes_both_settings(monkeypatch, accepted, options):
    allocator = mock.Mock(**{"mallopt.return_value": accepted})
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", ""))
    for name in ("ctypes", "gc", "atexit"):
        monkeypatch.setattr(process, name, mock.Mock(**{"CDLL.return_value": allocator}))
    process.prepare_process()
    assert [call.args[0] for call in allocator.mallopt.call_args_list] == options
