"""Saved reports, read back and checked against the schema."""

import json
import math
import sys
from dataclasses import fields, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from vaeprobe.results.comparison import Comparison, Spread
from vaeprobe.results.decision import GateReport, Outcome
from vaeprobe.results.paired import Change
from vaeprobe.results.report import FORMAT_VERSION, Checkpoint, Data, Metric, PerDocument, Report, Run
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import STANDARD_STREAM

Built = TypeVar("Built")

SNIFFED_BYTES = 4096
_WRITE_ONE = "Write one with `probe report CHECKPOINT --json report.json`."
_BULK = ("per_document", "row_hashes", "text_hashes")  # too long for the validator; see `_check_rows`


@cache
def schema() -> dict[str, Any]:
    document: dict[str, Any] = json.loads((files(__package__) / "report.schema.json").read_bytes())
    return document


def read_report(path: str | Path) -> Report:
    """A report that `--json` or `Report.save` wrote; `-` is standard input. Needs no model."""
    document = _document(Path(path))
    if not isinstance(document, dict) or "format_version" not in document or "runs" not in document:
        raise InputError(f"{path} is not a report: it has no `format_version` and `runs`.", _WRITE_ONE)
    version = document["format_version"]
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in report format {version}, newer than this release reads ({FORMAT_VERSION}).",
            "Upgrade vaeprobe.",
        )
    _validate(document, path)
    return _report(document, path)


def is_report(name: str, trust_suffix: bool = True) -> bool:
    """Whether a name on the command line stands for a saved report, rather than a checkpoint."""
    path = Path(name)
    if name == STANDARD_STREAM or (trust_suffix and path.suffix.lower() == ".json"):
        return True
    try:
        if not path.is_file():
            return path.is_fifo()
        with path.open("rb") as file:
            head = file.read(SNIFFED_BYTES).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    except OSError:
        return False
    return head.startswith(b"{") and b'"format_version"' in head


def damaged(path: str | Path, fault: str) -> InputError:
    return InputError(f"The report {path} is damaged: {fault}.", "Write it again with --json.")


def _document(path: Path) -> Any:
    def finite(text: str) -> float:
        if not math.isfinite(value := float(text)):
            raise damaged(path, f"it holds {text[:20]}, which is not a finite number")
        return value

    def whole(text: str) -> int:
        finite(text)
        return int(text)

    try:
        if str(path) == STANDARD_STREAM:
            content = sys.stdin.buffer.read()
        else:
            with path.open("rb") as file:
                content = file.read(SNIFFED_BYTES)
                if b"{" in content:  # else a checkpoint of gigabytes would be read only to be refused
                    content += file.read()
        return json.loads(content, parse_float=finite, parse_int=whole, parse_constant=finite)
    except OSError as error:
        raise InputError(f"Cannot read the report {path}: {error.strerror}.", "Check the path.") from error
    except (ValueError, RecursionError) as error:
        place = f" ({error.msg}: line {error.lineno})" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{path} is not a report: it is not complete JSON{place}.", _WRITE_ONE) from error


def _validate(document: dict[str, Any], path: str | Path) -> None:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    light = dict(document)
    if isinstance(light["runs"], list):
        light["runs"] = [
            {key: value for key, value in run.items() if key not in _BULK} if isinstance(run, dict) else run
            for run in light["runs"]
        ]
    if error := best_match(Draft202012Validator(schema()).iter_errors(light)):
        message = (
            error.message if len(error.message) < 120 else f"{error.message[:50]} ... {error.message[-60:]}"
        )
        raise damaged(path, f"at {'/'.join(map(str, error.absolute_path)) or 'the top'}, {message}")
    for index, run in enumerate(document["runs"]):
        if fault := _check_rows(*(run.get(key, {}) for key in _BULK)):
            raise damaged(path, f"at runs/{index}, {fault}")


def _check_rows(per_document: Any, row_hashes: Any, text_hashes: Any) -> str | None:
    def holds(items: Any, *types: type) -> bool:
        return isinstance(items, list) and set(map(type, items)) <= set(types)

    if not isinstance(row_hashes, dict) or not all(holds(hashes, str) for hashes in row_hashes.values()):
        return "`row_hashes` is not lists of hashes"
    if not isinstance(text_hashes, dict) or not all(
        holds(hashes, str) and len(hashes) == len(row_hashes.get(key, ()))
        for key, hashes in text_hashes.items()
    ):
        return "`text_hashes` does not match its `row_hashes`"
    if not isinstance(per_document, dict):
        return "`per_document` is not an object"
    for name, entry in per_document.items():
        if not isinstance(entry, dict) or not holds(entry.get("values"), int, float):
            return f"the per-document values of {name} are not numbers"
        rows = entry.get("rows")
        if (
            not isinstance(rows, str)
            or rows not in row_hashes
            or len(row_hashes[rows]) != len(entry["values"])
        ):
            return f"the per-document values of {name} do not match its `row_hashes`"
    return None


def _report(document: dict[str, Any], path: str | Path) -> Report:
    values = {"probes": [], **document, "runs": [_run(run, path) for run in document["runs"]]}
    if "outcomes" in values:
        return _build(GateReport, values, outcomes=[_build(Outcome, each) for each in values["outcomes"]])
    if "changes" in values:
        changes = {run: _each(Change, metrics) for run, metrics in values["changes"].items()}
        spreads = {
            model: {name: _spread(spread) for name, spread in metrics.items()}
            for model, metrics in values.get("spreads", {}).items()
        }
        return _build(Comparison, values, changes=changes, spreads=spreads)
    return _build(Report, values)


def _run(values: dict[str, Any], path: str | Path) -> Run:
    checkpoint = _build(Checkpoint, values["checkpoint"])
    return _build(
        Run,
        values,
        checkpoint=replace(checkpoint, name=checkpoint.name or checkpoint.path or str(path)),
        data=_build(Data, values["data"]) if values.get("data") else None,
        metrics=_each(Metric, values["metrics"]),
        per_document=_each(PerDocument, values.get("per_document", {})),
    )


def _spread(values: dict[str, Any]) -> Spread:
    return _build(Spread, values, change=_build(Change, values["change"]) if values.get("change") else None)


def _each(kind: type[Built], entries: dict[str, Any]) -> dict[str, Built]:
    return {name: _build(kind, values) for name, values in entries.items()}


def _build(kind: type[Built], values: dict[str, Any], **built: Any) -> Built:
    """Fields that a later release adds to this format are passed over."""
    known = {item.name for item in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in (values | built).items() if name in known})
