from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import vaeprobe
from tests.sweep.toy import write_grid
from vaeprobe import Report
from vaeprobe.reporting.blocks import Chart, Table
from vaeprobe.results import Metric, Run
from vaeprobe.sweep.grid import read_grid


def grid_of(folder, text):
    (folder / "grid.toml").write_text(text)
    return folder / "grid.toml"


def filled(path, numbers):
    """The blocks of a grid whose jobs each gave `numbers(cell)`."""
    for work in read_grid(path).work():
        run = numbers(work.cell)
        run.details["position"] = {"length": 2, "rows": 9}
        work.save_numbers(Report([], [run]), list(work.wanted))
    return vaeprobe.run_sweep(path).blocks()


def test_a_dry_run_lists_each_distinct_run_once_and_writes_nothing(probe, tmp_path):
    text = 'data = "x"\npreset = ["lstm-lm", "BoW-max-LSTM"]\n[table.a]\nrate = [2, 8]\n[table.b]\nseed = 0'
    said = probe("sweep", grid_of(tmp_path, text), "--dry-run").err
    names = [line.removeprefix("Would run: x/") for line in said.splitlines()[1:]]
    assert names == ["LSTM-LM-seed0", "BoW-max-LSTM-rate2-seed0", "BoW-max-LSTM-seed0"]
    assert [path.name for path in tmp_path.iterdir()] == ["grid.toml"]


def test_seeds_are_averaged_beside_the_published_figure(tmp_path):
    text = 'data = "x"\npreset = "AE"\nseed = [1, 2, 6]\ncolumns = {F = "agreement.f1"}\npercent = ["F"]\n'
    path = grid_of(tmp_path, text + "published = {AE = [81.7]}")
    blocks = filled(path, lambda cell: Run({"agreement.f1": Metric(cell.options["seed"] / 10)}))
    assert next(b for b in blocks if isinstance(b, Table)).rows == [["AE", "30.0 sd 26.5 (81.7)", "3"]]


def test_seeds_that_were_not_trained_alike_are_not_averaged(tmp_path):
    def numbers(cell):
        run = Run({"agreement.f1": Metric(0.5)})
        return replace(run, checkpoint=replace(run.checkpoint, variant=f"settings={cell.options['seed']}"))

    text = 'data = "x"\npreset = "AE"\nseed = [1, 2]\ncolumns = {F = "agreement.f1"}'
    blocks = filled(grid_of(tmp_path, text), numbers)
    assert next(b for b in blocks if isinstance(b, Table)).rows == [["AE", "-", "2"]]
    assert "not trained alike" in str(blocks)


def test_a_row_chooses_its_rate_by_validation_and_not_by_test_scores(tmp_path):
    def numbers(cell):
        test, validation = (0.6, 0.9) if cell.options.get("rate") == 2 else (0.8, 0.5)
        series = {"ssl.z.f1_5": [test] * 5, "ssl.z.validation_5": [validation] * 5}
        return Run({"ssl.z.f1_5": Metric(test)}, series)

    text = (
        'data = "x"\npreset = "BoW-max-LSTM"\nrate = [2, 8]\nrows = ["preset"]\ncolumns = {F = "ssl.z.f1_5"}'
    )
    table = next(b for b in filled(grid_of(tmp_path, text), numbers) if isinstance(b, Table))
    assert table.rows == [["BoW-max-LSTM", "0.60"]]


def test_curves_are_relative_to_the_language_model(tmp_path):
    def numbers(cell):
        return Run(series={"position.loss": [4, 2, 0.01] if cell.preset == "LSTM-LM" else [1, 3, 0]})

    path = grid_of(tmp_path, 'data = "x"\npreset = ["LSTM-LM", "AE"]\ncurves_against = "LSTM-LM"')
    _, improvement = (block for block in filled(path, numbers) if isinstance(block, Chart))
    assert [(curve.label, curve.values) for curve in improvement.curves] == [("AE", [0.75, 0, None])]


def test_a_curve_is_named_by_the_axes_that_vary_on_its_corpus(tmp_path):
    text = 'data = ["x", "y"]\npreset = ["LSTM-LM", "BoW-max-LSTM"]\nrate = {x = [2, 8], y = 8}\n'
    path = grid_of(tmp_path, text + 'rows = ["data", "preset", "rate"]\ncurves_against = "LSTM-LM"')
    blocks = filled(path, lambda cell: Run(series={"position.loss": [4, 2, 1]}))
    x, _, y, _ = ([curve.label for curve in block.curves] for block in blocks if isinstance(block, Chart))
    assert x == ["LSTM-LM", "BoW-max-LSTM rate=2", "BoW-max-LSTM rate=8"]
    assert y == ["LSTM-LM", "BoW-max-LSTM"]


def test_the_only_curve_of_a_corpus_is_named_by_its_preset(tmp_path):
    text = 'data = "x"\npreset = "LSTM-LM"\nrows = ["data", "preset"]\ncurves_against = "LSTM-LM"'
    blocks = filled(grid_of(tmp_path, text), lambda cell: Run(series={"position.loss": [4, 2, 1]}))
    loss, _ = (block for block in blocks if isinstance(block, Chart))
    assert [curve.label for curve in loss.curves] == ["LSTM-LM"]


def test_a_pattern_that_ends_in_a_slash_matches_only_folders(tmp_path, trained):
    folder = trained.save(tmp_path).parent
    (tmp_path / "runs/notes.txt").write_text("not a checkpoint")
    grid = read_grid(grid_of(tmp_path, 'checkpoints = "runs/*/"'))
    assert [work.cell.checkpoint for work in grid.work()] == [str(folder)]


def test_existing_checkpoints_are_probed_again_only_when_they_change(tmp_path, trained):
    saved = trained.save(tmp_path)
    path = grid_of(tmp_path, 'checkpoints = "runs/*/model.pt"\n[probe]\nlimit = 60\nsamples = 16')
    (work,) = read_grid(path).work()
    work.run()
    direct = vaeprobe.report(saved, limit=60, samples=16, per_class="5").runs[0]
    assert (
        work.is_finished()
        and work.result().metrics["verdict.swap_cost"] == direct.metrics["verdict.swap_cost"]
    )
    assert work.result().verdict is not None
    saved.write_bytes(saved.read_bytes() + b"\0")
    assert not work.is_finished()


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("sed = 1", "Did you mean 'seed'"),
        ("seed = []", "empty list"),
        ("seed = -1", "at least 0"),
        ("seed = {other = 1}", "no value for corpus"),
        ('rows = ["preset"]', "varies `rate`"),
        ('checkpoints = "*.pt"', "both `checkpoints`"),
        ('extends = "grid.toml"', "extends itself"),
        ("published = {1 = [1]}", "Give 2 numbers"),
        ('data_folder = "nowhere"', "--data"),
    ],
)
def test_a_bad_grid_is_refused_before_any_job(probe, tmp_path, line, phrase):
    path = write_grid(tmp_path)
    path.write_text(line + path.read_text())
    probe("sweep", path).refused(phrase)
    assert not (tmp_path / "grid").exists()


KEYS = "data preset seed rate set size rows columns percent published title table probe slurm out checkpoints"
VALUES = [
    "1",
    "-1",
    "1.5",
    "nan",
    "true",
    '""',
    '"AE"',
    "[]",
    "[[1]]",
    '["x"]',
    "{}",
    "{x = 1}",
    "{x = {y = [1]}}",
]


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from(KEYS.split()), st.sampled_from(VALUES), max_size=2))
def test_any_grid_gives_tables_or_a_message(tmp_path, changes):
    values = {"data": '"x"', "preset": '"AE"'} | changes
    path = grid_of(tmp_path, "\n".join(f"{key} = {value}" for key, value in values.items()))
    try:
        assert vaeprobe.run_sweep(path, dry_run=True).blocks()
    except vaeprobe.InputError as error:
        assert error.fix


@pytest.mark.parametrize("name", ["bosc-vincent-paper", "bosc-vincent-small", "fu-paper", "fu-small"])
def test_the_projects_grids_name_their_published_rows_as_their_tables_do(pytestconfig, name):
    for table in read_grid(pytestconfig.rootpath / f"grids/{name}.toml").tables:
        rows = {" ".join(str(point[axis]).lower() for axis in table.rows) for point, _ in table.points}
        assert not table.published or rows & {row.lower() for row in table.published}


def test_a_tilde_in_a_grid_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    grid = read_grid(grid_of(tmp_path, 'data = ["~/a", "~no one/b"]\npreset = "AE"\nout = "~/runs"'))
    assert grid.out == tmp_path / "home/runs"
    assert [work.cell.data for work in grid.work()] == [str(tmp_path / "home/a"), str(tmp_path / "~no one/b")]


@pytest.mark.parametrize("name", ["bosc-vincent-small", "fu-small"])
def test_the_committed_tables_are_those_of_the_committed_results(pytestconfig, tmp_path, name):
    root = pytestconfig.rootpath
    sweep = vaeprobe.run_sweep(root / f"grids/{name}.toml", data=tmp_path, dry_run=True)
    sweep.save(tmp_path / "tables.md")
    assert not sweep.waiting
    assert (tmp_path / "tables.md").read_bytes() == (root / f"results/{name}/tables.md").read_bytes()


def test_each_corpus_can_have_its_own_schedule_within_one_table(tmp_path):
    text = 'data = ["x", "y"]\npreset = "AE"\nrows = ["data"]\nepochs = {x = "default", y = 9}'
    names = [work.cell.name for work in read_grid(grid_of(tmp_path, text)).work()]
    assert names == ["x/AE-seed0", "y/AE-epochs9-seed0"]
