from collections.abc import Iterator, Sequence
from typing import Literal

from vaeprobe.probe.budget import PROBE as BUDGET
from vaeprobe.probe.ssl import PROBE as SSL, chance_of
from vaeprobe.probe.verdict.advice import against_collapse, against_memorising
from vaeprobe.probe.verdict.evidence import stop_when_settled
from vaeprobe.protocols import Design, ModelInfo
from vaeprobe.results import Findings, Metric, Run, thresholds as limits
from vaeprobe.results.fitness import fitness_of, unfit_because
from vaeprobe.study import Study
from vaeprobe.study.labels import NO_LABELS

_IF_UNFIT = [
    "Check that all weights were loaded and that the vocabulary is the model's own: `probe doctor`.",
    "Check that the text is of the kind that it was trained on, and cased and split alike.",
]
_IF_COPY = [
    "To train a generator on z, do not choose the autoencoder by its reconstructions, which tell such models apart "
    "poorly. A generator's latents are inexact, so compare how much noise each survives: `probe compare A B`.",
    "If little noise breaks it, train its decoder on corrupted latents, as CALM and Cosmos do. Robustness has not "
    "been shown to predict a generator's quality, so confirm the choice with a small generator.",
    "If you wanted a summary, lower the rate to a few nats or make the latent smaller.",
]
_USUAL_ROWS = 4 * limits.MIN_VERDICT_ROWS
_GIVE_THE_DECODER = "Give the checkpoint with its decoder."


Verdict = Findings[None]


def prepare(study: Study) -> None:
    if all(name in study.scope.brief for name in ("budget", "position")):
        stop_when_settled(study, judge)


def least_foundations(study: Study, run: Run) -> Iterator[str]:
    """What a verdict alone needs, in the light of what `run` has gained so far."""
    yield from ("budget", "likelihood")
    if judge(run, study.info).verdict == "global":  # the only one that the label can overturn
        yield "ssl"


def measure(study: Study, run: Run) -> Verdict:
    return judge(run, study.info)


def judge(run: Run, info: ModelInfo) -> Verdict:
    """The first test that holds decides."""
    return (
        _not_applicable(info)
        or _unfit(run)
        or _collapsed(run, info.design)
        or _copy(run)
        or _too_little_evidence(run)
        or _local(run, info.design)
        or _too_close_to_tell(run)
        or _global_or_mixed(run, info.design)
    )


def _verdict(name: str | None, reasons: list[str], advice: Sequence[str] = ()) -> Verdict:
    return Findings(verdict=name, reasons=reasons, advice=list(advice))


def _not_applicable(info: ModelInfo) -> Verdict | None:
    if info.sees_source:
        return _verdict(None, ["The decoder also sees the source, so z need not hold the sentence."])
    if not info.has_latent and info.recorded:
        return _verdict(None, ["The file holds reconstructions but no latents."])
    if not info.has_latent:
        return _verdict(None, ["This is a language model: it has no latent."], ["Use it as --baseline."])
    if info.paraphraser:
        return _verdict(None, ["The decoder writes a paraphrase, so it need not keep the source's words."])
    return None


def _unfit(run: Run) -> Verdict | None:
    fault = unfit_because(run)
    return _verdict("unfit", [fault], _IF_UNFIT) if fault else None


def _collapsed(run: Run, design: Design) -> Verdict | None:
    rate = _rate(run)
    gain = None if BUDGET.baseline_of(run) == "stand-in" else run.value("budget.total")  # a lower bound
    # A poor baseline, or a prior that misses the codes, shows a gain even where one code is as good as another.
    swap_cost = fitness.most_swap_cost if (fitness := fitness_of(run)) else None
    if any(nats is not None and nats < limits.COLLAPSED_NATS for nats in (rate, gain)):
        parts = [] if rate is None else [f"the rate is {rate:.3f} nats a document"]
        parts += [] if gain is None else [f"z saves the decoder {round(gain, 3) + 0:.3f} nats"]
        reason = (
            f"The decoder gets next to nothing from z: {' and '.join(parts)} (limit {limits.COLLAPSED_NATS})."
        )
    elif BUDGET.name in run.details and BUDGET.details_of(run).one_code:
        reason = "Every text has the same code."
    elif swap_cost is not None and swap_cost < limits.COLLAPSED_NATS:
        reason = "The decoder does as well with another text's z as with a text's own."
    else:
        return None
    return _verdict("collapsed", [reason, *_label_reasons(run)], against_collapse(design))


def _copy(run: Run) -> Verdict | None:
    """On short texts the opening alone is most of the loss, so z must remove the later words' loss too."""
    removed, excess = run.value("budget.removed"), run.metrics.get("budget.local_excess")
    if removed is None or removed < limits.COPY_SHARE or excess is None:
        return None
    if excess.value > limits.LOCAL_EXCESS or _rows_needed(excess) or BUDGET.baseline_of(run) == "stand-in":
        return None
    reason = (
        f"z saves {run.value('budget.total'):.1f} nats a document, {removed:.0%} of the baseline's loss "
        f"(a copy from {limits.COPY_SHARE:.0%})."
    )
    return _verdict("copy", [reason, *_supporting_reasons(run)], _IF_COPY)


def _too_little_evidence(run: Run) -> Verdict | None:
    gain, excess = run.metrics.get("budget.total"), run.metrics.get("budget.local_excess")
    if gain is not None and (gain.n or 0) < limits.MIN_VERDICT_ROWS:
        return _unsettled(run, f"{gain.n} distinct rows are too few to judge by.", _more_rows(_USUAL_ROWS))
    if gain is not None and BUDGET.baseline_of(run) == "stand-in":
        if (gain.low or 0) < limits.COLLAPSED_NATS:
            reason = "From the encoder alone, next to nothing about the words can be read from z."
            return _unsettled(run, reason, f"{_GIVE_THE_DECODER} More rows may also help.")
        rate = _rate(run) or 0
        if rate > limits.COPY_SHARE * BUDGET.details_of(run).baseline_loss:
            reason = (
                f"A rate of {rate:.0f} nats could hold the whole text, and only a decoder would show that."
            )
            return _unsettled(run, reason, _GIVE_THE_DECODER)
    if excess is None:
        why = run.why_missing("budget.local_excess") or "it was not measured"
        fix = BUDGET.details_of(run).fix if BUDGET.name in run.details else None
        advice = fix or "`probe budget` says what it needs."
        return _unsettled(run, f"The gain cannot be divided: {why.rstrip('.')}.", advice)
    return None


def _local(run: Run, design: Design) -> Verdict | None:
    """By the local excess, or by a place that the code is tied to."""
    excess = run.metrics["budget.local_excess"]
    advice = against_memorising(design)
    if excess.value > limits.LOCAL_EXCESS and not _rows_needed(excess) and not _could_be_a_label(run):
        reason, advice = _budget_reason(run), [*advice, *_close_call(excess)]
    elif _tied_excess(run, "gross") > limits.LOCAL_GROSS_EXCESS:
        reason = (
            "The code is tied to the opening, and the gain piles up there: gross excess "
            f"{run.value('budget.gross_excess'):.2f} (local over {limits.LOCAL_GROSS_EXCESS})."
        )
    elif _tied_excess(run, "peak") > limits.LOCAL_EXCESS:
        reason = _peak_reason(run)
    else:
        return None
    return _verdict("local", [reason, *_supporting_reasons(run)], advice)


def _could_be_a_label(run: Run) -> bool:
    return (
        "budget.label" not in run.metrics
        and not BUDGET.details_of(run).tied_to_opening
        and run.metrics["budget.length"].value < run.metrics["budget.opening"].value < limits.MOST_LABEL_NATS
    )


def _too_close_to_tell(run: Run) -> Verdict | None:
    excess = run.metrics["budget.local_excess"]
    if rows := _rows_needed(excess):
        return _unsettled(
            run,
            f"{excess.n} rows are too few to place the local excess ({excess.value:.2f}).",
            _more_rows(rows),
        )
    if excess.value > limits.LOCAL_EXCESS:  # but it could be a label
        reason = (
            "The gain piles up on the opening, but the code follows the words wherever they stand: it may hold "
            "a class that the opening gives away."
        )
        return _unsettled(run, reason, f"Give labelled rows: {run.skipped['budget.label']}.")
    return None


def _global_or_mixed(run: Run, design: Design) -> Verdict:
    excess = run.metrics["budget.local_excess"]
    reasons, close = [_budget_reason(run), *_supporting_reasons(run)], _close_call(excess)
    if excess.value >= limits.GLOBAL_EXCESS:
        return _verdict("mixed", reasons, [against_memorising(design)[0], *close])
    if _tied_excess(run, "peak") >= limits.GLOBAL_EXCESS:
        advice = "`probe saliency` shows which words move z."
        return _verdict("mixed", [_peak_reason(run), *reasons], [advice, *close])
    if BUDGET.details_of(run).has_slots:
        reason = "The latent grows with the text, so an even gain may be a partial copy and no summary."
        return _verdict("mixed", [reason, *reasons], ["`probe samples` shows how much of a text comes back."])
    if why := why_label_is_unchecked(run):
        advice = "Mend the labels, or judge without them: --label-column none."
        return _verdict(
            "inconclusive",
            [f"Whether z predicts the label is not known: {why.rstrip('.')}.", *reasons],
            [advice],
        )
    if predicts_label(run) is False:
        advice = "z holds something other than the label: `probe content` shows what."
        return _verdict("mixed", reasons, [advice, *close])
    if BUDGET.baseline_of(run) == "stand-in" and _rate(run) is None:
        reasons.append("Without a decoder or a rate, a summary cannot be told from a copy of the text.")
    return _verdict(
        "global", reasons, [*close, "Keep it that way: `probe init` writes limits for `probe gate`."]
    )


def _unsettled(run: Run, reason: str, advice: str) -> Verdict:
    return _verdict("inconclusive", [reason, *_label_reasons(run)], [advice])


def _rate(run: Run) -> float | None:
    return run.value("likelihood.rate" if "likelihood.rate" in run.metrics else "content.upper_bound")


def predicts_label(run: Run) -> bool | None:
    """By `ssl`, or else by `content`. None if neither measured it."""
    nats = run.metrics.get("content.label_lower_bound")
    if (found := SSL.predicts_label(run)) is None and nats is not None:
        return (nats.low or 0) > limits.LABEL_NATS
    return found


def why_label_is_unchecked(run: Run) -> str | None:
    """None if it was checked, or if the rows have no labels."""
    reason = run.skipped.get("ssl") or run.why_missing("content.label_lower_bound")
    return None if predicts_label(run) is not None or reason == NO_LABELS else reason


def _tied_excess(run: Run, kind: Literal["gross", "peak"]) -> float:
    """An excess with the label and the topic left in counts only if the code is a function of that place, and
    holds more than the label. Otherwise that place is just where the corpus gives them away."""
    details = BUDGET.details_of(run)
    tied = details.tied_to_peak if kind == "peak" else details.tied_to_opening
    label_share = (run.value("budget.label") or 0) / run.metrics["budget.total"].value
    return (run.value(f"budget.{kind}_excess") or 0) if tied and label_share < limits.MOSTLY_LABEL else 0


def _rows_needed(excess: Metric) -> int | None:
    """Too few rows are under the minimum, or leave an interval that reaches both `global` and `local`."""
    rows = excess.n or 0
    if excess.low is None or excess.high is None or rows < limits.MIN_VERDICT_ROWS:
        return _USUAL_ROWS
    if excess.low < limits.GLOBAL_EXCESS and excess.high > limits.LOCAL_EXCESS:
        too_wide = (excess.high - excess.low) / (limits.LOCAL_EXCESS - limits.GLOBAL_EXCESS)
        return 100 * (int(2 * rows * too_wide**2) // 100 + 1)
    return None


def _more_rows(rows: int) -> str:
    return f"Evaluate about {rows:,} distinct rows or more (--limit {rows})."


def _close_call(excess: Metric) -> list[str]:
    return [
        f"This is a close call: the limit of {limit} lies inside the local excess's interval. --full narrows it."
        for limit in (limits.GLOBAL_EXCESS, limits.LOCAL_EXCESS)
        if excess.low is not None and excess.high is not None and excess.low < limit < excess.high
    ]


def _budget_reason(run: Run) -> str:
    total, opening, length = (run.metrics[f"budget.{name}"].value for name in ("total", "opening", "length"))
    saver = "can be read from z" if BUDGET.baseline_of(run) == "stand-in" else "z saves the decoder"
    return (
        f"Of {total:.1f} nats that {saver}, {round(opening + length, 1) + 0:.1f} go to the first three words and "
        f"the length: {_against_limits(run, 'local')}."
    )


def _peak_reason(run: Run) -> str:
    place = BUDGET.details_of(run).peak
    return f"The code is tied to {place}, and the gain piles up there: {_against_limits(run, 'peak')}."


def _against_limits(run: Run, kind: str) -> str:
    value = round(run.metrics[f"budget.{kind}_excess"].value, 2) + 0
    return (
        f"{kind} excess {value:.2f} (global under {limits.GLOBAL_EXCESS}, local over {limits.LOCAL_EXCESS})"
    )


def _supporting_reasons(run: Run) -> list[str]:
    return [*_memorization_reasons(run), *_label_reasons(run)]


def _memorization_reasons(run: Run) -> list[str]:
    first, length = run.value("memorization.first_word"), run.value("memorization.length")
    if first is None or length is None:
        return []
    sentence = f"Reconstructions keep the first word {first:.0%} and the length {length:.0%} of the time"
    for suffix, source in (("label_only", "the label alone"), ("other", "chance")):
        floors = [run.value(f"memorization.{name}_{suffix}") for name in ("first_word", "length")]
        if None not in floors:
            return [f"{sentence}; {source} would give {floors[0]:.0%} and {floors[1]:.0%}."]
    return [f"{sentence}."]


def _label_reasons(run: Run) -> list[str]:
    if (name := SSL.best_score(run)) is None:
        return []
    regime, mu = name.rpartition("_")[2], run.value(name.replace(".z.", ".mu."))
    verb = "predicts" if predicts_label(run) else "does not clearly predict"
    labels = "all labels" if regime == "all" else f"{regime} labels a class"
    from_mu = "" if mu is None else f", μ {mu:.2f}"
    return [
        f"z {verb} the label: F1 {run.value(name):.2f} with {labels} "
        f"(chance {chance_of(run, name):.2f}{from_mu})."
    ]
