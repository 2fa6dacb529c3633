"""One word for what the latent holds, the findings behind it, and what to try next."""

from dataclasses import dataclass, field
from statistics import median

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


@dataclass(frozen=True)
class _Scale:
    """A measure of leaning to the edges, with its limits."""

    title: str
    global_under: float
    local_over: float

    def describe(self, value: float) -> str:
        return f"{self.title} {value:.2f} (global under {self.global_under}, local over {self.local_over})"


_EXCESS = _Scale("edge excess", limits.GLOBAL_EDGE_EXCESS, limits.LOCAL_EDGE_EXCESS)
_LEAN = _Scale("edge lean", limits.GLOBAL_EDGE_LEAN, limits.LOCAL_EDGE_LEAN)


def judge(findings: Findings, info: ModelInfo) -> Verdict:
    if info.sees_source:
        return Verdict(None, ["The decoder also sees the source, so z need not hold the sentence."])
    if not info.has_latent and info.recorded:
        return Verdict(None, ["The file holds reconstructions but no latents."])
    if not info.has_latent:
        return Verdict(None, ["This is a language model: it has no latent."], ["Use it as --baseline."])
    if info.paraphraser:
        return Verdict(None, ["The decoder writes a paraphrase, so it need not keep the source's words."])
    edge = findings.metrics.get("position.edge_excess")
    if edge is not None:
        reason = _edge_reason(findings, edge)
        return _collapse(findings) or _place(findings, edge, _EXCESS, [reason], _gain_peak(findings))

    verdict = judge_content(findings)
    if verdict.name == "collapsed":
        return verdict
    missing = findings.why_missing("position.edge_excess") or "it was not measured"
    reason = f"The gain by position is not known. {_sentence(missing)}"
    advice = ["Train a baseline with `probe train LSTM-LM --like CHECKPOINT` and pass it as --baseline."]
    return Verdict(
        verdict.name, [*verdict.reasons, reason], verdict.advice + advice * ("--baseline" in missing)
    )


def judge_content(findings: Findings) -> Verdict:
    """From the encoder alone. It shows what z holds, which may be more than a decoder uses."""
    if verdict := _collapse(findings):
        return verdict
    lean = findings.metrics.get("content.edge_lean")
    if lean is None:
        missing = findings.why_missing("content.edge_lean")
        reasons = [f"`probe content` cannot place z. {_sentence(missing)}"] if missing else []
        return Verdict("inconclusive", [*reasons, *_label_reasons(findings)])
    edges, inner = (max(findings.metrics[f"content.{name}_share"].value, 0) for name in ("edge", "inner"))
    reason = (
        f"From the encoder alone, z tells at least {edges:.0%} of the first word and the length, "
        f"and {inner:.0%} of the other words: {_LEAN.describe(lean.value)}."
    )
    return _place(findings, lean, _LEAN, [reason], _content_peak(findings))


def predicts_label(findings: Findings) -> bool | None:
    """Whether z beats chance in any regime; None without labels."""
    scores = [metric for name, metric in findings.metrics.items() if name.startswith("ssl.z.f1_")]
    if not scores:
        nats = findings.metrics.get("content.label_lower_bound")
        return None if nats is None else (nats.low or 0) > limits.LABEL_NATS
    return any(
        (score.low or 0) > findings.metrics["ssl.chance"].value + limits.LABEL_MARGIN for score in scores
    )


def _collapse(findings: Findings) -> Verdict | None:
    rate, gain = findings.value("likelihood.rate"), findings.value("position.total_gain")
    rate = findings.value("content.upper_bound") if rate is None else rate
    if not any(nats is not None and nats < limits.COLLAPSED_NATS for nats in (rate, gain)):
        return None
    return Verdict("collapsed", [_collapse_reason(rate, gain), *_label_reasons(findings)], _AGAINST_COLLAPSE)


def _place(findings: Findings, edge: Metric, scale: _Scale, reasons: list[str], peak: str | None) -> Verdict:
    """`peak` says so if z serves one inner word above all."""
    if rows := _rows_needed(edge, scale):
        reason = f"{edge.n} rows are too few to place the {scale.title} ({edge.value:.2f})."
        return Verdict("inconclusive", [reason], [f"Evaluate about {rows:,} rows or more (--limit {rows})."])
    reasons = [*reasons, *_memorization_reasons(findings), *_label_reasons(findings)]
    advice = _close_call(edge, scale)
    if edge.value > scale.local_over:
        return Verdict("local", reasons, [*_REMEDIES, *advice])
    if edge.value >= scale.global_under:
        return Verdict("mixed", reasons, [_REMEDIES[0], *advice])
    if peak:
        return Verdict("mixed", [*reasons, peak], ["`probe saliency` shows which words move z.", *advice])
    if predicts_label(findings) is False:
        return Verdict(
            "mixed", reasons, ["z holds something other than the label: `probe content` shows what.", *advice]
        )
    return Verdict(
        "global", reasons, [*advice, "Keep it that way: `probe init` writes limits for `probe gate`."]
    )


def _gain_peak(findings: Findings) -> str | None:
    """A label's gain also piles up where it first shows, but it removes little of that word's loss."""
    gain, loss = (findings.value(f"position.total_{name}") for name in ("gain", "loss"))
    if not gain or loss is None:
        return None
    for edge, name in (("start", "word {1}"), ("end", "word {0} from the end")):
        series = (
            findings.series.get(f"position.{part}_from_{edge}", []) for part in ("gain", "baseline_loss")
        )
        for at, (own_gain, own_loss) in enumerate(zip(*series, strict=False)):
            if not own_gain or not own_loss:
                continue
            even = own_loss / (loss + gain)
            piled_up = own_gain / gain - even > limits.PEAK_EXCESS * abs(1 - even)
            if piled_up and own_gain > limits.PEAK_IMPROVEMENT * own_loss:
                return (
                    f"But {own_gain / gain:.0%} of the gain falls on {name.format(at, at + 1)}, and removes "
                    f"{own_gain / own_loss:.0%} of its loss."
                )
    return None


def _content_peak(findings: Findings) -> str | None:
    series = findings.series.get("content.word_share", [])
    shares = {at + 1: share for at, share in enumerate(series) if at and share is not None}
    if not shares:
        return None
    word, usual = max(shares, key=shares.__getitem__), median(shares.values())
    if shares[word] - usual <= limits.PEAK_SHARE:
        return None
    return f"But z tells {shares[word]:.0%} of word {word}, against {max(usual, 0):.0%} of a typical word."


def _rows_needed(edge: Metric, scale: _Scale) -> int | None:
    """Too few rows are under the minimum, or leave an interval that reaches both `global` and `local`."""
    rows = edge.n or 0
    if edge.low is None or edge.high is None or rows < limits.MIN_VERDICT_ROWS:
        return 4 * limits.MIN_VERDICT_ROWS
    if edge.low < scale.global_under and edge.high > scale.local_over:
        too_wide = (edge.high - edge.low) / (scale.local_over - scale.global_under)
        return 100 * (int(2 * rows * too_wide**2) // 100 + 1)
    return None


def _close_call(edge: Metric, scale: _Scale) -> list[str]:
    return [
        f"This is a close call: the limit of {limit} lies inside the {scale.title}'s interval. "
        "--full narrows it."
        for limit in (scale.global_under, scale.local_over)
        if edge.low is not None and edge.high is not None and edge.low < limit < edge.high
    ]


def _sentence(reason: str) -> str:
    return f"{reason[0].upper()}{reason[1:].rstrip('.')}."


def _collapse_reason(rate: float | None, gain: float | None) -> str:
    parts = [] if rate is None else [f"the rate is {rate:.3f} nats a document"]
    parts += [] if gain is None else [f"z saves the decoder {round(gain, 3) + 0:.3f} nats"]
    return f"The decoder gets next to nothing from z: {' and '.join(parts)} (limit {limits.COLLAPSED_NATS})."


def _edge_reason(findings: Findings, edge: Metric) -> str:
    first, end, total = (
        round(findings.metrics[f"position.{name}_gain"].value, 1) + 0
        for name in ("first_word", "end", "total")
    )
    return (
        f"Of {total:.1f} nats that z saves, {first:.1f} go to the first word and {end:.1f} to the end: "
        f"{_EXCESS.describe(edge.value)}."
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
    nats, left = (findings.value(f"content.label_{name}") for name in ("lower_bound", "left"))
    if nats is None or left is None:
        return _f1_reasons(findings)
    return [
        *_f1_reasons(findings),
        f"z tells at least {max(nats, 0):.2f} nats about the label, and adds {max(left, 0):.2f} to what "
        "the first three words and the length tell.",
    ]


def _f1_reasons(findings: Findings) -> list[str]:
    scores = {name: metric.value for name, metric in findings.metrics.items() if name.startswith("ssl.z.f1_")}
    if not scores:
        return []
    name = max(scores, key=scores.__getitem__)
    regime, mu = name.rpartition("_")[2], findings.value(name.replace(".z.", ".mu."))
    verb = "predicts" if predicts_label(findings) else "does not clearly predict"
    labels = "all labels" if regime == "all" else f"{regime} labels a class"
    from_mu = "" if mu is None else f", μ {mu:.2f}"
    return [
        f"z {verb} the label: F1 {scores[name]:.2f} with {labels} "
        f"(chance {findings.value('ssl.chance'):.2f}{from_mu})."
    ]
