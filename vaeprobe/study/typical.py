"""The rows that stand for the corpus. A ratio of totals would follow one overlong row, and wait for it."""

import numpy as np

from vaeprobe.corpus import Row
from vaeprobe.corpus.documents import text_identity
from vaeprobe.study import DECODED_ROWS, Study

OVERLONG = 5  # times the length that nine rows in ten keep to
LEAST_OVERLONG_CHARACTERS = 500


def distinct_rows(study: Study) -> list[Row]:
    """One row of each text, in the order of `Split.shuffled`, without the overlong ones."""

    def gather() -> list[Row]:
        first: dict[str, Row] = {}
        for row in study.read().shuffled:
            first.setdefault(text_identity(row.text), row)
        return [row for row in first.values() if not is_overlong(study, row)]

    return study.shared("distinct rows", gather)


def is_overlong(study: Study, row: Row) -> bool:
    def limit() -> float:
        sizes = [len(each.text) for each in study.read().shuffled[:DECODED_ROWS]]
        return max(OVERLONG * float(np.quantile(sizes, 0.9, method="higher")), LEAST_OVERLONG_CHARACTERS)

    return len(row.text) > study.shared("overlong from", limit)


def overlong_warnings(study: Study) -> list[str]:
    found = [(number, row) for number, row in enumerate(study.read().rows, 1) if is_overlong(study, row)]
    if not found:
        return []
    number, row = max(found, key=lambda each: len(each[1].text))
    others = f" So are {len(found) - 1:,} more." if len(found) > 1 else ""
    return [
        f"Row {number:,} ({row.text[:40]!r}...) has {len(study.unit.split(row.text)):,} words, and is far longer "
        f"than the typical text.{others} The verdict, the check of fitness and the gains leave such rows out."
    ]
