"""What probes return: plain data that can be saved, drawn and judged without the model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from typing_extensions import TypeVar

from vaeprobe.corpus.documents import Row, distinct_texts, hash64, text_identity
from vaeprobe.results.statistics import Estimate
from vaeprobe.settings.options import validator_of
from vaeprobe.utils.files import digest

FORMAT_VERSION = 1
VERDICTS = ("unfit", "collapsed", "copy", "inconclusive", "local", "global", "mixed")
_NOT_FINITE = "it is not finite"

Number = int | float  # a count stays whole when it is read back
Details = TypeVar("Details", default=Any)
Stored = TypeVar("Stored")
_NONE: Any = None


@dataclass(frozen=True)
class Metric:
    """A value, its 95% interval where it has one, and the number of distinct texts behind it."""

    value: Number
    low: float | None = None
    high: float | None = None
    n: int | None = None


@dataclass(frozen=True)
class PerDocument:
    rows: str  # a key of `row_hashes`
    values: list[Number]  # their mean is the metric


@dataclass
class Findings(Generic[Details]):
    """One probe's results. Every key starts with the probe's name."""

    metrics: dict[str, Metric] = field(default_factory=dict)
    series: dict[str, list[float | None]] = field(default_factory=dict)
    details: Details = _NONE  # a dataclass of whatever else its view draws
    skipped: dict[str, str] = field(default_factory=dict)  # a probe or a metric, and why
    not_finite: list[str] = field(default_factory=list)  # the skipped metrics that were NaN or infinite
    warnings: list[str] = field(default_factory=list)
    per_document: dict[str, PerDocument] = field(default_factory=dict)
    row_hashes: dict[str, list[str]] = field(default_factory=dict)
    text_hashes: dict[str, list[str]] = field(default_factory=dict)  # likewise, where a text is repeated
    verdict: str | None = None
    reasons: list[str] = field(default_factory=list)  # the findings behind the verdict
    advice: list[str] = field(default_factory=list)

    def add(self, name: str, estimate: Estimate, rows: Sequence[Row]) -> None:
        """An estimate with one per-document value for each of `rows`. Copies of a text count once."""
        estimate = estimate.by_text(rows)
        numbers = (estimate.value, estimate.low, estimate.high)
        if not all(number is None or math.isfinite(number) for number in numbers):
            self._skip_not_finite(name)
            return
        hashes = [f"{row.key:016x}" for row in rows]
        key = digest(hashes)[:12]
        self.row_hashes[key] = hashes
        self.metrics[name] = Metric(*numbers, count := distinct_texts(rows))
        if count < len(rows) and key not in self.text_hashes:
            self.text_hashes[key] = [f"{hash64(text_identity(row.text)):016x}" for row in rows]
        self.per_document[name] = PerDocument(
            key, [_rounded(value) for value in estimate.per_document.tolist()]
        )

    def add_value(self, name: str, value: float, n: Sequence[Row] | int | None = None) -> None:
        """A count or other number that has no interval. `n` is the rows behind it, or a number of draws."""
        n = distinct_texts(n) if isinstance(n, Sequence) else n
        if math.isfinite(value):
            self.metrics[name] = Metric(value if isinstance(value, int) else float(value), n=n)
        else:
            self._skip_not_finite(name)

    def add_series(self, name: str, values: Iterable[float | None]) -> None:
        self.series[name] = [float(x) if x is not None and math.isfinite(x) else None for x in values]

    def skip(self, names: Iterable[str], reason: str) -> None:
        self.skipped.update(dict.fromkeys(names, reason))

    def _skip_not_finite(self, name: str) -> None:
        self.skipped[name] = _NOT_FINITE
        self.not_finite.append(name)

    def merge(self, other: "Findings") -> None:
        """All but the details."""
        for name in ("metrics", "series", "skipped", "per_document", "row_hashes", "text_hashes"):
            getattr(self, name).update(getattr(other, name))
        self.not_finite += [name for name in other.not_finite if name not in self.not_finite]
        self.warnings += [warning for warning in other.warnings if warning not in self.warnings]
        if other.reasons:
            self.verdict, self.reasons, self.advice = other.verdict, other.reasons, other.advice

    def value(self, name: str) -> float | None:
        return self.metrics[name].value if name in self.metrics else None

    def why_missing(self, name: str) -> str | None:
        """The reason that a metric, or its whole probe, was skipped."""
        return self.skipped.get(name) or self.skipped.get(name.partition(".")[0])


@dataclass(frozen=True)
class Checkpoint:
    path: str | None = None
    sha256: str | None = None
    family: str | None = None
    name: str = ""  # short, and distinct within a report
    vocabulary_sha256: str | None = None
    model: str | None = None  # runs that share `model` and `variant` are seeds of one another
    variant: str = ""
    seed: int | None = None

    def in_group(self, group: Sequence[str]) -> "Checkpoint":
        """`group` is its own value of --group, or empty."""
        if not group:
            return self
        model, _, variant = group[0].partition("/")
        return replace(self, model=model, variant=variant)


@dataclass(frozen=True)
class Data:
    source: str
    split: str
    rows: int
    sha256: dict[str, str]  # of each split that was read


@dataclass
class Run(Findings[dict[str, Any]]):
    """Everything found about one checkpoint."""

    details: dict[str, Any] = field(default_factory=dict)  # each probe's, as they are saved
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    data: Data | None = None
    notes: list[str] = field(default_factory=list)  # what was detected or picked
    # Only where a report gathers runs that were made apart; otherwise the report's hold.
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Stored reports that lack the field have only this reason.
        self.not_finite = self.not_finite or [
            name for name, why in self.skipped.items() if why == _NOT_FINITE
        ]

    def record(self, name: str, findings: Findings) -> None:
        self.merge(findings)
        if (details := findings.details) is not None:
            stored = validator_of(type(details)).dump_python(details, by_alias=True, exclude_defaults=True)
            self.details[name] = stored

    @property
    def rows_by_probe(self) -> dict[str, int]:
        """Only metrics with an interval are sure to count evaluated rows, and not training rows or samples."""
        counts = sorted(
            (each.n, name) for name, each in self.metrics.items() if each.n and each.low is not None
        )
        return {name.partition(".")[0]: count for count, name in counts}

    def details_as(self, name: str, kind: type[Stored]) -> Stored:
        details: Stored = validator_of(kind).validate_python(self.details[name])
        return details


@dataclass
class Results:
    """What a report holds. `vaeprobe.Report` adds the methods that save and draw it."""

    probes: list[str]
    runs: list[Run]
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    groups: list[dict[str, Any]] = field(default_factory=list)  # summaries over seeds
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def flat(self, run: int = 0) -> dict[str, float]:
        """One run's values by metric name, for a logger."""
        return {name: metric.value for name, metric in self.runs[run].metrics.items()}

    def standalone_runs(self) -> list[Run]:
        """Copies of the runs that each carry their settings and versions."""
        return [
            replace(run, settings=run.settings or self.settings, versions=run.versions or self.versions)
            for run in self.runs
        ]


def _rounded(value: float) -> float:
    """Six digits keep reports small, far inside any interval."""
    return int(value) if value.is_integer() and abs(value) < 1e6 else float(f"{value:.6g}")
