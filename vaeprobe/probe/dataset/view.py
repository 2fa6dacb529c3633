from collections.abc import Iterator

from vaeprobe.probe.dataset import PROBE
from vaeprobe.reporting.blocks import Block, Paragraph, Table
from vaeprobe.reporting.tables import line, metric_tables
from vaeprobe.results import Results, Run, thresholds as limits

_LINES = [
    *(line(PROBE, f"f1_{name}", ".3f") for name in ("all_words", "first_three", "ratio")),
    line(PROBE, "label_entropy"),
    line(PROBE, "train_overlap", ".1%"),
]


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    for run in {run.data.source if run.data else "": run for run in runs}.values():  # each corpus once
        details = PROBE.details_of(run)
        if len(report.probes) == 1:
            rows = [
                [name, f"{split.rows:,}", f"{split.mean:.1f}", f"{split.median:g}", f"{split.longest:,}"]
                for name, split in details.splits.items()
            ]
            yield Table(["split", "rows", "mean words", "median", "longest"], rows)
            if details.labels:
                counts = ", ".join(f"{label} ({count:,})" for label, count in details.labels.items())
                yield Paragraph(f"{details.classes} classes in training: {counts}.", "note")
        yield from metric_tables([run], _LINES)
        yield Paragraph(_meaning(run))


def _meaning(run: Run) -> str:
    ratio, whole = run.value("dataset.f1_ratio"), run.value("dataset.f1_all_words")
    if ratio is None or whole is None:
        return "Without usable labels, a VAE on this corpus is judged by position and memorization alone."
    details = PROBE.details_of(run)  # older reports give only the number of classes
    near_chance = whole < 1 / (details.classes or 1) + limits.LABEL_MARGIN
    if near_chance if details.near_chance is None else details.near_chance:
        return "Even all the words hardly predict the label, so label scores say little about a VAE on this corpus."
    if ratio > limits.GIVEAWAY_RATIO:
        return (
            f"The first three words reach {ratio:.0%} of the F1 of the whole text. A latent that only memorises "
            "openings will predict labels well here, so a good F1 does not show that it is global."
        )
    return (
        f"The first three words reach only {ratio:.0%} of the F1 of the whole text, so a latent that predicts "
        "labels well here has read further than the opening."
    )
