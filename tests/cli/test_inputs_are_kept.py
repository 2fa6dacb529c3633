"""No output replaces a file that the command reads, whether or not the user named that file."""

import pytest

import vaeprobe
from tests.training.toy import FLAGS

SHARD = "shards/test-1-of-2.txt"
MODEL = "runs/one/model.pt"
GRID = f"""
checkpoints = "{MODEL}"
data = "shards"
columns = {{ Loss = "likelihood.reconstruction" }}
probe = {{ samples = 8 }}
"""


@pytest.fixture(autouse=True)
def folder(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained.save(tmp_path)
    for name in ("shards", "judge"):
        (tmp_path / name).mkdir()
    for split in ("train", "valid", "test"):
        for part in range(2):
            (tmp_path / f"shards/{split}-{part}-of-2.txt").write_text(f"w1 w{part + 2}\nw4 w5 w6\n")
    (tmp_path / "judge/config.json").write_text("{}")
    (tmp_path / "base.toml").write_text(GRID)
    (tmp_path / "grid.toml").write_text('extends = "base.toml"')


@pytest.mark.parametrize(
    "command",
    [
        f"likelihood {MODEL} --data shards --json {SHARD}",
        f"doctor {MODEL} --data shards --json {SHARD}",
        f"dataset --data shards --json {SHARD}",
        f"likelihood {MODEL} --train shards --json shards/train-1-of-2.txt",
        f"likelihood {MODEL} --data {SHARD} --json corpus/train.tsv",
        f"agreement {MODEL} --classifier judge --json judge/config.json",
        f"train AE --data shards --overwrite --out {SHARD}",
        f"sweep grid.toml --markdown {SHARD}",
        f"sweep grid.toml --markdown {MODEL}",
        "sweep grid.toml --markdown base.toml",
        "sweep grid.toml --markdown words.txt",
    ],
)
def test_an_output_that_is_an_input(probe, tmp_path, command):
    target = tmp_path / command.split()[-1]
    before = target.read_bytes()
    outcome = probe(*command.split())
    assert outcome.code == 2 and "is also an input" in " ".join(outcome.err.split())
    assert target.read_bytes() == before


def test_a_later_shard_of_recorded_data(probe):
    assert probe("train", "LSTM-LM", "--data", "shards", "--out", "m.pt", *FLAGS).code == 0
    assert vaeprobe.likelihood("m.pt").runs[0].data.rows == 4
    probe("doctor", "m.pt", "--json", SHARD).refused("is also an input")


def test_two_tables_of_a_sweep_cannot_share_a_file(probe):
    probe("sweep", "grid.toml", "--markdown", "t", "--latex", "t").refused("the same path")
