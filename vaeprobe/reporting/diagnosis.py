"""A diagnosis as blocks."""

from collections import defaultdict
from collections.abc import Iterator

from vaeprobe.reporting.blocks import Banner, Block, Heading, Paragraph, Rich, Span, Table, Tone
from vaeprobe.results.diagnosis import Diagnosis, Status

_TONES: dict[Status, Tone] = {"passed": "good", "warning": "warning", "failed": "bad", "skipped": "note"}


def describe(diagnosis: Diagnosis) -> Iterator[Block]:
    checkpoint = diagnosis.checkpoint
    yield Heading(checkpoint.path or "The model")
    family = ", ".join(filter(None, [checkpoint.family, checkpoint.model]))
    yield Paragraph(f"Family: {family or 'not recognised'}.")
    yield from (Paragraph(note, bullet=True) for note in diagnosis.notes)
    yield from (Paragraph(warning, "warning") for warning in diagnosis.warnings)
    if diagnosis.loaded:
        yield Heading("Checks")
        rows: list[list[Rich]] = [
            [check.name, [Span(check.status, _TONES[check.status])], str(check)] for check in diagnosis.checks
        ]
        yield Table(["Check", "Result", "Found"], rows, text_columns=3)
        yield from _probes(diagnosis)
    yield _outcome(diagnosis)


def _probes(diagnosis: Diagnosis) -> Iterator[Block]:
    by_reason = defaultdict(list)
    for probe, reason in diagnosis.probes.items():
        by_reason[reason].append(probe)
    yield Paragraph(f"Can run: {', '.join(by_reason.pop(None, ['none']))}.")
    for reason, probes in by_reason.items():
        yield Paragraph(f"Cannot run {', '.join(probes)}: {str(reason).rstrip('.')}.")


def _outcome(diagnosis: Diagnosis) -> Banner:
    if not diagnosis.loaded:
        return Banner("Cannot be loaded", [str(check) for check in diagnosis.failures], "bad")
    if diagnosis.failures:
        return Banner("Failed", [f"{check.name}: {check}" for check in diagnosis.failures], "bad")
    statuses = [check.status for check in diagnosis.checks]
    doubts = statuses.count("warning") + len(diagnosis.warnings)
    passed, skipped = statuses.count("passed"), statuses.count("skipped")
    counts = f"Checks passed: {passed}. Skipped: {skipped}. Warnings: {doubts}."
    return Banner("No check failed", [counts], "warning" if doubts else "good")
