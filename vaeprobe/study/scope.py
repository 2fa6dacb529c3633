"""Why a study is made, which decides how much work each probe does."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from vaeprobe.corpus import Row
from vaeprobe.results import Run


@dataclass(frozen=True)
class Scope:
    overview: bool = False  # a verdict is wanted, so each probe keeps to a time budget
    brief: Collection[str] = ()  # the probes of an overview that nobody named, which do less still
    verdict_only: bool = False  # nothing is shown of those, so they measure only what the verdict needs
    earlier: Run | None = None  # what the numbers will be compared with, so its rows and samples are taken
    least_rows: int = 0  # that a verdict must rest on, where the data has them
    baseline: str | None = None  # the kind that the other runs of a comparison have

    def only_decides(self, probe: str) -> bool:
        return self.verdict_only and probe in self.brief

    def earlier_row_count(self, metric: str, rows: Sequence[Row]) -> int | None:
        """How many of `rows`, from the first, cover those of the earlier run's metric."""
        if self.earlier is None or metric not in self.earlier.per_document:
            return None
        hashes = set(self.earlier.row_hashes[self.earlier.per_document[metric].rows])
        return max((at for at, row in enumerate(rows, 1) if f"{row.key:016x}" in hashes), default=None)

    def earlier_count(self, probe: str, field: str) -> int | None:
        found = self.earlier.details.get(probe, {}).get(field) if self.earlier else None
        return found if type(found) is int and found > 1 else None
