"""Time and peak memory at the usual size and ten times that, and at extreme shapes: python -m benchmarks.scale

Each command runs in a process of its own, without the cache.
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

MODEL = "ref:LSTM-max-LSTM-PreAE"
COMMANDS = (
    ["report"],
    ["memorization", "--full"],
    ["ssl", "--full"],
    ["dataset", "--full"],
    ["export", "--out", "rows.npz"],
)
# In a child, since a process inherits its parent's peak memory.
WRITE_CORPUS = """
import sys
from pathlib import Path
from vaeprobe.corpus.generated import generated_corpus

rows = int(sys.argv[1])
corpus = generated_corpus(train=10 * rows, valid=rows, test=rows)
for split in ("train", "valid", "test"):
    Path(f"{split}.tsv").write_text("".join(f"{row.label}\\t{row.text}\\n" for row in corpus[split].documents))
"""


def probe(folder: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "vaeprobe", *arguments]
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    said = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(said)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024)
    return f"{usage.ru_utime + usage.ru_stime:.0f} s, {megabytes:,.0f} MB"


def many_rows(folder: Path, rows: int, only: str) -> None:
    sizes = {count: folder / str(count) for count in (rows, 10 * rows)}
    for count, place in sizes.items():
        place.mkdir()
        subprocess.run([sys.executable, "-c", WRITE_CORPUS, str(count)], cwd=place, check=True)
    print(f"| Command | {rows:,} evaluated rows | {10 * rows:,} |\n| --- | --: | --: |")
    for name, *options in (command for command in COMMANDS if only in ("", command[0])):
        cells = [probe(place, name, MODEL, *options, "--data", ".", "--no-cache") for place in sizes.values()]
        print(f"| `{' '.join([name, *options])}` | {' | '.join(cells)} |", flush=True)


def wide_and_long(folder: Path, size: int) -> None:
    words, draw = [f"w{number}" for number in range(size)], random.Random(0)
    draw.shuffle(words)
    (folder / "vocab.txt").write_text("\n".join(["<pad>", "<s>", "</s>", "<unk>", *words]))
    for split in ("train", "valid", "test"):
        (folder / f"{split}.txt").write_text(
            "\n".join(" ".join(draw.choices(words, k=500)) for _ in range(4))
        )
    options = ["--size", "tiny", "--epochs", "1", "--vocab", "vocab.txt", "--data", ".", "--out", "wide.pt"]
    probe(folder, "train", "LSTM-max-LSTM", *options)
    found = probe(folder, "likelihood", "wide.pt", "--limit", "1", "--samples", "500", "--no-cache")
    print(f"\n{size:,} words, a document of 500, 500 samples: {found}")


def main(rows: int = 10_000, words: int = 50_000, only: str = "") -> None:
    """Times are processor time. The training split has ten times the evaluated rows. `only` names a command."""
    with tempfile.TemporaryDirectory() as folder:
        many_rows(Path(folder), rows, only)
    with tempfile.TemporaryDirectory() as folder:
        wide_and_long(Path(folder), words)


if __name__ == "__main__":
    typer.run(main)
