"""One spelling for each class, within a file and across the splits of a corpus."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

from vaeprobe.corpus import limits
from vaeprobe.corpus.cleaning import COLOUR_CODE
from vaeprobe.corpus.documents import Document, Split
from vaeprobe.corpus.profiles import NUMBER
from vaeprobe.corpus.table import Origin, count, listing, quote
from vaeprobe.utils.errors import InputError

_NO_LABELS = "--label-column none"
_NOT_A_NUMBER = {"nan", "na", "n/a", "#n/a", "null", "none", "?", "-"}


def read_labels(
    cells: Sequence[str], places: Sequence[int], class_names: Mapping[str, str], origin: Origin
) -> Sequence[str] | None:
    """The label of every row; None if no row has one."""
    counts = Counter(cells)
    spelling = {cell: _tidy(cell) for cell in counts}
    if all(
        NUMBER.fullmatch(label) or label.lower() in {"", *_NOT_A_NUMBER} for label in spelling.values()
    ) and any(map(NUMBER.fullmatch, spelling.values())):
        spelling = {cell: label if NUMBER.fullmatch(label) else "" for cell, label in spelling.items()}
    # The `datasets` library writes -1 for a label that is withheld.
    if class_names or (set(spelling.values()) == {"-1"} and len(cells) > 30):
        spelling = {cell: "" if label == "-1" else label for cell, label in spelling.items()}
    if not any(spelling.values()):
        origin.notes.append(
            f"Read {count(len(cells), 'row')} as unlabelled: the label column has no classes."
        )
        return None
    if not all(spelling.values()):
        missing = [place for place, cell in zip(places, cells, strict=True) if not spelling[cell]]
        problem = f"the label is missing ({count(len(missing), 'row')} of {len(cells):,})"
        raise origin.error(problem, f"Label every row, or give {_NO_LABELS}.", missing[0])

    totals: Counter[str] = Counter()
    for cell, label in spelling.items():
        totals[label] += counts[cell]
    usual = _by_class(sorted(totals, key=lambda label: (-totals[label], not label.islower(), label)))
    if len(usual) > limits.MAX_CLASSES:
        problem = f"its {len(usual):,} different labels are over the limit of {limits.MAX_CLASSES:,} classes"
        raise origin.error(problem, f"Pick another column with --label-column, or give {_NO_LABELS}.")
    spelling = {cell: usual[_class_of(label)] for cell, label in spelling.items()}
    origin.notes += _respelled(spelling, counts)
    spelling = {cell: class_names.get(label, label) for cell, label in spelling.items()}
    labels = list(map(spelling.__getitem__, cells))
    _note_lone_labels(labels, places, origin)
    return labels


def _note_lone_labels(labels: Sequence[str], places: Sequence[int], origin: Origin) -> None:
    """Among well-filled classes a lone label is a typo or a row of totals; many are not classes at all."""
    counts = Counter(labels)
    lone = {label for label, rows in counts.items() if rows == 1}
    if lone and len(labels) >= 50 and (len(labels) >= 20 * len(counts) or 2 * len(lone) > len(counts)):
        rows = [place for place, label in zip(places, labels, strict=True) if label in lone]
        origin.note_rows("Kept {} whose label no other row has", "row", rows)


def _tidy(cell: str) -> str:
    label = unicodedata.normalize("NFKC", cell.encode(errors="replace").decode())
    label = " ".join(COLOUR_CODE.sub("", label).replace("\0", "").split()).removeprefix("__label__")
    if len(label) < 30 and NUMBER.fullmatch(label) and not label.endswith(",000"):
        number = Decimal(label.replace(",", "."))
        if number == int(number) and abs(number) < 10**18:
            return str(int(number))
    return label


def _class_of(label: str) -> str:
    return label.casefold().rstrip(". ") or label


def _by_class(labels: Iterable[str]) -> dict[str, str]:
    """The first spelling of each class."""
    usual: dict[str, str] = {}
    for label in labels:
        usual.setdefault(_class_of(label), label)
    return usual


def _respelled(spelling: Mapping[str, str], counts: Mapping[str, int]) -> list[str]:
    changed = sorted(old for old, new in spelling.items() if old != new)
    examples = listing([f"{quote(old)} as {quote(spelling[old])}" for old in changed])
    return (
        [f"Respelled {count(sum(counts[old] for old in changed), 'label')}: {examples}."] if changed else []
    )


def classes_of(split: Split) -> Counter[str]:
    return Counter(document.label for document in split.documents if document.label is not None)


def spelled_like(split: Split, models: Sequence[Split]) -> Split:
    """The split with the spellings of the first of `models` that has each class."""
    counts = classes_of(split)
    usual = _by_class(label for model in models for label in classes_of(model))
    spelling = {label: usual.get(_class_of(label), label) for label in counts}
    if not (notes := _respelled(spelling, counts)):
        return split
    documents = [
        Document(text, spelling[label or ""], references) for text, label, references in split.documents
    ]
    return replace(split, documents=documents, notes=(*split.notes, *notes))


def checked_against(train: Split, held_out: Sequence[Split]) -> Split:
    """A classifier cannot predict a class that it never saw, so say when that will happen."""
    known, notes = classes_of(train), []
    for split in held_out:
        classes = classes_of(split)
        unseen = sorted(classes.keys() - known.keys())
        if len(unseen) == len(classes) > 1 and len(known) > 1:
            raise InputError(
                f"The train split has the labels {listing(sorted(map(quote, known)))}, "
                f"and the {split.name} split has {listing(list(map(quote, unseen)))}.",
                f"Name the classes alike in both files, or give {_NO_LABELS}.",
            )
        if unseen:
            notes.append(
                f"Has no row for {count(len(unseen), 'label')} of the {split.name} split: "
                f"{listing(list(map(quote, unseen)))}."
            )
    return replace(train, notes=(*train.notes, *notes))
