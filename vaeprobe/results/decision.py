"""What a gate decided. The terminal, every file and the exit code are read from this."""

from dataclasses import dataclass, field
from typing import Literal

from vaeprobe.results.report import Number, Results
from vaeprobe.utils.errors import CheckFailedError

Status = Literal["passed", "warning", "failed"]  # a warning passes, but is too close to call


@dataclass(frozen=True)
class Outcome:
    """One limit on one checkpoint. For `max_drop` and `max_rise`, the numbers are those of the change."""

    checkpoint: str
    name: str  # a metric, `verdict`, `finite` or `fitness`
    rule: str  # such as "max 0.4"
    status: Status
    message: str
    value: Number | None = None
    low: float | None = None
    high: float | None = None
    more_rows: int | None = None  # how many would settle a close call


@dataclass
class GateResults(Results):
    """The measurements, and the outcome of each rule. It is true when the gate passed."""

    outcomes: list[Outcome] = field(default_factory=list)
    against: str | None = None

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "failed"]

    @property
    def passed(self) -> bool:
        return bool(self.outcomes) and not self.failures

    @property
    def summary(self) -> str:
        total, close = len(self.outcomes), sum(outcome.status == "warning" for outcome in self.outcomes)
        checks = f"{total} check{'s' * (total != 1)}"
        if not self.passed:
            return f"Gate failed: {len(self.failures)} of {checks}"
        return f"Gate passed: {checks}" + f", {close} too close to call" * bool(close)

    def raise_for_failures(self) -> None:
        if not self.passed:
            reasons = " ".join(outcome.message for outcome in self.failures)
            raise CheckFailedError(f"{self.summary}. {reasons}")

    def __bool__(self) -> bool:
        return self.passed
