"""Tiny models to calibrate and judge the verdict on: python -m benchmarks.calibration.grid DATA OUT"""

import time
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import typer

import vaeprobe
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.run import train

GENERATED = "generated:reviews"
PRESETS = ("LSTM-last-LSTM-PreAE", "BoW-max-LSTM", "LSTM-max-LSTM-PreUni")

# Corpus, seed, rates, and whether the thresholds were fixed without looking at these models.
GRID = (
    ("trec", 0, (3, 8), False),
    ("agnews_titles", 0, (3, 8), False),
    (GENERATED, 0, (8,), False),
    ("yahoo", 1, (3, 8), True),
    ("trec", 2, (5,), True),
    (GENERATED, 2, (5,), True),
)


class Cell(NamedTuple):
    corpus: str
    preset: str
    rate: int
    seed: int
    held_out: bool

    def path(self, folder: Path) -> Path:
        return folder / self.corpus.partition(":")[0] / f"{self.preset}-rate{self.rate}-seed{self.seed}.pt"

    def source(self, data: Path) -> str:
        return self.corpus if self.corpus == GENERATED else str(data / self.corpus)


def cells() -> Iterator[Cell]:
    for corpus, seed, rates, held_out in GRID:
        for preset, rate in product(PRESETS, rates):
            yield Cell(corpus, preset, rate, seed, held_out)


def main(data: Path, out: Path, most: int | None = None) -> None:
    """Train the grid on the corpora in DATA. Models that OUT already holds are kept."""
    for cell in islice(cells(), most):
        started = time.process_time()
        options = TrainOptions(
            preset=cell.preset,
            size="tiny",
            rate=cell.rate,
            seed=cell.seed,
            vocabulary_size=1000,
            limit=10_000,
            epochs=8 if cell.corpus == "trec" else 5,
        )
        train(options, vaeprobe.read_corpus(cell.source(data)), cell.path(out))
        print(f"{cell.path(out)}: {time.process_time() - started:.0f} s", flush=True)


if __name__ == "__main__":
    typer.run(main)
