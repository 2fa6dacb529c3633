import torch

from vaeprobe.probe.budget import Details, parts, places, stand_in, swaps
from vaeprobe.probe.budget.reading import read_label_and_length
from vaeprobe.protocols import why_not
from vaeprobe.results import Findings
from vaeprobe.results.thresholds import COLLAPSED_NATS, OPENING_WORDS
from vaeprobe.study import Study
from vaeprobe.study.bank import bank_of
from vaeprobe.study.labels import labelled
from vaeprobe.study.scored_rows import ScoredRows, row_count, scored_rows
from vaeprobe.study.words import UNSPACED, mostly_unspaced
from vaeprobe.utils.errors import CannotRunError

_SHARES = ("budget.local_excess", "budget.gross_excess", "budget.peak_excess")


def measure(study: Study) -> Findings[Details]:
    return on_rows(study, row_count(study))


def on_rows(study: Study, count: int) -> Findings[Details]:
    return study.shared(f"budget {count}", lambda: _measure(study, count))


def _measure(study: Study, count: int) -> Findings[Details]:
    has_decoder = why_not(study.model, "score") is None
    if study.has_slots and not has_decoder:
        raise CannotRunError("only the decoder can show what a varying number of slots holds")
    rows = scored_rows(study, count).rows if has_decoder else stand_in.rows_to_score(study)
    why_no_labels = _why_no_labels(study)
    reading = read_label_and_length(bank_of(study), rows, with_label=why_no_labels is None)
    if has_decoder:
        scored, reading = scored_rows(study, count), swaps.capped(study, rows, reading)
    else:
        scored = stand_in.scored_rows(study, rows, reading)

    columns = parts.columns(scored.losses, reading)
    means = study.posterior(bank_of(study).rows).units.mean
    details = Details(
        **vars(scored.method),
        baseline_loss=float(columns.loss.mean()),
        has_slots=study.has_slots,
        one_code=torch.allclose(means, means[:1]),
    )
    findings = Findings(warnings=list(scored.warnings), details=details)
    estimates = parts.divided(columns)
    if why_no_labels:
        del estimates["label"]
        findings.skipped["budget.label"] = why_no_labels
    for name, estimate in estimates.items():
        findings.add(f"budget.{name}", estimate, rows)
    findings.add("budget.removed", parts.removed(columns), rows)
    _add_shares(findings, study, scored, columns)
    return findings


def _add_shares(
    findings: Findings[Details], study: Study, scored: ScoredRows, columns: parts.Columns
) -> None:
    rows = scored.rows
    if columns.gain.mean() < COLLAPSED_NATS:
        findings.skip(_SHARES, f"the total gain is under {COLLAPSED_NATS} nat, so there is nothing to divide")
        return
    if mostly_unspaced([study.words(row.text) for row in rows]):
        reason, findings.details.fix = UNSPACED
        findings.skip(_SHARES, reason)
        return
    if not parts.leaves_room(columns.even_gain, columns.gain):
        reason = f"the texts hold next to nothing beyond their first {OPENING_WORDS} words and their length"
        findings.skip(_SHARES, reason)
        findings.details.fix = "Give longer texts."
        return
    findings.add("budget.local_excess", parts.local_excess(columns), rows)
    findings.add("budget.gross_excess", parts.gross_excess(columns), rows)
    bank, details = bank_of(study), findings.details
    details.tied_to_opening = places.tied(bank, places.OPENING)
    if peak := places.peak(bank, scored.losses):
        findings.add("budget.peak_excess", peak.excess, rows)
        details.peak, details.tied_to_peak = peak.place.name, peak.tied
    else:
        findings.skipped["budget.peak_excess"] = "z saves next to nothing on the words after the opening"


def _why_no_labels(study: Study) -> str | None:
    try:
        labelled(study)
    except CannotRunError as refusal:
        return refusal.cause
    return None
