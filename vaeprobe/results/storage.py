"""Reports as strict JSON."""

import json
from typing import Any

from vaeprobe.results.report import FORMAT_VERSION, Results
from vaeprobe.settings.options import validator_of

_LEADING_KEYS = ("checkpoint", "verdict", "reasons", "advice", "data", "notes")
_OPTIONAL_KEYS = ("settings", "versions", "text_hashes", "not_finite")


def to_json(report: Results) -> str:
    document = {
        "format_version": FORMAT_VERSION,
        **validator_of(type(report)).dump_python(report, warnings=False),
    }
    runs = document.pop("runs")  # last, because they are long
    document["runs"] = [
        {key: run[key] for key in _LEADING_KEYS}
        | {key: value for key, value in run.items() if value or key not in _OPTIONAL_KEYS}
        for run in runs
    ]
    return layout(document) + "\n"


def layout(value: Any, indent: str = "") -> str:
    """Indented JSON with each list of numbers on one line."""
    inner = indent + " "
    if isinstance(value, dict) and not _is_flat(value.values()):
        lines = [f"{inner}{json.dumps(str(key))}: {layout(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list | tuple) and not _is_flat(value):
        return "[\n" + ",\n".join(inner + layout(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False)


def _is_flat(items: Any) -> bool:
    return all(item is None or isinstance(item, str | int | float) for item in items)
