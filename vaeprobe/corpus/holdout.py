"""Dividing one file's rows into splits."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate
from math import isfinite

from vaeprobe.corpus.documents import Row, Split, hash64, text_identity
from vaeprobe.utils.errors import InputError

Copies = list[Row]  # the rows that have one text


def hold_out(split: Split, shares: Mapping[str, float], seed: int) -> dict[str, list[Row]]:
    """Divide rows about in proportion to `shares`. Each goes by a hash of the seed and its own text, so that
    copies stay together, and editing, adding or reordering rows moves no other.

    Only where that would leave a part empty, or without a class that it can expect, is a text moved there.
    Rows are unchanged, so they keep their keys and their noise, and parts are in key order.
    """
    if not all(isfinite(share) and share >= 0 for share in shares.values()) or not any(shares.values()):
        raise InputError(f"Cannot divide rows by the shares {dict(shares)}.", "Give positive shares.")
    wanted = {name: shares[name] / sum(shares.values()) for name in sorted(shares) if shares[name] > 0}
    names, bounds = list(wanted), list(accumulate(wanted.values()))[:-1]
    by_hash: defaultdict[int, Copies] = defaultdict(list)
    for row in split.rows:
        by_hash[hash64(f"{seed}\0{text_identity(row.text)}")].append(row)
    if len(by_hash) < len(wanted):
        raise InputError(
            f"{split.path or 'The corpus'} has too few different texts to divide into {', '.join(wanted)}.",
            "Give more rows, or a separate file with --train.",
        )

    by_label: defaultdict[str, dict[str, list[Copies]]] = defaultdict(lambda: {name: [] for name in names})
    for value, copies in sorted(by_hash.items()):
        label = min(row.label or "" for row in copies)
        by_label[label][names[bisect(bounds, value / 2**64)]].append(copies)
    parts: dict[str, list[Copies]] = {name: [] for name in shares}
    for own in by_label.values():
        size = sum(map(len, own.values()))
        _fill(
            own,
            [name for name, share in wanted.items() if share * size >= 1 or share == max(wanted.values())],
        )
        for name in names:
            parts[name] += own[name]
    _fill(parts, names)
    return {name: sorted(row for copies in part for row in copies) for name, part in parts.items()}


def _fill(parts: dict[str, list[Copies]], names: list[str]) -> None:
    """Each of the named parts that is empty takes a text from one that can spare it."""
    for name in names:
        if not parts[name]:
            giver = max(parts, key=lambda other: len(parts[other]) - (other in names) / 2)
            parts[name].append(parts[giver].pop())
