"""Dividing one file's rows into splits."""

from collections import defaultdict
from collections.abc import Mapping
from math import isfinite

from vaeprobe.corpus.documents import Row, Split, hash64
from vaeprobe.utils.errors import InputError


def hold_out(split: Split, shares: Mapping[str, float], seed: int) -> dict[str, list[Row]]:
    """Divide rows in proportion to `shares`, label by label, with equal texts on the same side.

    Every row goes to exactly one part and is otherwise unchanged, so it keeps its key and its noise.
    Parts are in key order and do not depend on the order of the file. A part with a positive share
    is never empty.
    """
    if not all(isfinite(share) and share >= 0 for share in shares.values()) or not any(shares.values()):
        raise InputError(f"Cannot divide rows by the shares {dict(shares)}.", "Give positive shares.")
    total = sum(shares.values())
    wanted = {name: shares[name] / total for name in sorted(shares) if shares[name] > 0}
    strata = _strata(split, seed)
    if sum(map(len, strata)) < len(wanted):
        raise InputError(
            f"{split.path or 'The corpus'} has too few different texts to divide into {', '.join(wanted)}.",
            "Give more rows, or a separate file with --train.",
        )

    parts: dict[str, list[list[Row]]] = {name: [] for name in shares}
    # What rounding leaves owed to a part carries over, so that many small classes do not starve it.
    owed = dict.fromkeys(wanted, 0.0)
    for stratum in strata:
        size = sum(map(len, stratum))
        for name, share in wanted.items():
            owed[name] += share * size
        for group in stratum:
            name = max(owed, key=owed.__getitem__)
            parts[name].append(group)
            owed[name] -= len(group)
    for name in wanted:
        if not parts[name]:
            parts[name].append(max((parts[other] for other in wanted), key=len).pop())
    return {name: sorted(row for group in groups for row in group) for name, groups in parts.items()}


def _strata(split: Split, seed: int) -> list[list[list[Row]]]:
    """For each label, the groups of rows with one text, in an order that only the seed decides."""
    by_text: defaultdict[str, list[Row]] = defaultdict(list)
    for row in split.rows:
        by_text[row.text].append(row)
    by_label: defaultdict[str, list[list[Row]]] = defaultdict(list)
    for text in sorted(by_text, key=lambda text: hash64(f"{seed}\0{text}")):
        group = by_text[text]
        by_label[min(row.label or "" for row in group)].append(group)
    return [by_label[label] for label in sorted(by_label)]
