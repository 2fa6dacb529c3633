"""What `probe doctor` finds about one checkpoint."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any, Literal

from vaeprobe.results.report import FORMAT_VERSION, Checkpoint
from vaeprobe.utils.errors import CheckFailedError
from vaeprobe.utils.version import __version__

Status = Literal["passed", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    message: str
    fix: str = ""
    crashed: bool = False  # the adapter's own code raised

    def __str__(self) -> str:
        return f"{self.message} {self.fix}".strip()


@dataclass
class Diagnosis:
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    loaded: bool = True  # if not, the only check is `loading`, which says why
    notes: list[str] = field(default_factory=list)  # what was detected, and from which file
    warnings: list[str] = field(default_factory=list)  # from loading; those of the checks are in `checks`
    checks: list[Check] = field(default_factory=list)
    probes: dict[str, str | None] = field(default_factory=dict)  # why each cannot run; None if it can
    exit_code: int = 0

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.status == "failed"]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    def raise_for_failures(self) -> None:
        if failures := self.failures:
            others = (
                f" (Also failed: {', '.join(check.name for check in failures[1:])}.)" if failures[1:] else ""
            )
            first = failures[0]
            raise CheckFailedError(f"The check {first.name!r} failed. {first.message}{others}", first.fix)


def as_json(diagnoses: Sequence[Diagnosis]) -> dict[str, Any]:
    versions = {"vaeprobe": __version__} | {
        name: version(name) for name in ("torch", "transformers", "numpy")
    }
    entries = [{"passed": diagnosis.passed, **asdict(diagnosis)} for diagnosis in diagnoses]
    return {"format_version": FORMAT_VERSION, "versions": versions, "diagnoses": entries}
