"""A result stops counting when a file behind it changes."""

import shutil

import pytest

from tests.support.lineage import save_language_model
from vaeprobe.sweep.grid import read_grid


def finished_work(folder, data="", probe=""):
    (folder / "grid.toml").write_text(
        f'checkpoints = "runs/one/model.pt"\n{data}\ncolumns = {{ Loss = "position.total_loss" }}\n'
        f"[probe]\nsamples = 8\n{probe}"
    )
    (work,) = read_grid(folder / "grid.toml").work()
    work.run()
    assert work.is_finished()
    return work


@pytest.mark.parametrize("name", ["words.txt", "runs/one/log.txt", "corpus/test.tsv", "runs/lm/lm-words.txt"])
def test_a_file_that_only_loading_finds(trained, tmp_path, name):
    trained.save(tmp_path)
    save_language_model(tmp_path, trained.words)
    work = finished_work(tmp_path, probe='baseline = "runs/lm/model.pt"')
    with (tmp_path / name).open("a") as file:
        file.write("\n")
    assert not work.is_finished()
    (tmp_path / name).unlink()
    assert work.is_finished()


def test_a_later_shard_counts_also_without_the_output_folder(trained, tmp_path):
    trained.save(tmp_path)
    (tmp_path / "shards").mkdir()
    for part in range(2):
        (tmp_path / f"shards/test-{part}-of-2.txt").write_text("w1 w2 w3 w4\nw4 w5 w6 w7\n")
    work = finished_work(tmp_path, data='data = "shards"\nresults = "kept"')
    shutil.rmtree(work.out)
    assert work.is_finished()
    (tmp_path / "shards/test-1-of-2.txt").write_text("w7 w8 w9 w1\n")
    assert not work.is_finished()
    work.run()
    assert work.finished_result().data.rows == 3


def test_a_copied_project_watches_its_own_files(trained, tmp_path):
    trained.save(tmp_path / "one")
    original = finished_work(tmp_path / "one")
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    (copy,) = read_grid(tmp_path / "two/grid.toml").work()
    assert copy.is_finished()
    (tmp_path / "two/corpus/test.tsv").write_text("low\tw1 w2 w3 w4\n")
    assert original.is_finished() and not copy.is_finished()


@pytest.mark.parametrize("content", [b"[", b"[1]", b"3", b"\xff", b'["\\u0000"]'])
def test_a_damaged_listing_costs_only_the_job(trained, tmp_path, content):
    trained.save(tmp_path)
    work = finished_work(tmp_path)
    work.listing_path.write_bytes(content)
    assert not work.is_finished()
    work.run()
    assert work.is_finished()
