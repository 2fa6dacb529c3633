"""The rows that a run trains and validates on, and the record of where they came from."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vaeprobe.corpus import NAMED_CORPORA, SPLITS, Corpus, Row, Split, hash64, hold_out
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import digest, write_text

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 10_000
MIN_VALID_ROWS = 500  # --limit shrinks validation too, but not below this

Division = Callable[[Split, Mapping[str, float], int], dict[str, list[Row]]]


@dataclass(frozen=True)
class TrainingData:
    train: Sequence[Row]
    valid: Sequence[Row]
    places: Mapping[str, Path | str]  # each split's file, or the corpus's name
    columns: Mapping[str, str] = field(default_factory=dict)
    carved: Mapping[str, Sequence[Row]] = field(default_factory=dict)  # splits that exist in no file yet
    notes: Sequence[str] = ()

    @cached_property
    def sha256(self) -> str:
        return digest([[(row.text, row.references) for row in rows] for rows in (self.train, self.valid)])

    def write_carved(self) -> None:
        for name, rows in self.carved.items():
            write_text(Path(self.places[name]), "".join(map(_json_line, rows)))

    def record(self, checkpoint: Path) -> dict[str, dict[str, Any]]:
        """Where each split is, in a way that survives moving the checkpoint and the data together."""
        return {
            name: {"name": place} if isinstance(place, str) else _file_record(place, checkpoint)
            for name, place in self.places.items()
        }


def training_data(
    corpus: Corpus,
    folder: Path,
    *,
    limit: int | None = None,
    columns: Mapping[str, str] | None = None,
    divide: Division = hold_out,
) -> TrainingData:
    """Hold out whatever the corpus lacks. If that is its test split, the new splits go to `folder`.

    Probes must find rows that training never saw, and in one file they could not tell which those are.
    """
    if "train" not in corpus:
        raise InputError(f"{corpus.source} has no train split.", "Add train.tsv, or give one file as --data.")
    whole = corpus["train"]
    named = corpus.source.startswith(NAMED_CORPORA)
    places: dict[str, Path | str] = (
        {name: corpus.source for name in SPLITS if name in corpus} if named else dict(corpus.files)
    )
    notes = list(whole.notes)
    carved: dict[str, list[Row]] = {}
    if "valid" in corpus:
        train, valid = whole.shuffled, corpus["valid"].shuffled
    else:
        share = min(HELD_OUT_SHARE, MAX_HELD_OUT_ROWS / len(whole))
        held = dict.fromkeys(["valid"] if "test" in corpus else ["valid", "test"], share)
        parts = divide(whole, {"train": 1 - sum(held.values()), **held}, 0)
        train, valid = parts["train"], parts["valid"]
        notes.append("Held out: " + " and ".join(f"{len(parts[name]):,} {name} rows" for name in held) + ".")
        if "test" in held:
            carved, columns = parts, None
            places = {name: folder / f"{name}.jsonl" for name in parts}
            notes.append(f"The three splits are in {folder}, where probes will look for them.")
    if limit is not None:
        train, valid = train[:limit], valid[: max(limit, MIN_VALID_ROWS)]
    return TrainingData(train, valid, places, columns or {}, carved, notes)


def dealt_in_turn(split: Split, shares: Mapping[str, float], seed: int) -> dict[str, list[Row]]:
    """How rows were held out before `hold_out` went by hashes. A run that began so must keep its rows."""
    by_text, by_label = defaultdict(list), defaultdict(list)
    for row in split.rows:
        by_text[row.text].append(row)
    for text in sorted(by_text, key=lambda text: hash64(f"{seed}\0{text}")):
        by_label[min(row.label or "" for row in by_text[text])].append(by_text[text])
    parts: dict[str, list[list[Row]]] = {name: [] for name in sorted(shares)}
    owed = dict.fromkeys(parts, 0.0)
    for _, groups in sorted(by_label.items()):
        for name in owed:
            owed[name] += shares[name] / sum(shares.values()) * sum(map(len, groups))
        for group in groups:
            parts[name := max(owed, key=owed.__getitem__)].append(group)
            owed[name] -= len(group)
    for part in parts.values():
        part += [] if part else [max(parts.values(), key=len).pop()]
    return {name: sorted(row for group in groups for row in group) for name, groups in parts.items()}


def _json_line(row: Row) -> str:
    fields: dict[str, object] = {"text": row.text}
    if row.label is not None:
        fields["label"] = row.label
    if row.references:
        fields["references"] = row.references
    return json.dumps(fields) + "\n"


def _file_record(path: Path, checkpoint: Path) -> dict[str, Any]:
    path = path.parent.resolve() / path.name
    record: dict[str, Any] = {"path": str(path), "bytes": path.stat().st_size if path.is_file() else None}
    if path.anchor == checkpoint.resolve().anchor:
        record["relative"] = Path(os.path.relpath(path, checkpoint.resolve().parent)).as_posix()
    return record
