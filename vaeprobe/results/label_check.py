"""What a run's findings say to the question whether z predicts the label."""

from statistics import fmean

from vaeprobe.results.chance import Lead
from vaeprobe.results.report import Findings
from vaeprobe.results.thresholds import LABEL_MARGIN, LABEL_NATS

NO_LABELS = "the evaluated rows have no labels"


def predicts_label(findings: Findings, use: str = "z") -> bool | None:
    """Whether z is clearly above its own regime's chance in any regime; None if that was not measured."""
    if _scores(findings, use):
        return bool(_clear_scores(findings, use))
    nats = findings.metrics.get("content.label_lower_bound")
    return None if nats is None else (nats.low or 0) > LABEL_NATS


def why_unchecked(findings: Findings) -> str | None:
    """Why `predicts_label` has no answer although the rows have labels. None if it has one, or they have none."""
    if predicts_label(findings) is not None:
        return None
    reason = findings.skipped.get("ssl") or findings.why_missing("content.label_lower_bound")
    return None if reason == NO_LABELS else reason


def best_score(findings: Findings, use: str = "z") -> str | None:
    """The name of the F1 to quote: the highest of those that are clearly above chance, or else of all."""
    names = _clear_scores(findings, use) or _scores(findings, use)
    return max(names, key=lambda name: findings.metrics[name].value, default=None)


def chance_of(findings: Findings, name: str) -> float:
    """The chance level of an F1 such as `ssl.z.f1_50`. Older reports have one level for all."""
    levels = [each for each in findings.series.get(name.replace(".f1_", ".chance_"), []) if each is not None]
    return fmean(levels) if levels else findings.metrics["ssl.chance"].value


def _scores(findings: Findings, use: str) -> list[str]:
    return [name for name in findings.metrics if name.startswith(f"ssl.{use}.f1_")]


def _clear_scores(findings: Findings, use: str) -> list[str]:
    names, leads = _scores(findings, use), findings.details.get("ssl", {}).get("leads", {})

    def clear(name: str) -> bool:
        if name in leads:
            return Lead(**leads[name]).clear(len(names))
        return (findings.metrics[name].low or 0) > chance_of(findings, name) + LABEL_MARGIN

    return list(filter(clear, names))
