"""The training log: one printed `argparse.Namespace`, parsed and never evaluated."""

import ast
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vaeprobe.adapters.loading.source import Source
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import decode_text, is_file

MAX_LOG_BYTES = 2**26
MAX_LINE_CHARACTERS = 100_000


@dataclass(frozen=True)
class TrainingLog:
    path: Path
    arguments: dict[str, Any]


def find_log(source: Source) -> TrainingLog | None:
    """Li and Bosc keep log.txt beside the weights; He has logs/<set>/<id>.log for models/<set>/<id>.pt."""
    checkpoint = source.path.absolute()
    folder, own_name = checkpoint.parent, checkpoint.with_suffix(".log").name
    for path in (
        folder / own_name,
        folder.parent.parent / "logs" / folder.name / own_name,
        folder / "log.txt",
    ):
        if is_file(path) and (arguments := parse_log(_read(path), path)) is not None:
            return TrainingLog(path, arguments)
    return None


def parse_log(text: str, path: Path) -> dict[str, Any] | None:
    """The arguments of the last training run in a log that runs append to, or None if it has none."""
    lines = [line[line.index("Namespace(") :].strip() for line in text.splitlines() if "Namespace(" in line]
    runs = [arguments for line in lines if (arguments := _literal_arguments(line))]
    if lines and not runs:
        raise InputError(
            f"The Namespace(...) line of {path} is cut off or damaged.",
            "Restore the log, or move it away and give what it held with --vocab and --set.",
        )
    trainings = [run for run in runs if not any(key.startswith("eval") and run[key] is True for key in run)]
    return (trainings or runs)[-1] if runs else None


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_LOG_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Make the log readable.") from error
    return decode_text(content, errors="replace")


def _literal_arguments(line: str) -> dict[str, Any] | None:
    if len(line) > MAX_LINE_CHARACTERS:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            call = ast.parse(line, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if not isinstance(call, ast.Call):
        return None
    arguments = {}
    for keyword in call.keywords:
        try:
            if keyword.arg:
                arguments[keyword.arg] = ast.literal_eval(keyword.value)
        except (ValueError, TypeError):  # not a literal, such as device(type='cuda')
            continue
    return arguments
