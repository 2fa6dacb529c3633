"""What is probably wrong with labels that no classifier can be scored on.

A report keeps only the cause of a refusal, so these phrases carry their fix with them.
"""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from vaeprobe.corpus import Row
from vaeprobe.corpus.profiles import NUMBER

RARE_ROWS = 5  # the smallest regime needs as many of each class
FEW_CLASSES = 10  # a scale of half stars has as many
GIVE_CLASSES = "give classes or --label-column none"


def counted(rows: Sequence[Row]) -> Counter[str]:
    return Counter(str(row.label) for row in rows)


def are_scores(counts: Counter[str]) -> bool:
    """Numbers, with more rare values than a typo or two would explain."""
    rare = sum(rows < RARE_ROWS for rows in counts.values())
    many = len(counts) > FEW_CLASSES or 2 * len(counts) > counts.total()
    return many and rare > max(2, len(counts) / 10) and all(map(NUMBER.fullmatch, counts))


def are_continuous(counts: Counter[str]) -> bool:
    """Whole numbers may also be the names of many classes; fractions hardly are."""
    return are_scores(counts) and not all(label.lstrip("+-").isdecimal() for label in counts)


def scores_fault(counts: Counter[str]) -> str:
    examples = ", ".join(sorted(counts)[:: max(len(counts) // 3, 1)][:3])
    return (
        f"the labels look like continuous scores ({len(counts):,} values such as {examples}); {GIVE_CLASSES}"
    )


def if_rare(label: str, counts: Counter[str]) -> str:
    """The remedy, as the end of a sentence, if the label is rarer than a class can be."""
    return f"; {remedy(label, counts)}" if counts[label] < RARE_ROWS else ""


def remedy(label: str, counts: Counter[str]) -> str:
    """For a label that has too few rows among `counts`, or none."""
    if are_scores(counts):
        return f"if the labels are continuous scores, {GIVE_CLASSES}"
    usual = sorted(other for other, rows in counts.items() if rows >= RARE_ROWS * max(counts[label], 1))
    if near := get_close_matches(label, usual, n=1):
        return f"if {label!r} is a typo for {near[0]!r}, correct it"
    return f"correct or remove the rows labelled {label!r}, or add training rows"
