"""A report as blocks. Each probe has a module here with a `TITLE` and `view(runs, report)`."""

from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from vaeprobe.reporting.blocks import Banner, Block, Heading, Paragraph, Tone
from vaeprobe.reporting.tables import about, merged
from vaeprobe.results import Report, Run

VERDICTS: dict[str | None, tuple[str, Tone]] = {
    "unfit": ("unfit: the model does not model this text", "bad"),
    "copy": ("copy: z holds the text nearly word for word", "good"),
    "collapsed": ("collapsed: the decoder does not use z", "bad"),
    "local": ("local: z memorises one part of the text", "bad"),
    "mixed": ("mixed: neither clearly local nor clearly global", "warning"),
    "global": ("global: z describes the whole sentence", "good"),
    "inconclusive": ("inconclusive: there is too little to tell by", "warning"),
    None: ("none: the question does not apply", "plain"),
}


def blocks(report: Report) -> list[Block]:
    runs = report.runs
    return [
        *subject(runs),
        *(verdict_banner(run, len(runs) > 1) for run in runs if run.reasons),
        *warnings(report),
        *advice(runs),
        *(block for probe in report.probes for block in section(report, probe)),
        *_closing(report),
    ]


def section(report: Report, probe: str) -> Iterator[Block]:
    # A report adds some probes only for the runs that need them.
    runs = [
        run
        for run in report.runs
        if probe not in run.skipped
        and any(name.partition(".")[0] == probe for name in (*run.details, *run.metrics))
    ]
    if not runs or probe not in {module.name for module in iter_modules(__path__)}:
        return
    module = import_module(f"{__name__}.{probe}")
    yield Heading(module.TITLE)
    yield from module.view(runs, report)


def verdict_banner(run: Run, named: bool) -> Banner:
    meaning, tone = VERDICTS.get(run.verdict, (str(run.verdict), "plain"))
    return Banner(
        f"{run.checkpoint.name} is {meaning}" if named and run.verdict else f"Verdict {meaning}",
        run.reasons,
        tone,
    )


def subject(runs: list[Run]) -> Iterator[Block]:
    for run in runs:
        if run.checkpoint.family:
            kind = ", ".join(filter(None, [run.checkpoint.model, run.checkpoint.family]))
            yield Paragraph(f"{run.checkpoint.path or run.checkpoint.name} ({kind})", "note")
    for data in dict.fromkeys(
        f"{r.data.source} ({r.data.split}, {r.data.rows:,} rows)" for r in runs if r.data
    ):
        yield Paragraph(f"on {data}", "note")


def warnings(report: Report) -> list[Block]:
    lines = [*report.warnings, *merged(report.runs, [run.warnings for run in report.runs])]
    return [Paragraph(line, "warning") for line in lines]


def advice(runs: list[Run]) -> Iterator[Block]:
    if any(run.advice for run in runs):
        yield Heading("What to try next")
        yield from (Paragraph(line, bullet=True) for line in merged(runs, [run.advice for run in runs]))


def _closing(report: Report) -> Iterator[Block]:
    runs = report.runs
    if any(run.skipped for run in runs):
        yield Heading("Skipped")
        for run in runs:
            by_reason = defaultdict(list)
            for name, reason in run.skipped.items():
                by_reason[reason].append(name)
            for reason, names in by_reason.items():
                listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
                yield Paragraph(about(run, runs, f"{listed}: {reason.rstrip('.')}.").text, bullet=True)
    yield Heading("Notes")
    notes = [*report.notes, *merged(runs, [run.notes for run in runs])]
    notes.append(
        f"Seed {report.settings.get('seed')}. Intervals cover the choice of documents, not of training seeds."
    )
    yield from (Paragraph(note, "note") for note in notes)
