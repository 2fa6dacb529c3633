"""Formats made of records: JSON, JSON Lines, COCO's captions and Parquet."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from vaeprobe.corpus import limits, names
from vaeprobe.corpus.lines import filled_lines, with_header
from vaeprobe.corpus.profiles import sample
from vaeprobe.corpus.size_checks import measure_parquet
from vaeprobe.corpus.table import Choice, Column, Origin, Table, count

ClassNames = Mapping[str, Mapping[str, str]]  # column name: class number: class name

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_CONTAINERS = {"data", "rows", "values"}
_OBJECT_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_MAX_NESTING = 8
_SHAPES = 'Give a list of records such as {"text": "...", "label": "..."}, or one record a line.'


def is_json(text: str, suffix: str) -> bool:
    if suffix in _JSON_SUFFIXES or _OBJECT_START.match(text):
        return True
    if not re.match(r'\s*\[\s*["\[]', text):
        return False
    return _parses(text) or _parses(text.lstrip().partition("\n")[0])


def _parses(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False


def read_json(text: str, choice: Choice, origin: Origin) -> Table:
    first, _, rest = text.strip().partition("\n")
    if (rest and _parses(first)) or (
        not rest and origin.suffix == ".jsonl" and not _OBJECT_START.match(first)
    ):
        return _table(*json_lines(text, origin), choice, origin)

    content = _load(text, 1, origin)
    origin.unit = "record"
    if isinstance(content, dict):
        if isinstance(content.get("annotations"), list):
            return _coco(content["annotations"], origin)
        content = _records_within(content, origin)
    if not isinstance(content, list):
        raise origin.error("the JSON holds no records", _SHAPES)
    return _table(content, range(1, len(content) + 1), choice, origin)


def json_lines(text: str, origin: Origin) -> tuple[list[Any], list[int]]:
    """The value on each line that is not blank, and the lines' numbers."""
    lines, places = filled_lines(text.rstrip().split("\n"), origin)
    return [_load(line, place, origin) for line, place in zip(lines, places, strict=True)], places


def _load(text: str, line: int, origin: Origin) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"this is not valid JSON ({error.msg}, column {error.colno})"
        raise origin.error(problem, _SHAPES, line + error.lineno - 1) from error
    except (ValueError, RecursionError) as error:
        raise origin.error("the JSON is nested too deeply or has a huge number", _SHAPES, line) from error


def _records_within(content: dict[str, Any], origin: Origin) -> list[Any]:
    """The records of a JSON object: one record, a wrapped list, or the columns that pandas writes."""
    values = list(content.values())
    if any(isinstance(content[name], str) for name in content if names.key(name) in names.TEXT):
        return [content]
    if isinstance(header := content.get("columns"), list) and isinstance(rows := content.get("data"), list):
        if not all(isinstance(row, list) and len(row) == len(header) for row in rows):
            raise origin.error("its rows do not match its columns", _SHAPES)
        return [dict(zip(map(str, header), row, strict=True)) for row in rows]
    wrapped = [
        name
        for name, value in content.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(wrapped) > 1:
        raise origin.error(f"it has {len(wrapped)} lists of records", "Save each split as a file of its own.")
    if wrapped:
        return list(content[wrapped[0]])
    lists = {name: value for name, value in content.items() if isinstance(value, list)}
    if len(lists) == 1 and lists.keys() <= _CONTAINERS:
        return list(*lists.values())
    has_texts = any(names.key(name) in names.TEXT | names.LIKELY_TEXT for name in lists)
    if lists and (has_texts or len(lists) == len(content)):  # any other field describes the file
        if len(set(map(len, lists.values()))) > 1 or not any(map(names.is_known, lists)):
            raise origin.error("its lists are not the columns of a table", _SHAPES)
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        if not any(map(names.is_known, content)):
            return values
        indices = dict.fromkeys(chain.from_iterable(values))
        origin.check_size(rows=len(indices), columns=len(values))
        return [{name: column.get(index) for name, column in content.items()} for index in indices]
    return [content]


def _table(records: list[Any], places: Sequence[int], choice: Choice, origin: Origin) -> Table:
    kinds = set(map(type, records))
    if not records:
        return Table([], [])
    if kinds == {dict}:
        keys = dict.fromkeys(chain.from_iterable(records))
        origin.check_size(rows=len(records), columns=len(keys))
        return _of_fields({name: [record.get(name) for record in records] for name in keys}, places, choice)
    if kinds == {str}:
        return Table.of(places, text=list(map(str.strip, records)))
    if kinds == {list} and not {list, dict} & set(map(type, chain.from_iterable(records))):
        origin.check_size(rows=len(records), columns=max(map(len, records)))  # before any cell is converted
        rows = [list(map(cell_text, record)) for record in records]
        return with_header(rows, places, "\t", choice, origin)  # so arrays of texts are paraphrase groups
    odd = next(
        (p for p, record in zip(places, records, strict=True) if type(record) is not type(records[0])),
        places[0],
    )
    raise origin.error("this is not a record like the others", _SHAPES, odd)


def _of_fields(fields: dict[str, list[Any]], places: Sequence[int], choice: Choice) -> Table:
    """A nested field becomes a column only if the user names it. Others are listed, to be asked about."""
    inner: defaultdict[str, list[str]] = defaultdict(list)
    for name, values in fields.items():
        for value in sample(values):
            for dotted, text in _strings_within(value, name):
                inner[dotted].append(text)
    for name in choice.columns:
        outer, *path = name.split(".")
        values = [_at(value, path) for value in fields.get(outer, ())]
        if name not in fields and any(value is not None for value in values):
            fields[name] = values
    columns = [_column(number, *item, places) for number, item in enumerate(fields.items(), 1)]
    return Table(columns, places, nested_texts={name: inner[name] for name in inner if name not in fields})


def _strings_within(value: Any, name: str, depth: int = _MAX_NESTING) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict) and depth:
        for key, item in islice(value.items(), limits.MAX_COLUMNS):
            yield from _strings_within(item, f"{name}.{key}", depth - 1)
    elif isinstance(value, list) and value and depth:
        yield from _strings_within(value[0], name, depth - 1)


def _at(value: Any, path: Sequence[str], depth: int = _MAX_NESTING) -> Any:
    if isinstance(value, list) and path and depth:
        return [_at(item, path, depth - 1) for item in value]
    if not path:
        return value
    return _at(value.get(path[0]), path[1:], depth) if isinstance(value, dict) else None


def cell_text(value: object) -> str:
    if value is None or value != value:  # pandas writes NaN for a missing value
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _column(number: int, name: str, values: Sequence[Any], places: Sequence[int]) -> Column:
    kinds = set(map(type, values))
    if kinds == {str}:
        return Column(number, name, list(map(str.strip, values)))
    if dict in kinds:
        return Column(number, name, ["{...}"] * len(values), nested=True)
    if list in kinds:
        items = [value if isinstance(value, list) else [value] for value in values]
        if {list, dict} & set(map(type, chain.from_iterable(items))):
            return Column(number, name, ["[...]"] * len(values), nested=True)
        lists = [tuple(filter(None, map(cell_text, item))) for item in items]
        return Column(number, name, [item[0] if item else "" for item in lists], lists)
    cells = list(map(cell_text, values))
    retyped = [
        p for p, value, cell in zip(places, values, cells, strict=True) if cell and type(value) is not str
    ]
    return Column(number, name, cells, retyped=retyped)


def _coco(annotations: list[Any], origin: Origin) -> Table:
    captions: defaultdict[str, list[str]] = defaultdict(list)
    empty = []
    for place, record in enumerate(annotations, 1):
        if not (isinstance(record, dict) and isinstance(record.get("caption"), str) and "image_id" in record):
            raise origin.error(
                "the annotation lacks a caption or image_id", "Give COCO's captions file.", place
            )
        if caption := record["caption"].strip():
            captions[str(record["image_id"])].append(caption)
        else:
            empty.append(place)
    origin.note_rows("Skipped {}", "empty caption", empty)
    origin.notes.append(
        f"Grouped {count(len(annotations) - len(empty), 'caption')} by image; "
        "the first is the text and the rest are its references."
    )
    origin.unit = "image"
    groups = list(captions.values())
    table = Table.of(range(1, len(groups) + 1), text=[group[0] for group in groups])
    table.columns.append(_column(2, "references", [group[1:] for group in groups], table.places))
    return table


def read_parquet(data: bytes, choice: Choice, origin: Origin) -> tuple[Table, ClassNames]:
    """The table, and the class names that the `datasets` library stores beside it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    origin.unit = "row"
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        schema = file.schema_arrow
        origin.check_size(columns=len(schema))
        measure_parquet(data, origin)
        values: dict[str, list[Any]] = {field.name: [] for field in schema if _is_plain(field.type)}
        size = 0
        for batch in file.iter_batches(batch_size=1024, columns=list(values), use_threads=False):
            size += batch.nbytes  # other encodings than a dictionary show their size only here
            origin.check_size(size=size)
            for name, column in values.items():
                column.extend(batch.column(name).to_pylist())
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise origin.error("the Parquet data is damaged or cut short", "Copy the file again.") from error
    places = range(1, max(map(len, values.values()), default=0) + 1)
    fields = {name: values.get(name, [{}] * len(places)) for name in schema.names}
    class_names = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for name, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            if isinstance(feature, dict) and "names" in feature:
                class_names[name] = numbered(feature["names"])
    return _of_fields(fields, places, choice), class_names


def numbered(classes: Sequence[object] | Mapping[object, object]) -> dict[str, str]:
    pairs = classes.items() if isinstance(classes, Mapping) else enumerate(classes)
    return {str(number): str(name) for number, name in pairs}


def _is_plain(kind: Any) -> bool:
    from pyarrow import types

    if types.is_list(kind) or types.is_large_list(kind) or types.is_dictionary(kind):
        kind = kind.value_type
    if types.is_struct(kind):
        return all(_is_plain(field.type) for field in kind)
    tests = (
        types.is_string,
        types.is_large_string,
        types.is_string_view,
        types.is_integer,
        types.is_floating,
        types.is_boolean,
        types.is_null,
    )
    return any(test(kind) for test in tests)
