"""From the files of one split to its documents."""

import gc
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress, repeat
from pathlib import Path

from vaeprobe.corpus import limits, names
from vaeprobe.corpus.decoding import decode, read_bytes
from vaeprobe.corpus.documents import Document, Split
from vaeprobe.corpus.labels import read_labels, spelled_like
from vaeprobe.corpus.lines import read_lines
from vaeprobe.corpus.records import ClassNames, is_json, read_json, read_parquet
from vaeprobe.corpus.roles import Roles, assign_roles
from vaeprobe.corpus.table import Choice, Origin, Table
from vaeprobe.errors import InputError
from vaeprobe.files import STANDARD_STREAM


def read_split(name: str, paths: Sequence[Path], choice: Choice, class_names: ClassNames) -> Split:
    with _collector_paused():
        shards = [_read_file(name, path, choice, class_names) for path in paths]
    if len(shards) == 1:
        return shards[0]
    if len({shard.labelled for shard in shards}) > 1:
        raise InputError(f"Only some shards of {paths[0]} have labels.", "Give --label-column none.")
    shards = [spelled_like(shard, shards[:index]) for index, shard in enumerate(shards)]
    notes = [
        f"{path.name}: {note}" for path, shard in zip(paths, shards, strict=True) for note in shard.notes
    ]
    return Split(name, [document for shard in shards for document in shard.documents], paths[0], tuple(notes))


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


def _read_file(name: str, path: Path, choice: Choice, class_names: ClassNames) -> Split:
    piped = str(path) == STANDARD_STREAM
    suffixes = [suffix for suffix in map(str.lower, path.suffixes) if suffix not in {".gz", ".bz2", ".xz"}]
    origin = Origin("Standard input" if piped else str(path), "".join(suffixes[-1:]))
    try:
        table, stored_names = _read_table(path, choice, origin)
        if not table.places:
            raise origin.error("it is empty, with no rows of data", "Give a file with at least one document.")
        if not choice.columns:
            table = _quora_duplicates(table, origin)
        roles = assign_roles(table, choice, origin)
        documents = _documents(table, roles, {**stored_names, **class_names}, origin)
    except MemoryError:
        raise origin.error("it does not fit in memory", "Give a part of it.") from None
    return Split(name, documents, None if piped else path, tuple(origin.notes))


def _read_table(path: Path, choice: Choice, origin: Origin) -> tuple[Table, ClassNames]:
    data = read_bytes(path, origin)
    if data.startswith(b"PAR1") and (origin.suffix == ".parquet" or b"\0" in data):
        return read_parquet(data, origin)
    text = decode(data, origin)
    del data
    if not text or text.isspace():
        return Table([], []), {}
    return read_json(text, origin) if is_json(text, origin.suffix) else read_lines(text, choice, origin), {}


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


def _documents(table: Table, roles: Roles, class_names: ClassNames, origin: Origin) -> list[Document]:
    present = roles.text.cells  # a row without a text is false here
    if not any(present):
        raise origin.error(f"the text column, {roles.text}, is empty", "Pick another with --text-column.")
    if "" in present:
        empty = [place for place, text in zip(table.places, present, strict=True) if not text]
        origin.note_rows("Skipped {} with no text", "row", empty)
    origin.note_rows("Read {} stored as a number or a truth value", "text", roles.text.retyped)
    places = list(compress(table.places, present))
    texts = _clean(list(filter(None, present)), places, "text", origin)

    labels = None
    if roles.label:
        cells = list(compress(roles.label.cells, present))
        labels = read_labels(cells, places, class_names.get(roles.label.name, {}), origin)
    references = _references(roles, places, origin) if roles.references else repeat(())
    return list(map(Document, texts, labels or repeat(None), references))


def _references(roles: Roles, places: Sequence[int], origin: Origin) -> list[tuple[str, ...]]:
    by_column = [column.lists or zip(column.cells) for column in roles.references]
    rows = compress(zip(*by_column, strict=True), roles.text.cells)
    groups = [tuple(filter(None, chain.from_iterable(row))) for row in rows]
    origin.note_rows(
        "Kept {} with no reference", "row", [p for p, group in zip(places, groups, strict=True) if not group]
    )
    flat = list(chain.from_iterable(groups))
    owners = [place for place, group in zip(places, groups, strict=True) for _ in group]
    if (cleaned := _clean(flat, owners, "reference", origin)) is flat:
        return groups
    remaining = iter(cleaned)
    return [tuple(next(remaining) for _ in group) for group in groups]


def _clean(texts: list[str], places: Sequence[int], noun: str, origin: Origin) -> list[str]:
    """Texts that any output can hold, with accents composed; the same list if they already are."""
    if max(map(len, texts), default=0) > limits.MAX_DOCUMENT_CHARACTERS:
        place = next(
            p for p, text in zip(places, texts, strict=True) if len(text) > limits.MAX_DOCUMENT_CHARACTERS
        )
        problem = f"the {noun} is over the limit of {limits.MAX_DOCUMENT_CHARACTERS:,} characters"
        raise origin.error(problem, "Divide it into sentences or paragraphs.", place)
    for sentence, mend in [
        ("Composed the accents of {} (Unicode NFC)", _composed),
        ("Replaced half characters in {} by U+FFFD", _without_surrogates),
    ]:
        mended = [text if text.isascii() else mend(text) for text in texts]
        if mended != texts:
            origin.note_rows(
                sentence, noun, [p for p, a, b in zip(places, texts, mended, strict=True) if a != b]
            )
            texts = mended
    return texts


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _without_surrogates(text: str) -> str:
    """JSON can spell half of an emoji, which UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
