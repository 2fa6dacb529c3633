"""One word for what the latent holds, the findings behind it, and what to try next."""

from dataclasses import dataclass, field

from vaeprobe.protocols import ModelInfo
from vaeprobe.results import Findings, Metric
from vaeprobe.results import thresholds as limits

_REMEDIES = [
    "Train the encoder with a unigram decoder first, freeze it, then train the LSTM decoder: "
    "`probe train LSTM-max-LSTM-PreUni`. In Bosc & Vincent this memorised least.",
    "Or take word order away from the encoder (`BoW-max-LSTM`), or freeze a language model as the encoder "
    "(`LSTM-avg-LSTM-PreLM`).",
]
_AGAINST_COLLAPSE = [
    "Give the KL term free bits (a target rate of 2 to 8 nats) and pretrain the encoder: "
    "`probe train LSTM-max-LSTM-PreUni`.",
    "Do not judge this model by μ: it can predict the label while the decoder gets nothing.",
]


@dataclass(frozen=True)
class Verdict:
    name: str | None
    reasons: list[str]
    advice: list[str] = field(default_factory=list)


def judge(findings: Findings, info: ModelInfo) -> Verdict:
    if info.sees_source:
        return Verdict(None, ["The decoder also sees the source, so z need not hold the sentence."])
    if not info.has_latent:
        return Verdict(None, ["This is a language model: it has no latent."], ["Use it as --baseline."])
    rate, gain = findings.value("likelihood.rate"), findings.value("position.total_gain")
    if any(nats is not None and nats < limits.COLLAPSED_NATS for nats in (rate, gain)):
        return Verdict(
            "collapsed", [_collapse_reason(rate, gain), *_label_reasons(findings)], _AGAINST_COLLAPSE
        )

    edge = findings.metrics.get("position.edge_excess")
    if edge is None:
        missing = findings.why_missing("position.edge_excess") or "it was not measured"
        advice = ["Train a baseline with `probe train LSTM-LM --like CHECKPOINT` and pass it as --baseline."]
        reasons = [f"The gain by position is not known. {missing[0].upper()}{missing[1:].rstrip('.')}."]
        return Verdict(
            "inconclusive", [*reasons, *_label_reasons(findings)], advice * ("--baseline" in missing)
        )
    if rows := _rows_needed(edge):
        reason = f"{edge.n} rows are too few to place the edge excess ({edge.value:.2f})."
        return Verdict("inconclusive", [reason], [f"Evaluate about {rows:,} rows or more (--limit {rows})."])

    reasons = [_edge_reason(findings, edge), *_memorization_reasons(findings), *_label_reasons(findings)]
    advice = _close_call(edge)
    if edge.value > limits.LOCAL_EDGE_EXCESS:
        return Verdict("local", reasons, [*_REMEDIES, *advice])
    if edge.value < limits.GLOBAL_EDGE_EXCESS and predicts_label(findings) is not False:
        return Verdict(
            "global", reasons, [*advice, "Keep it that way: `probe init` writes limits for `probe gate`."]
        )
    if edge.value < limits.GLOBAL_EDGE_EXCESS:
        return Verdict(
            "mixed", reasons, ["z holds something other than the label: `probe content` shows what.", *advice]
        )
    return Verdict("mixed", reasons, [_REMEDIES[0], *advice])


def predicts_label(findings: Findings) -> bool | None:
    """Whether z beats chance in any regime; None without labels."""
    scores = [metric for name, metric in findings.metrics.items() if name.startswith("ssl.z.f1_")]
    if not scores:
        return None
    return any(
        (score.low or 0) > findings.metrics["ssl.chance"].value + limits.LABEL_MARGIN for score in scores
    )


def _rows_needed(edge: Metric) -> int | None:
    """Too few rows are under the minimum, or leave an interval that reaches both `global` and `local`."""
    rows = edge.n or 0
    if edge.low is None or edge.high is None or rows < limits.MIN_VERDICT_ROWS:
        return 4 * limits.MIN_VERDICT_ROWS
    if edge.low < limits.GLOBAL_EDGE_EXCESS and edge.high > limits.LOCAL_EDGE_EXCESS:
        too_wide = (edge.high - edge.low) / (limits.LOCAL_EDGE_EXCESS - limits.GLOBAL_EDGE_EXCESS)
        return 100 * (int(2 * rows * too_wide**2) // 100 + 1)
    return None


def _close_call(edge: Metric) -> list[str]:
    return [
        f"This is a close call: the limit of {limit} lies inside the edge excess's interval. --full narrows it."
        for limit in (limits.GLOBAL_EDGE_EXCESS, limits.LOCAL_EDGE_EXCESS)
        if edge.low is not None and edge.high is not None and edge.low < limit < edge.high
    ]


def _collapse_reason(rate: float | None, gain: float | None) -> str:
    parts = [] if rate is None else [f"the rate is {rate:.3f} nats a document"]
    parts += [] if gain is None else [f"z saves the decoder {round(gain, 3) + 0:.3f} nats"]
    return f"The decoder gets next to nothing from z: {' and '.join(parts)} (limit {limits.COLLAPSED_NATS})."


def _edge_reason(findings: Findings, edge: Metric) -> str:
    first, end, total = (
        findings.metrics[f"position.{name}_gain"].value for name in ("first_word", "end", "total")
    )
    return (
        f"Of {total:.1f} nats that z saves, {first:.1f} go to the first word and {end:.1f} to the end: edge excess "
        f"{edge.value:.2f} (global under {limits.GLOBAL_EDGE_EXCESS}, local over {limits.LOCAL_EDGE_EXCESS})."
    )


def _memorization_reasons(findings: Findings) -> list[str]:
    first, length = findings.value("memorization.first_word"), findings.value("memorization.length")
    if first is None or length is None:
        return []
    sentence = f"Reconstructions keep the first word {first:.0%} and the length {length:.0%} of the time"
    for suffix, source in (("label_only", "the label alone"), ("other", "chance")):
        floors = [findings.value(f"memorization.{name}_{suffix}") for name in ("first_word", "length")]
        if None not in floors:
            return [f"{sentence}; {source} would give {floors[0]:.0%} and {floors[1]:.0%}."]
    return [f"{sentence}."]


def _label_reasons(findings: Findings) -> list[str]:
    scores = {name: metric.value for name, metric in findings.metrics.items() if name.startswith("ssl.z.f1_")}
    if not scores:
        return []
    name = max(scores, key=scores.__getitem__)
    regime, mu = name.rpartition("_")[2], findings.value(name.replace(".z.", ".mu."))
    verb = "predicts" if predicts_label(findings) else "does not clearly predict"
    labels = "all labels" if regime == "all" else f"{regime} labels a class"
    from_mu = "" if mu is None else f", μ {mu:.2f}"
    return [
        f"z {verb} the label: F1 {scores[name]:.2f} with {labels} (chance {findings.value('ssl.chance'):.2f}{from_mu})."
    ]
