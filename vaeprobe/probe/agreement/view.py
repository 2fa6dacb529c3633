from collections.abc import Iterator

from vaeprobe.probe.agreement import PROBE
from vaeprobe.reporting.blocks import Block, Paragraph, Table
from vaeprobe.reporting.tables import Line, about, method_notes, metric_tables, number
from vaeprobe.results import Results, Run

MAX_SHOWN_CLASSES = 12


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    beside = {"sources": "agreement.classifier_f1", "other text": "agreement.f1_other"}
    yield from metric_tables(runs, [Line("Macro F1", "agreement.f1", ".3f", beside)])
    for run in runs:
        details = PROBE.details_of(run)
        classes = details.classes or []
        if 0 < len(classes) <= MAX_SHOWN_CLASSES and (len(report.probes) == 1 or len(classes) <= 5):
            numbered = len(classes) > 5  # their names would not fit across
            names = [f"{at + 1} {name}" if numbered else name for at, name in enumerate(classes)]
            rows = [[name, *map(str, row)] for name, row in zip(names, details.confusion or [], strict=True)]
            title = "The source's label (rows) and the reconstruction's (columns)"
            title += f": {run.checkpoint.name}" if len(runs) > 1 else ""
            yield Table(["", *(name.split()[0] if numbered else name for name in names)], rows, title=title)
        f1, ceiling, floor = (
            number(run.value(f"agreement.{name}")) for name in ("f1", "classifier_f1", "f1_other")
        )
        yield about(
            run,
            runs,
            f"Reconstructions score {f1}, where unrelated ones score {floor} and the sources {ceiling}.",
        )
    details = PROBE.details_of(runs[0])
    mapping = "".join(f", {its} as {ours}" for its, ours in (details.label_map or {}).items())
    yield Paragraph(f"Classifier: {details.classifier}{mapping}.", "note")
    yield from method_notes(runs, lambda run: PROBE.details_of(run).decoded)
