"""The parts of a report that belong to no probe, around the probes' own sections."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from vaeprobe.reporting.blocks import Banner, Block, Heading, Paragraph, Span, Table, Term, Tone
from vaeprobe.reporting.tables import MISSING, Line, about, merged, metric_tables
from vaeprobe.results import Results, Run
from vaeprobe.results.catalogue import probe_of
from vaeprobe.settings import Settings

VERDICTS: dict[str | None, tuple[str, Tone]] = {
    "unfit": ("unfit: the model does not model this text", "bad"),
    "copy": ("copy: z holds the text nearly word for word", "good"),
    "collapsed": ("collapsed: the decoder does not use z", "bad"),
    "local": ("local: z memorises word places or length", "bad"),
    "mixed": ("mixed: neither clearly local nor clearly global", "warning"),
    "global": ("global: z describes the whole sentence", "good"),
    "inconclusive": ("inconclusive: there is too little to tell by", "warning"),
    None: ("none: the question does not apply", "plain"),
}


def view(report: Results, sections: Mapping[str, Sequence[Block]]) -> Iterator[Block]:
    """`sections` are by probe. Metrics without one, such as a later release's, are still shown."""
    runs = report.runs
    yield from opening(report)
    yield from advice(runs)
    yield from (block for section in sections.values() for block in section)
    names = dict.fromkeys(name for run in runs for name in run.metrics if probe_of(name) not in sections)
    if names:
        yield Heading("Other metrics")
        yield from metric_tables(runs, [Line(Term(name), name, ".4g") for name in names])
    yield from _skipped(runs)
    yield from notes(report)


def opening(report: Results) -> Iterator[Block]:
    yield from subject(report.runs)
    yield from (verdict_banner(run, len(report.runs) > 1) for run in report.runs if run.reasons)
    yield from warnings(report)


def verdict_banner(run: Run, named: bool) -> Banner:
    meaning, tone = VERDICTS.get(run.verdict, (str(run.verdict), "plain"))
    return Banner(
        f"{run.checkpoint.name} is {meaning}" if named and run.verdict else f"Verdict {meaning}",
        run.reasons,
        tone,
    )


def verdict_word(run: Run) -> Span:
    if run.verdict is None:
        return Span(MISSING)
    meaning, tone = VERDICTS.get(run.verdict, ("", "plain"))
    return Span(Term(run.verdict, "verdict", meaning.partition(": ")[2] + "."), tone)


def subject(runs: list[Run]) -> Iterator[Block]:
    for run in runs:
        if run.checkpoint.family:
            kind = ", ".join(filter(None, [run.checkpoint.model, run.checkpoint.family]))
            yield Paragraph(f"{run.checkpoint.path or run.checkpoint.name} ({kind})", "note")
    for data in dict.fromkeys(f"{r.data.source} ({r.data.split}, {rows_used(r)})" for r in runs if r.data):
        yield Paragraph(f"on {data}", "note")


def rows_used(run: Run) -> str:
    assert run.data is not None
    counts, rows = sorted(set(run.rows_by_probe.values())), run.data.rows
    if counts in ([], [rows]):
        return f"{rows:,} rows"
    if len(counts) == 1:
        return f"{counts[0]:,} of {rows:,} rows"
    return f"{counts[0]:,} to {counts[-1]:,} of {rows:,} rows, by probe"


def warnings(report: Results) -> list[Block]:
    lines = [*report.warnings, *merged(report.runs, [run.warnings for run in report.runs])]
    return [Paragraph(line, "warning") for line in lines]


def advice(runs: list[Run]) -> Iterator[Block]:
    if any(run.advice for run in runs):
        yield Heading("What to try next")
        yield from (Paragraph(line, bullet=True) for line in merged(runs, [run.advice for run in runs]))


def _skipped(runs: list[Run]) -> Iterator[Block]:
    if any(run.skipped for run in runs):
        yield Heading("Skipped")
        for run in runs:
            by_reason = defaultdict(list)
            for name, reason in run.skipped.items():
                by_reason[reason].append(name)
            for reason, names in by_reason.items():
                listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
                yield Paragraph(about(run, runs, f"{listed}: {reason.rstrip('.')}.").text, bullet=True)


def notes(report: Results) -> Iterator[Block]:
    yield Heading("Notes")
    lines = [*report.notes, *merged(report.runs, [run.notes for run in report.runs])]
    lines.append(
        f"Seed {report.settings.get('seed')}. Intervals cover the choice of documents, not of training seeds."
    )
    yield from (Paragraph(line, "note") for line in lines)


def provenance(report: Results) -> Iterator[Block]:
    """What is needed to repeat the report."""
    yield Heading("To repeat this")
    defaults = Settings().as_dict()
    for run in report.standalone_runs():
        changed = {
            name: value for name, value in run.settings.items() if value and value != defaults.get(name)
        }
        rows = {
            "checkpoint": run.checkpoint.path,
            "weights (SHA-256)": run.checkpoint.sha256,
            "vocabulary (SHA-256)": run.checkpoint.vocabulary_sha256,
            **{
                f"{split} data (SHA-256)": value
                for split, value in (run.data.sha256 if run.data else {}).items()
            },
            "settings": ", ".join(
                f"{k} = {v}" for k, v in ({"seed": run.settings.get("seed")} | changed).items()
            ),
            "versions": ", ".join(f"{name} {version}" for name, version in run.versions.items()),
        }
        yield Table(["", run.checkpoint.name], [[name, value] for name, value in rows.items() if value], 2)
