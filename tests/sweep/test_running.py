import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import vaeprobe
from tests.sweep.toy import wait_for, write_grid
from vaeprobe.sweep.grid import read_grid

pytestmark = pytest.mark.slow

EPOCHS = 12


def start(grid, *options, **how):
    command = [
        sys.executable,
        "-m",
        "vaeprobe",
        "sweep",
        grid,
        "--markdown",
        grid.with_suffix(".md"),
        *options,
    ]
    return subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True, **how)


def weights_and_tables(grid):
    runs = [vaeprobe.read_report(path).runs[0] for path in sorted(grid.parent.glob("grid/results/*/*.json"))]
    return [run.metrics for run in runs], grid.with_suffix(".md").read_text()


def worker_of(sweep):
    return int(Path(f"/proc/{sweep.pid}/task/{sweep.pid}/children").read_text().split()[0])


def in_training(grid, rate):
    return list(grid.parent.glob(f"grid/corpus/*rate{rate}*.metrics.jsonl"))


@pytest.fixture(scope="module")
def left_alone(tmp_path_factory):
    grid = write_grid(tmp_path_factory.mktemp("alone"), EPOCHS)
    vaeprobe.run_sweep(grid, jobs=2).save(grid.with_suffix(".md"))
    return grid


def test_rates_share_one_first_phase_and_finished_work_is_skipped(left_alone, probe):
    assert len(list(left_alone.parent.glob("grid/corpus/pretraining/*.pt"))) == 1
    written = {path: path.stat().st_mtime_ns for path in left_alone.parent.glob("grid/*/*/*")}
    outcome = probe("sweep", left_alone)
    assert outcome.code == 0 and "2 of 2 jobs are finished" in outcome.err
    assert all(path.stat().st_mtime_ns == time for path, time in written.items())


def test_a_result_holds_the_probes_numbers_and_no_text_or_path(left_alone):
    result = min(left_alone.parent.glob("grid/results/corpus/*.json"))
    direct = vaeprobe.likelihood(left_alone.parent / "grid/corpus" / f"{result.stem}.pt", limit=8, samples=8)
    assert vaeprobe.read_report(result).flat() == pytest.approx(direct.flat(), rel=1e-4)
    assert str(left_alone.parent) not in result.read_text()


def test_results_count_without_checkpoints_or_data_but_not_for_other_data(left_alone, tmp_path):
    def waiting(**places):
        results = left_alone.parent / "grid/results"
        return len(
            vaeprobe.run_sweep(left_alone, out=tmp_path, results=results, dry_run=True, **places).waiting
        )

    assert waiting() == waiting(data=tmp_path) == 0
    write_grid(tmp_path)
    assert waiting(data=tmp_path) == 0
    train = min((tmp_path / "corpus").glob("train*"))
    train.write_text("\n".join(train.read_text().splitlines()[:-1]))
    assert waiting(data=tmp_path) == 2


def test_a_sweep_that_is_killed_half_way_ends_with_the_same_tables(left_alone, tmp_path):
    grid = write_grid(tmp_path, EPOCHS)
    first = start(grid, "--jobs", "1")
    wait_for(lambda: in_training(grid, 4))
    os.killpg(first.pid, signal.SIGKILL)
    first.communicate()
    second = start(grid)
    assert "1 of 2 jobs are finished" in second.communicate()[1] and second.returncode == 0
    assert weights_and_tables(grid) == weights_and_tables(left_alone)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_killed_job_starts_again_and_a_failed_one_loses_no_other(tmp_path):
    grid = write_grid(tmp_path, EPOCHS)
    grid.write_text(grid.read_text().replace("rate = [1, 4]", "rate = 1\nlearning_rate = [0.01, 1e29]"))
    sweep = start(grid, "--jobs", "1")
    wait_for(lambda: in_training(grid, 1))
    os.kill(worker_of(sweep), signal.SIGKILL)
    said = " ".join(sweep.communicate()[1].split())
    assert sweep.returncode == 2 and "1 of the jobs failed" in said
    assert "starts again" in said and "stopped being finite" in said
    assert len(list(tmp_path.glob("grid/results/*/*.json"))) == 1


def on_slurm(grid):
    """A sweep, and its first job once that trains."""
    if not os.environ.get("IN_SLURM_NAMESPACE"):
        pytest.skip("run this through scripts/slurm.sh")
    sweep = start(grid, "--slurm", "--jobs", "1")
    wait_for(lambda: in_training(grid, 1))
    return sweep, subprocess.check_output(["squeue", "-h", "-t", "R", "-o", "%i"], text=True).strip()


@pytest.mark.slurm
def test_a_slurm_array_survives_a_killed_job_and_gives_the_same_tables(left_alone, tmp_path):
    sweep, running = on_slurm(grid := write_grid(tmp_path, EPOCHS))
    subprocess.run(["scancel", "--signal=TERM", running], check=True)  # only the signal, to the job's step
    said = sweep.communicate(timeout=300)[1]
    assert sweep.returncode == 0 and "starts again" in " ".join(said.split()), said
    assert weights_and_tables(grid) == weights_and_tables(left_alone)


@pytest.mark.slurm
def test_cancelled_jobs_stay_cancelled(tmp_path):
    sweep, running = on_slurm(write_grid(tmp_path, epochs=10**6))
    subprocess.run(["scancel", running.partition("_")[0]], check=True)  # the waiting one too
    said = " ".join(sweep.communicate(timeout=300)[1].split())
    assert "2 of the jobs failed" in said and "cancelled" in said and "starts again" not in said


@pytest.mark.parametrize("time", ['"04:00:00"', "04:00:00", "1.5", "0", "true"])
def test_a_time_limit_must_be_whole_minutes(tmp_path, probe, time):
    grid = write_grid(tmp_path)
    grid.write_text(f"{grid.read_text()}[slurm]\ntime = {time}")
    probe("sweep", grid, "--slurm").refused("whole minutes")


def test_local_jobs_need_no_signal_that_windows_lacks(tmp_path):
    hook = tmp_path / "site/sitecustomize.py"
    hook.parent.mkdir()
    hook.write_text("import signal; del signal.SIGCONT, signal.SIGUSR1, signal.SIGUSR2")
    (tmp_path / "torch.py").write_text("raise SystemExit('the current folder was searched')")
    (tmp_path / "grid.toml").write_text(
        'checkpoints = "ref:AE"\ncolumns = {D = "samples.distinct"}\n[probe]\nlimit = 4'
    )
    paths = os.pathsep.join([str(hook.parent), str(Path(vaeprobe.__file__).parents[1])])
    command = [sys.executable, "-P", "-m", "vaeprobe", "sweep", "grid.toml"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, check=True)
    assert len(list(tmp_path.glob("grid/results/**/*.json"))) == 1


def test_the_callers_logging_goes_on(tmp_path):
    script = "import logging; logging.basicConfig(filename='log', filemode='w'); import vaeprobe.sweep.slurm"
    subprocess.run([sys.executable, "-c", f"{script}; logging.error('after')"], cwd=tmp_path, check=True)
    assert "after" in (tmp_path / "log").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_sigterm_to_a_sweep_in_the_background_stops_its_jobs(tmp_path):
    grid = write_grid(tmp_path, epochs=10**6)
    sweep = start(grid, "--jobs", "1", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
    try:
        wait_for(lambda: in_training(grid, 1))
        status = Path(f"/proc/{worker_of(sweep)}/cmdline")  # empty for a process that has ended
        sweep.terminate()
        assert sweep.wait() == 128 + signal.SIGTERM
        wait_for(lambda: not status.exists() or not status.read_bytes(), seconds=30)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(sweep.pid, signal.SIGKILL)
        sweep.communicate()


def test_a_column_of_mu_does_not_move_the_verdict_to_mu(tmp_path):
    grid = tmp_path / "grid.toml"
    columns = 'columns = {V = "verdict", F = "ssl.mu.f1_7"}'
    grid.write_text(f'checkpoints = "ref:LSTM-max-LSTM"\n{columns}\n[probe]\nlimit = 60\nsamples = 16')
    (work,) = read_grid(grid).work()
    work.run()
    direct = vaeprobe.verdict("ref:LSTM-max-LSTM", limit=60).flat()
    assert work.result().value("verdict.swap_cost") == pytest.approx(direct["verdict.swap_cost"], rel=1e-4)
    assert work.result().value("ssl.mu.f1_7") > 0
