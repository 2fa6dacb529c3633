"""Saved reports, read back and checked."""

import json
import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from vaeprobe.results.report import FORMAT_VERSION, VERDICTS, Results, Run
from vaeprobe.settings.options import validator_of
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import STANDARD_STREAM

Read = TypeVar("Read", bound=Results)

SNIFFED_BYTES = 4096
_WRITE_ONE = "Write one with `probe report CHECKPOINT --json report.json`."


def read(path: str | Path, kind_of: Callable[[dict[str, Any]], type[Read]]) -> Read:
    """`kind_of` picks the class from the JSON. Fields that a later release adds to this format are passed over."""
    document = _document(Path(path))
    if not isinstance(document, dict) or "format_version" not in document or "runs" not in document:
        raise InputError(f"{path} is not a report: it has no `format_version` and `runs`.", _WRITE_ONE)
    version = document["format_version"]
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in report format {version}, newer than this release reads ({FORMAT_VERSION}).",
            "Upgrade vaeprobe.",
        )
    if version != FORMAT_VERSION or not document["runs"]:
        raise damaged(path, "it has no known `format_version`, or no run")
    try:
        report: Read = validator_of(kind_of(document)).validate_python({"probes": [], **document})
    except ValidationError as error:
        raise damaged(path, first_fault(error)) from None
    for run, saved in zip(report.runs, document["runs"], strict=True):
        if not {"checkpoint", "metrics"} <= saved.keys() or run.verdict not in (*VERDICTS, None):
            raise damaged(path, "a run lacks `checkpoint` or `metrics`, or has an unknown `verdict`")
        run.checkpoint = replace(run.checkpoint, name=run.checkpoint.name or run.checkpoint.path or str(path))
        _check_rows(run, path)
    return report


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


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"at {'/'.join(map(str, fault['loc'])) or 'the top'}, {fault['msg'].lower()}"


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


def _check_rows(run: Run, path: str | Path) -> None:
    counts = {key: len(hashes) for key, hashes in run.row_hashes.items()}
    if any(len(hashes) != counts.get(key) for key, hashes in run.text_hashes.items()):
        raise damaged(path, "`text_hashes` does not match its `row_hashes`")
    for name, entry in run.per_document.items():
        if len(entry.values) != counts.get(entry.rows):
            raise damaged(path, f"the per-document values of {name} do not match its `row_hashes`")
