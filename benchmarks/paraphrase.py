"""Train the paraphrase presets and print the tables of docs/paraphrase.md.

python benchmarks/paraphrase.py DATA OUT, where DATA holds the folders quora, mscoco and multi30k.
Runs that OUT already holds are not trained again.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from vaeprobe.api.paraphrase import paraphrase
from vaeprobe.api.training import train
from vaeprobe.reference_models.paraphrase.presets import PRESETS
from vaeprobe.reporting.tables import number, with_margin
from vaeprobe.results import Run, statistics

BASELINE = "Seq2seq-Attn"
RUNS = {"quora": list(PRESETS), "mscoco": [BASELINE, "LBOW-TopK"], "multi30k": [BASELINE, "LBOW-TopK"]}
# BLEU-2, BLEU-4 and ROUGE-L in Table 1 of Fu et al. (2019); their β-VAE with β = 0.001.
PAPER = {
    "quora": {
        "Seq2seq": (40.41, 24.97, 54.62),
        "Seq2seq-Attn": (40.49, 24.89, 54.61),
        "Beta-VAE": (28.60, 16.29, 40.09),
        "BOW-Hard": (21.18, 10.36, 33.77),
        "LBOW-TopK": (42.03, 26.17, 56.43),
        "LBOW-Gumbel": (41.96, 26.14, 56.23),
        "Cheating-BOW": (61.78, 49.47, 68.53),
    },
    "mscoco": {"Seq2seq-Attn": (49.65, 23.66, 37.35), "LBOW-TopK": (51.14, 25.27, 38.16)},
}
SCORES = {
    **{f"B-{order}": f"bleu{order}" for order in (1, 2, 3, 4)},
    **{f"R-{kind}": f"rouge{kind}_mean" for kind in "12L"},
    "B-4 to source": "source_bleu4",
    "iBLEU": "ibleu",
}
BAG = {"Precision": "bag_precision", "Recall": "bag_recall", "Use": "bag_use"}
EDITS = ("add", "remove", "replace")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in (columns, ["---"] * len(columns), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def scores(run: Run, prefix: str = "") -> list[str]:
    metrics = [run.metrics[f"paraphrase.{prefix}{name}"] for name in SCORES.values()]
    return [
        with_margin(metric, ".1f") if column == "B-4" else number(metric.value, ".1f")
        for column, metric in zip(SCORES, metrics, strict=True)
    ]


def lead(run: Run, baseline: Run) -> str:
    """The paired difference in BLEU-4."""
    own, other = (each.per_document["paraphrase.bleu4"].values for each in (run, baseline))
    difference = statistics.mean([a - b for a, b in zip(own, other, strict=True)])
    return f"{difference.value:+.1f} ({difference.low:+.1f} to {difference.high:+.1f})"


def bag_cells(run: Run) -> list[str]:
    def percent(name: str) -> str:
        return number(run.value(f"paraphrase.{name}"), ".0%")

    follows = [" / ".join(percent(f"follows_{kind}_{size}") for size in (1, 2, 3)) for kind in EDITS]
    lost = [with_margin(run.metrics[f"paraphrase.swap_{name}"], ".1f") for name in ("bleu4_drop", "loss")]
    return [*map(percent, BAG.values()), *follows, *lost]


def main(
    data: Path,
    out: Path,
    corpus: Annotated[list[str] | None, typer.Option(help="Only these corpora.")] = None,
    size: str = "small",
    device: str = "auto",
) -> None:
    bags = []
    for name in corpus or RUNS:
        runs = {}
        for preset in RUNS.get(name, RUNS["mscoco"]):
            path = train(
                preset, data=data / name, out=out / name / f"{preset}.pt", size=size, device=device
            ).path
            runs[preset] = paraphrase(path, device=device).runs[0]
        paper = {preset: " / ".join(f"{x:.1f}" for x in row) for preset, row in PAPER.get(name, {}).items()}
        print(f"{name}, {runs[BASELINE].metrics['paraphrase.bleu4'].n:,} test rows\n")
        rows = [[preset, *scores(run), paper.get(preset, "")] for preset, run in runs.items()]
        rows.append(["Copy of the source", *scores(runs[BASELINE], "copy_"), ""])
        print_table(["Model", *SCORES, "Paper: B-2 / B-4 / R-L"], rows)
        for preset, run in runs.items():
            if preset != BASELINE:
                print(f"BLEU-4 of {preset} less {BASELINE}: {lead(run, runs[BASELINE])}")
            if "paraphrase.bag_recall" in run.metrics:
                bags.append([f"{name}, {preset}", *bag_cells(run)])
        print()
    edits = [f"{kind.capitalize()} 1 / 2 / 3" for kind in EDITS]
    print_table(["Model", *BAG, *edits, "Swap: B-4 lost", "Swap: nats lost"], bags)


if __name__ == "__main__":
    typer.run(main)
