"""From the files of one split to its documents."""

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, compress, islice, repeat
from pathlib import Path

from vaeprobe.corpus import names
from vaeprobe.corpus.cleaning import clean, refuse_printed_values
from vaeprobe.corpus.decoding import decode, is_parquet, read_bytes
from vaeprobe.corpus.documents import SPLITS, Document, Split
from vaeprobe.corpus.folders import label_file
from vaeprobe.corpus.labels import read_labels, spelled_like
from vaeprobe.corpus.lines import read_lines
from vaeprobe.corpus.profiles import profile
from vaeprobe.corpus.records import ClassNames, is_json, read_json, read_parquet
from vaeprobe.corpus.roles import Roles, assign_roles, splits_of
from vaeprobe.corpus.sequence_files import refuse_sequence_files
from vaeprobe.corpus.table import Choice, Column, Origin, Table, count, listing
from vaeprobe.corpus.tags import without_tags
from vaeprobe.corpus.workbooks import is_workbook, read_workbook
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import STANDARD_STREAM

BY_FILE = "file"  # as --label-column


def read_split(
    name: str, paths: Sequence[Path], choice: Choice, class_names: ClassNames, piped: dict[Path, bytes]
) -> Split:
    """`piped` keeps what pipes gave, since they cannot be read again for another split."""
    with _collector_paused():
        shards = [_read_file(name, path, choice, class_names, piped) for path in paths]
    if len(shards) == 1:
        return shards[0]
    if len({shard.labelled for shard in shards}) > 1:
        raise InputError(f"Only some shards of {paths[0]} have labels.", "Give --label-column none.")
    shards = [spelled_like(shard, shards[:index]) for index, shard in enumerate(shards)]
    notes = [
        f"{path.name}: {note}" for path, shard in zip(paths, shards, strict=True) for note in shard.notes
    ]
    documents = [document for shard in shards for document in shard.documents]
    scores = any(shard.unread_scores for shard in shards)
    return Split(name, documents, paths[0], tuple(notes), unread_scores=scores)


def read_classes(name: str, files: Mapping[str, Path], choice: Choice, *, certain: bool) -> Split:
    """One file for each class. Unless `certain`, the files could as well be two languages or two parts."""
    listed = listing([path.name for path in files.values()])
    if not certain and choice.label != BY_FILE:
        raise InputError(
            f"There are several files for the {name} split: {listed}.",
            f"If each holds one class, add --label-column {BY_FILE}. Or name the files with --data and --train.",
        )
    if choice.label not in (None, BY_FILE) and not choice.no_labels:
        raise InputError(f"{listed} are labelled by their names.", "Leave out --label-column.")
    parts = {label: read_split(name, [path], Choice(choice.text), {}, {}) for label, path in files.items()}
    if any(part.labelled for part in parts.values()):
        raise InputError(f"{listed} hold labels of their own.", "Join them into one file for each split.")
    documents = [
        Document(text, None if choice.no_labels else label, references)
        for label, part in parts.items()
        for text, _, references in part.documents
    ]
    notes = [f"{files[label].name}: {note}" for label, part in parts.items() for note in part.notes]
    return Split(name, documents, None, (f"Each of {listed} was read as one class.", *notes))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Rows hold no cycles, and searching millions of them for one doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_file(
    name: str, path: Path, choice: Choice, class_names: ClassNames, piped: dict[Path, bytes]
) -> Split:
    unnamed = str(path) == STANDARD_STREAM
    suffixes = [suffix for suffix in map(str.lower, path.suffixes) if suffix not in {".gz", ".bz2", ".xz"}]
    origin = Origin("Standard input" if unnamed else str(path), "".join(suffixes[-1:]))
    try:
        table, stored_names = _read_table(path, choice, origin, piped)
        if not table.places:
            raise origin.error("it is empty, with no rows of data", "Give a file with at least one document.")
        if not choice.columns:
            table = _quora_duplicates(table, origin)
        roles = assign_roles(table, choice, origin)
        if not roles.label and choice.label is None and (beside := label_file(path)):
            roles.label = _labels_in(beside, table, origin)
        marks = splits_of(roles.split) if roles.split else []
        texts = _texts(table, roles, [mark == name for mark in marks], origin)
        if choice.text is None:
            refuse_printed_values(texts, origin)
            texts = without_tags(texts, table.places, origin)
        documents = _documents(table, roles, texts, {**stored_names, **class_names}, origin)
    except MemoryError:
        raise origin.error("it does not fit in memory", "Give a part of it.") from None
    in_file = tuple(split for split in SPLITS if split in marks)
    return Split(
        name, documents, None if unnamed else path, tuple(origin.notes), in_file, roles.unread_scores
    )


def _read_table(
    path: Path, choice: Choice, origin: Origin, piped: dict[Path, bytes]
) -> tuple[Table, ClassNames]:
    data = piped[path] if path in piped else read_bytes(path, origin)
    if str(path) == STANDARD_STREAM or not path.is_file():
        piped[path] = data
    if is_parquet(data, origin):
        return read_parquet(data, choice, origin)
    if is_workbook(data):
        return read_workbook(data, choice, origin), {}
    text = decode(data, origin)
    del data
    if not text or text.isspace():
        return Table([], []), {}
    refuse_sequence_files(text, origin)
    return (read_json if is_json(text, origin.suffix) else read_lines)(text, choice, origin), {}


def _labels_in(path: Path, table: Table, origin: Origin) -> Column | None:
    """The lines of a label file, one for each row. None if they are no classes, but tags or translations."""
    own = Origin(str(path))
    lines = [line.strip() for line in decode(read_bytes(path, own), own).rstrip().split("\n")]
    if profile(lines).words > 3:
        origin.notes.append(f"Ignored {path.name}, whose lines are too long to be labels.")
        return None
    if any(all(mark in line for line in lines) for mark in "\t,;"):
        raise own.error("it has several columns", "Keep only the labels, or give --label-column none.")
    named = any(names.key(lines[0]) in tier for tier in names.LABEL)
    if origin.unit == "line" and len(lines) == table.places[-1]:  # blank lines and headers pair up too
        cells = [lines[place - 1] for place in table.places]
    elif len(cells := lines[named:]) != len(table.places):
        raise origin.error(
            f"it has {count(len(table.places), 'row')}, and {path.name} has {count(len(cells), 'label')}",
            "Give one label for each text, or --label-column none.",
        )
    origin.notes += [f"Took the labels from {path.name}.", *(f"{path.name}: {note}" for note in own.notes)]
    return Column(0, "label", cells)


def _quora_duplicates(table: Table, origin: Origin) -> Table:
    """Quora's file also lists pairs that are not paraphrases. Other tables are returned as they are."""
    columns = {names.key(column.name): column.cells for column in table.columns}
    if not {"question1", "question2", "isduplicate"} <= columns.keys():
        return table
    verdicts = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
    keep = [verdicts.get(cell.lower()) for cell in columns["isduplicate"]]
    if None in keep:
        raise origin.error(
            "is_duplicate is not 0 or 1", "Mend or remove the row.", table.places[keep.index(None)]
        )
    if not any(keep):
        raise origin.error("no pair of questions is a duplicate", "Give --text-column to read one column.")
    others = [place for place, duplicate in zip(table.places, keep, strict=True) if not duplicate]
    origin.note_rows("Skipped {} not marked as duplicates", "pair", others)
    text, reference = (list(compress(columns[name], keep)) for name in ("question1", "question2"))
    return Table.of(list(compress(table.places, keep)), text=text, reference=reference)


def _texts(table: Table, roles: Roles, in_split: Sequence[bool], origin: Origin) -> list[str]:
    """A text for each row of the table, empty where the row is left out."""
    texts = clean(roles.text.cells, table.places, "text", origin)
    empty = (
        [place for place, text in zip(table.places, texts, strict=True) if not text] if "" in texts else []
    )
    if any(in_split):
        texts = [text if kept else "" for text, kept in zip(texts, in_split, strict=True)]
        origin.notes.append(
            f"Took {sum(in_split):,} of {count(len(texts), 'row')}, by the column {roles.split}."
        )
    elif roles.split:
        origin.notes.append(f"Ignored the column {roles.split}, which gives no row to this split.")
    if not any(texts):
        raise origin.error(f"the text column, {roles.text}, is empty", "Pick another with --text-column.")
    origin.note_rows("Skipped {} with no text", "row", empty)
    origin.note_rows("Read {} stored as a number or a truth value", "text", roles.text.retyped)
    return texts


def _documents(
    table: Table, roles: Roles, texts: Sequence[str], class_names: ClassNames, origin: Origin
) -> list[Document]:
    places = list(compress(table.places, texts))

    labels = None
    if roles.label:
        cells = list(compress(roles.label.cells, texts))
        labels = read_labels(cells, places, class_names.get(roles.label.name, {}), origin)
    references = _references(roles, texts, places, origin) if roles.references else repeat(())
    return list(map(Document, filter(None, texts), labels or repeat(None), references))


def _references(
    roles: Roles, texts: Sequence[str], places: Sequence[int], origin: Origin
) -> list[tuple[str, ...]]:
    rows: Iterable[Iterable[str]] = zip(*(column.cells for column in roles.references), strict=True)
    if any(column.lists for column in roles.references):
        by_column = [column.lists or zip(column.cells) for column in roles.references]
        rows = map(chain.from_iterable, zip(*by_column, strict=True))
    groups = [tuple(filter(None, row)) for row in compress(rows, texts)]
    alone = [place for place, group in zip(places, groups, strict=True) if not group]
    origin.note_rows("Kept {} with no reference", "row", alone)
    flat = list(chain.from_iterable(groups))
    owners = list(chain.from_iterable(map(repeat, places, map(len, groups))))
    if (cleaned := clean(flat, owners, "reference", origin)) == flat:
        return groups
    remaining = iter(cleaned)
    return [tuple(filter(None, islice(remaining, len(group)))) for group in groups]
