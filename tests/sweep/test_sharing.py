"""Jobs that share a pretend GPU. Their processes are stand-ins, which end as each test says."""

import io
import math
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from tests.devices.pretend import GIB, pretend
from tests.sweep.toy import write_grid
from vaeprobe.sweep import executing, job
from vaeprobe.sweep.cells import Cell, Work
from vaeprobe.sweep.grid import read_grid
from vaeprobe.utils.process import JOBS_VARIABLE


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Gives the jobs that each job shared its GPU with, and the failures."""
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(16), raising=False)
    monkeypatch.setattr(executing.Local, "poll_seconds", 0)
    grid, started, done = read_grid(write_grid(tmp_path)), [], set()
    monkeypatch.setattr(Work, "is_finished", lambda work: work.cell.name in done)

    def execute(cells, memory, fits=math.inf, jobs=None):
        class Process:
            def __init__(self, command, env, stdout, **streams):
                self.stdin, self.sharers, self.log = io.BytesIO(), int(env[JOBS_VARIABLE]), stdout.name
                started.append(self.sharers)

            def poll(self):
                if self.sharers > fits:
                    return job.LACKED_MEMORY
                done.update(cell.name for cell in cells if str(self.log).endswith(f"{cell.name}.log"))
                return 0

        monkeypatch.setattr(executing, "Process", Process)
        with pretend(memory=memory * GIB):
            works = [grid.work_for(cell) for cell in cells]
            ended = list(executing.execute(works, grid, jobs=jobs, slurm=False, watch=lambda note: None))
        assert len(ended) == len(cells)
        return SimpleNamespace(sharers=started, failures=[why for _, why in ended if why])

    return execute


PRESETS = [Cell(f"run{name}", None, "AE") for name in range(20)]


@pytest.mark.parametrize(
    ("memory", "jobs", "sharers"), [(6, None, 1), (80, None, 10), (900, None, 16), (80, 2, 2)]
)
def test_small_jobs_share_a_card_by_its_memory_and_the_cores(run, memory, jobs, sharers):
    assert run(PRESETS, memory, jobs=jobs).sharers == [sharers] * 20


def test_a_model_of_unknown_size_has_a_card_to_itself(run, tmp_path):
    assert run([*PRESETS, Cell("folder", None, checkpoint=str(tmp_path))], 80).sharers == [1] * 21


def test_jobs_that_lack_memory_go_on_with_less_company(run):
    outcome = run(PRESETS[:5], 80, fits=1)
    assert (outcome.sharers, outcome.failures) == ([5] * 5 + [2] * 2 + [1] * 5, [])


def test_a_job_that_lacks_memory_alone_has_failed(run):
    outcome = run(PRESETS[:2], 16, fits=0)
    assert outcome.sharers == [2, 2, 1, 1] and len(outcome.failures) == 2


@pytest.mark.parametrize(
    "place", ["training.vae.VaeTask.losses", "adapters.families.common.reference.ReferenceAdapter.step"]
)
def test_a_job_tells_lack_of_memory_from_other_failures_and_saves_no_result(tmp_path, monkeypatch, place):
    def fail(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(f"vaeprobe.{place}", fail)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    monkeypatch.setattr("os.environ", dict(job.os.environ))
    work = read_grid(write_grid(tmp_path)).work()[0]
    assert job.perform(work, torch.get_num_threads()).code == job.LACKED_MEMORY
    assert not work.result_path.exists()


def test_placing_jobs_without_a_gpu_does_not_load_torch():
    code = "import sys, vaeprobe.sweep.executing as x; x.Local(None, 1, 'cpu', []); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
