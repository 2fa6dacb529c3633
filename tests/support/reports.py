"""Reports made of given per-document values, so that the right decision is known."""

import numpy as np

from vaeprobe import Report
from vaeprobe.corpus import Corpus
from vaeprobe.results import Checkpoint, Data, Run, statistics
from vaeprobe.settings import Settings

FIRST = "memorization.first_word"


def report_of(values, name="a.pt", metric=FIRST, seed=None, more=None, data="d" * 64, **settings):
    rows = Corpus.of(test=[f"row {number}" for number in range(len(values))])["test"].rows
    run = Run(
        checkpoint=Checkpoint(name, f"{name:0>64}", "toy", name, model="toy" if seed else None, seed=seed),
        data=Data("toy", "test", len(values), {"test": data}),
    )
    run.add(metric, statistics.mean(values), rows)
    for other, value in (more or {}).items():
        run.add_value(other, value)
    return Report([], [run], Settings(**settings).as_dict(), {"vaeprobe": "0"})


def rows_with(copies):
    """As many rows of each text as `copies` says, and each row's text by number."""
    texts = np.repeat(np.arange(len(copies)), copies)
    return Corpus.of(test=[f"text {number}" for number in texts])["test"].rows, texts


def share(hits, rows=1000):
    return [1.0] * hits + [0.0] * (rows - hits)
