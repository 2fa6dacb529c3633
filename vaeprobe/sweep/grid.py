"""A grid file: tables, each of which spans some runs. See docs/sweep.md for the format."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from vaeprobe.api.catalogue import VERDICT, installed, own_options
from vaeprobe.api.describing import short_names
from vaeprobe.corpus import NAMED_CORPORA
from vaeprobe.results.catalogue import probe_of
from vaeprobe.settings.config import parse_table, read_toml
from vaeprobe.settings.options import parse
from vaeprobe.sweep.cells import CURVE, Cell, Work
from vaeprobe.training.options import TrainOptions
from vaeprobe.utils.errors import InputError, suggest
from vaeprobe.utils.files import expanded

MAX_RUNS = 100_000
SHARE = "verdict.local_share"
DEFAULT_COLUMNS = {
    "Verdict": VERDICT,
    "Local share": SHARE,
    "1st word": "memorization.first_word",
    "Rate": "likelihood.rate",
}
_OPTIONS = [item.name for item in fields(TrainOptions) if item.name not in ("vocabulary", "extra")]
_AXES = ("data", *_OPTIONS, "set", "checkpoints")
_TABLE_KEYS: dict[str, type] = {
    "title": str,
    "rows": list,
    "columns": dict,
    "published": dict,
    "percent": list,
    "curves_against": str,
}
_PLACES = ("data_folder", "out", "results")
_SECTIONS = ("table", "probe", "slurm")
_NOT_FOR_PROBES = ("checkpoint", "gate", "data", "group", "text", "per_class")

Point = dict[str, Any]  # a value on each axis


@dataclass(frozen=True)
class Table:
    name: str
    points: Sequence[tuple[Point, Cell]]
    title: str
    rows: Sequence[str]  # the axes that tell rows apart; seeds are averaged, and any other is selected on
    columns: Mapping[str, str]  # a heading, and its metric
    published: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by row, a value per column
    percent: Sequence[str] = ()  # the headings of columns that are shown times 100
    curves_against: str | None = None  # the preset whose loss by position the others are compared with

    @property
    def wanted(self) -> list[str]:
        if self.curves_against:
            return [CURVE]
        # A verdict brings its share along, and a stored result that is older than the share stays finished.
        return [
            name for name in self.columns.values() if self.columns is not DEFAULT_COLUMNS or name != SHARE
        ]


@dataclass(frozen=True)
class Grid:
    title: str
    tables: Sequence[Table]
    out: Path
    results: Path
    settings: Mapping[str, Any]  # of the probes, checked
    origin: Mapping[str, Any]  # and as written
    slurm: Mapping[str, Any]
    files: Sequence[Path] = ()  # the grid file, and those that it extends

    def work_for(self, cell: Cell, wanted: Sequence[str] = ()) -> Work:
        return Work(cell, tuple(wanted), self.settings, self.out, self.results, self.origin)

    def work(self) -> list[Work]:
        """Each cell once, first seeds first, so that a sweep cut short has touched every row."""
        cells: dict[str, Cell] = {}
        wanted: dict[str, set[str]] = {}
        for table in self.tables:
            for _, cell in table.points:
                if cells.setdefault(cell.name, cell) != cell:
                    raise InputError(
                        f"Two different runs would both be saved as {cell.name}.",
                        "Give their corpora or checkpoints different names.",
                    )
                wanted.setdefault(cell.name, set()).update(table.wanted)
        ordered = sorted(cells.values(), key=lambda cell: cell.options.get("seed", 0))
        return [self.work_for(cell, sorted(wanted[cell.name])) for cell in ordered]


def read_grid(path: Path, *, only: Sequence[str] = (), **places: str | Path | None) -> Grid:
    """`places` override the file's `data_folder`, `out` and `results`; `only` names tables."""
    files: list[Path] = []
    document = _with_base(path, files)
    _check_names(document, (*_AXES, *_TABLE_KEYS, *_PLACES, *_SECTIONS), path)
    tables, probe, slurm = (_typed(document.pop(name, {}), dict, name, path) for name in _SECTIONS)

    def place(name: str, default: str | Path) -> Path:
        written = path.parent / expanded(_typed(document.pop(name, str(default)), str, name, path))
        return Path(os.path.realpath(expanded(places.get(name) or written)))

    folder, out = place("data_folder", "."), place("out", path.stem)
    results = place("results", out / "results")
    if barred := [name for name in probe if name in _NOT_FOR_PROBES]:
        raise InputError(f"`{barred[0]}` cannot stand under [probe] in {path}.", "Remove it.")
    title = document.pop("title", path.stem)
    tables = tables or {"": {"title": title}}
    if unknown := [name for name in only if name not in tables]:
        raise InputError(f"{path} has no table named {unknown[0]!r}.", suggest(unknown[0], tables))
    parsed = [
        _table(name, document | _typed(own, dict, f"table.{name}", path), folder, path)
        for name, own in tables.items()
        if not only or name in only
    ]
    settings = parse_table(probe, path.resolve(), own_options()).values
    return Grid(_typed(title, str, "title", path), parsed, out, results, settings, probe, slurm, files)


def _with_base(path: Path, seen: list[Path]) -> dict[str, Any]:
    """The file over the one that it `extends`. Tables merge by name; any other value is replaced whole."""
    if path.resolve() in seen:
        raise InputError(f"{path} extends itself.", "Remove `extends` from one of the files.")
    seen.append(path.resolve())
    document = read_toml(path)
    if "extends" not in document:
        return document
    base_path = path.parent / _typed(document.pop("extends"), str, "extends", path)
    base = _with_base(base_path, seen)
    tables = _typed(base.get("table", {}), dict, "table", base_path)
    for name, own in _typed(document.get("table", {}), dict, "table", path).items():
        parts = (_typed(part, dict, f"table.{name}", path) for part in (tables.get(name, {}), own))
        tables[name] = {key: value for part in parts for key, value in part.items()}
    return base | document | {"table": tables}


def _table(name: str, values: dict[str, Any], folder: Path, path: Path) -> Table:
    _check_names(values, (*_AXES, *_TABLE_KEYS), path)
    given = {
        key: _typed(values.pop(key), kind, key, path) for key, kind in _TABLE_KEYS.items() if key in values
    }
    if "checkpoints" in values:
        if mixed := [key for key in values if key not in ("checkpoints", "data")]:
            raise InputError(f"{path} gives both `checkpoints` and `{mixed[0]}`.", "Give each its own table.")
        values["checkpoints"] = _checkpoints(values["checkpoints"], path)
    elif "data" not in values:
        raise InputError(f"{path} names no `data`.", 'Add data = "FOLDER_OR_FILE", or a list of them.')
    found = list(_points(values, path))
    files = list(dict.fromkeys(point["checkpoints"] for point in found if "checkpoints" in point))
    labels = dict(zip(files, short_names(files), strict=True)) if files else {}
    points = [_cell(point, labels, folder, path) for point in found]
    varying = [key for key in values if key != "seed" and len({str(at[key]) for at, _ in points}) > 1]
    rows = varying or [next(key for key in ("checkpoints", "preset", "data") if key in values)]
    defaults: dict[str, Any] = {"title": f"Table {name}", "rows": rows, "columns": DEFAULT_COLUMNS}
    table = Table(name, points, **(defaults | given))
    _check_table(table, values, varying, path)
    return table


def _check_table(table: Table, axes: Mapping[str, Any], varying: Sequence[str], path: Path) -> None:
    where = f"{table.title} in {path}"
    metrics = [_typed(metric, str, "columns", path) for metric in table.columns.values()]
    for metric in metrics:
        if metric != VERDICT:
            installed().meaning(metric)
    for known, names in ((axes, table.rows), (table.columns, table.percent)):
        _check_names([str(name) for name in names], list(known), path)
    if not metrics or not table.rows:
        raise InputError(f"{where} has no columns or no rows.", "Name at least one of each.")

    def row_count(axes: Sequence[str]) -> int:
        return len({tuple(str(point[axis]) for axis in axes) for point, _ in table.points})

    # An axis with one value for each corpus varies, but not within a row.
    hidden = [axis for axis in varying if row_count([*table.rows, axis]) > row_count(table.rows)]
    selectable = not table.curves_against and all(
        installed().owner(name).can_choose_by(name) for name in metrics
    )
    if hidden and (not selectable or "data" in hidden):
        raise InputError(
            f"{where} varies `{hidden[0]}` within a row, and only SSL scores can choose among such runs.",
            "Add it to `rows`, or give it one value.",
        )
    if not {"preset", "checkpoints"} & set(axes) and any(
        installed()[probe_of(x)].needs_model for x in table.wanted
    ):
        raise InputError(f"{where} names no model.", "Add `preset` or `checkpoints`.")
    presets = {cell.preset for _, cell in table.points if cell.preset}
    if table.curves_against and table.curves_against not in presets:
        raise InputError(f"{where} has no run of {table.curves_against}.", "Add it to `preset`.")
    for row, figures in table.published.items():
        numbers = isinstance(figures, list) and all(type(value) in (int, float) for value in figures)
        if not numbers or len(figures) != len(metrics):
            raise InputError(
                f"The published figures of {row!r} do not fit {where}.",
                f"Give {len(metrics)} numbers, one a column, with nan where there is none.",
            )


def _points(values: Mapping[str, Any], path: Path) -> Iterator[Point]:
    """Every combination. An axis may be a table from corpus names to values."""
    for data in _listed(values, "data", path) if "data" in values else [None]:
        axes = {} if data is None else {"data": [_typed(data, str, "data", path)]}
        for key, value in values.items():
            if key != "set" and isinstance(value, dict):
                if data not in value:
                    raise InputError(f"`{key}` in {path} has no value for {data}.", "Give one per corpus.")
                value = value[data]
            axes.setdefault(key, _listed({key: value}, key, path))
        if prod(map(len, axes.values())) > MAX_RUNS:
            raise InputError(f"{path} spans more than {MAX_RUNS:,} runs.", "Shorten its lists.")
        yield from (dict(zip(axes, chosen, strict=True)) for chosen in product(*axes.values()))


def _cell(point: Point, labels: Mapping[str, str], folder: Path, path: Path) -> tuple[Point, Cell]:
    """The point as tables show it, and its cell."""
    data = point.get("data")
    source = data if data is None or data.startswith(NAMED_CORPORA) else str(folder / expanded(data))
    corpus = _file_name(Path(source).name if source else "recorded")
    if file := point.get("checkpoints"):
        cell = Cell(f"{corpus}/{_file_name(labels[file])}", source, checkpoint=file)
        return point | {"checkpoints": labels[file]}, cell
    if "preset" not in point:
        return point, Cell(f"{corpus}/dataset", source)
    given = {key: value for key, value in point.items() if key not in ("data", "set") and value != "default"}
    extra = {
        key: str(value).lower() for key, value in _typed(point.get("set", {}), dict, "set", path).items()
    }
    try:
        checked = parse(TrainOptions, given)
    except InputError as error:
        raise InputError(f"In {path}: {error.cause}", error.fix) from error
    options = checked.departures()
    parts = [f"{key}{_short(value)}" for key, value in (options | dict(sorted(extra.items()))).items()]
    name = _file_name("-".join([checked.preset, *parts, f"seed{checked.seed}"]))
    options |= {"seed": checked.seed} | ({"set": extra} if extra else {})
    return point | {"preset": checked.preset}, Cell(f"{corpus}/{name}", source, checked.preset, options)


def _checkpoints(patterns: Any, path: Path) -> list[str]:
    found = []
    for pattern in _listed({"checkpoints": patterns}, "checkpoints", path):
        if _typed(pattern, str, "checkpoints", path).startswith("ref:"):
            found.append(pattern)
            continue
        wanted = os.path.expanduser(pattern)  # noqa: PTH111 (a Path drops the slash that asks for folders)
        matches = glob.glob(wanted, root_dir=path.parent, recursive=True)  # noqa: PTH207 (may be absolute)
        if not matches:
            raise InputError(
                f"No file matches {pattern!r} in {path}.", "Paths are relative to the grid file."
            )
        found += [str((path.parent / match).absolute()) for match in sorted(matches)]
    return found


def _listed(values: Mapping[str, Any], key: str, path: Path) -> list[Any]:
    items = values[key] if isinstance(values[key], list) else [values[key]]
    if not items:
        raise InputError(f"`{key}` in {path} is an empty list.", "Give at least one value.")
    return [item for at, item in enumerate(items) if item not in items[:at]]


def _typed(value: Any, kind: type, key: str, path: Path) -> Any:
    if not isinstance(value, kind) or (isinstance(value, str) and (not value or "\0" in value)):
        wanted = {"str": "text", "list": "a list", "dict": "a table"}[kind.__name__]
        raise InputError(f"`{key}` in {path} cannot be {value!r}.", f"Give {wanted}.")
    return value


def _check_names(names: Any, known: Sequence[str], path: Path) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"`{unknown[0]}` does not belong in {path}.", suggest(unknown[0], known))


def _short(value: Any) -> str:
    return str(value).removesuffix(".0") if type(value) in (int, float) else f"={str(value).lower()}"


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", text).lstrip(".") or "_"
