from collections.abc import Iterator

from vaeprobe.probe.ssl import PROBE as SSL
from vaeprobe.probe.verdict import PROBE, Details, wording
from vaeprobe.probe.verdict.rule import decide, enough_evidence
from vaeprobe.protocols import ModelInfo, needs
from vaeprobe.results import Findings, Run, thresholds as limits
from vaeprobe.results.fitness import unfit_because
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.labels import NoLabelsError, label_fault
from vaeprobe.study.words import UNSPACED, mostly_unspaced
from vaeprobe.utils.errors import CannotRunError

_METRICS = [f"verdict.{name}" for name in PROBE.metrics]


def least_foundations(study: Study, run: Run) -> Iterator[str]:
    """What a verdict alone needs: the label can overturn only `global`."""
    if measure(study, run).verdict == "global":
        yield "ssl"


def measure(study: Study, run: Run) -> Findings[Details]:
    if reason := _why_no_question(study.info):
        return _unmeasured(None, reason, ["Use it as --baseline."] * _is_language_model(study.info))
    if fault := unfit_because(run):
        return _unmeasured("unfit", fault, wording.IF_UNFIT)
    try:
        needs.require(study.model, needs.encoder)
        found, draws = enough_evidence(study)
        verdict = decide(found)
        if verdict != "collapsed":
            _require_words(study)
    except CannotRunError as refusal:
        reason = f"The local share cannot be measured: {refusal.cause.rstrip('.')}."
        return _unmeasured(
            "inconclusive", reason, [refusal.fix or "`probe doctor` says what the model offers."]
        )

    findings = Findings(details=Details(route=found.route, draws=draws))
    for name in _METRICS:
        estimate = found.estimates.get(name.removeprefix("verdict."))
        if estimate is None:
            findings.skipped[name] = needs.live(study.model) or "there is no decoder to run"
        elif verdict == "collapsed" and name != "verdict.swap_cost":
            findings.skipped[name] = "z holds next to nothing, so there is nothing to divide"
        else:
            findings.add(name, estimate, found.rows)
    findings.verdict = verdict
    findings.reasons, findings.advice = wording.explained(verdict, found, study)
    if verdict == "global" and not isinstance(label_fault(study), NoLabelsError):
        _check_label(findings, run)
    if not study.info.design.trainable:
        findings.advice = []
    findings.reasons += wording.plain_figures(run, predicts_label(run))
    return findings


def _is_language_model(info: ModelInfo) -> bool:
    return not (info.has_latent or info.recorded)


def _why_no_question(info: ModelInfo) -> str | None:
    if info.sees_source:
        return "The decoder also sees the source, so z need not hold the sentence."
    if _is_language_model(info):
        return "This is a language model: it has no latent."
    if not info.has_latent:
        return "The file holds reconstructions but no latents."
    if info.paraphraser:
        return "The decoder writes a paraphrase, so it need not keep the source's words."
    return None


def _unmeasured(verdict: str | None, reason: str, advice: list[str]) -> Findings[Details]:
    return Findings(verdict=verdict, reasons=[reason], advice=advice, skipped=dict.fromkeys(_METRICS, reason))


def _require_words(study: Study) -> None:
    """A text of one word has no places to tell apart."""
    needs.require(study.model, needs.texts)
    if mostly_unspaced([study.unit.split(row.text) for row in study.read().shuffled[:DECODED_ROWS]]):
        raise CannotRunError(*UNSPACED)


def _check_label(findings: Findings[Details], run: Run) -> None:
    """Where there are labels, `global` says that z predicts them."""
    if predicts_label(run) is False:
        findings.verdict = "mixed"
        findings.advice = ["z holds something other than the label: `probe content` shows what."]
    elif why := why_label_is_unchecked(run):
        findings.verdict = "inconclusive"
        findings.reasons.insert(0, f"Whether z predicts the label is not known: {why.rstrip('.')}.")
        findings.advice = ["Mend the labels, or judge without them: --label-column none."]


def predicts_label(run: Run) -> bool | None:
    """By `ssl`, or else by `content`. None if neither measured it."""
    nats = run.metrics.get("content.label_lower_bound")
    if (found := SSL.predicts_label(run)) is None and nats is not None:
        return (nats.low or 0) > limits.LABEL_NATS
    return found


def why_label_is_unchecked(run: Run) -> str | None:
    """None if it was checked, or has not been tried."""
    reason = run.skipped.get("ssl") or run.why_missing("content.label_lower_bound")
    return None if predicts_label(run) is not None else reason
