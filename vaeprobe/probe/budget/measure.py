from collections.abc import Callable
from functools import partial

from vaeprobe.corpus import Row
from vaeprobe.probe.budget import Details, parts, swaps
from vaeprobe.probe.budget.scores import score_label_and_length
from vaeprobe.results import Findings
from vaeprobe.results.statistics import Estimate
from vaeprobe.results.thresholds import COLLAPSED_NATS, OPENING_WORDS
from vaeprobe.study import Study
from vaeprobe.study.labels import label_fault
from vaeprobe.study.scored_rows import scored_rows
from vaeprobe.study.words import UNSPACED, mostly_unspaced


def measure(study: Study) -> Findings[Details]:
    scored, fault = scored_rows(study), label_fault(study)
    rows = scored.rows
    scores = swaps.capped(study, rows, score_label_and_length(study, rows, with_label=fault is None))
    columns, far = (parts.columns(losses, scores) for losses in (scored.losses, scored.losses.far))

    def estimated(figure: Callable[[parts.Columns], Estimate]) -> Estimate:
        return figure(columns).reaching(figure(far).value)

    details = Details(**vars(scored.method), baseline_loss=float(columns.loss.mean()))
    findings = Findings(warnings=list(scored.warnings), details=details)
    findings.add("budget.total", estimated(parts.total), rows)
    for name in parts.PARTS:
        if name == "label" and fault:
            findings.skipped["budget.label"] = fault.cause
        else:
            findings.add(f"budget.{name}", estimated(partial(parts.part, name)), rows)
    findings.add("budget.removed", estimated(parts.removed), rows)
    if reason := _why_no_excess(study, rows, columns):
        findings.skipped["budget.local_excess"] = reason
    else:
        findings.add("budget.local_excess", estimated(parts.local_excess), rows)
    return findings


def _why_no_excess(study: Study, rows: list[Row], columns: parts.Columns) -> str | None:
    if columns.gain.mean() < COLLAPSED_NATS:
        return f"the total gain is under {COLLAPSED_NATS} nat, so there is nothing to divide"
    if mostly_unspaced([study.words(row.text) for row in rows]):
        return f"{UNSPACED[0]}. {UNSPACED[1]}"
    if not parts.leaves_room(columns.even_gain, columns.gain):
        return f"the texts hold next to nothing beyond their first {OPENING_WORDS} words and their length"
    return None
