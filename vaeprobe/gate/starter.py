"""The text of a first config and workflow, with limits proposed from a good run."""

import json
import shlex
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from vaeprobe.gate.judge import fewest_rows, rows_behind
from vaeprobe.gate.rules import DEFAULT_MIN_ROWS, DEFAULT_VERDICTS, NO_VERDICT, ROWS_KEY
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Catalogue
from vaeprobe.utils.errors import InputError

_HEADER = """\
# Read by every `probe` command run in this folder. Paths are relative to this file.
# `probe gate` exits 0 when the rules hold, 1 when one fails and 2 on bad input.
"""
_PLACEHOLDERS = {
    "checkpoint": '# checkpoint = "runs/best.pt"',
    "data": '# data = "data/my-corpus"  # without it, the data that the checkpoint records',
}
_REMARKS = {
    "checkpoint": "what is judged when no checkpoint is named",
    "split": "gate on valid, and keep test for the final numbers",
}
_MORE = "# More rules. `probe init CHECKPOINT --force` proposes limits from a checkpoint known to be good."
_AGAINST = """\
# To catch changes too, first save a good run with `probe gate --json good.json`. Then add
# `max_rise = 0.02` or `max_drop = 0.02` to a rule, and run `probe gate --against good.json`.
"""


def config_text(settings: Mapping[str, Any], good: Run | None, probes: Catalogue) -> str:
    """`settings` are the lines above [gate], `checkpoint` among them."""
    lines = [example for name, example in _PLACEHOLDERS.items() if name not in settings]
    for name, value in settings.items():
        lines.append(f"{name} = {_toml(value)}" + (f"  # {_REMARKS[name]}" if name in _REMARKS else ""))
    lines += ["", "[gate]"]
    if good is None:
        lines += [f"verdict = {_toml(DEFAULT_VERDICTS)}", "", _MORE]
        lines += [*(f"# {rule}" for rule in probes.example_rules), ""]
    else:
        lines += [*_proposed(good, probes), ""]
    return "\n".join([_HEADER, *lines, _AGAINST])


def workflow_text(config: str) -> str:
    template = (files(__package__) / "workflow.yml").read_text("utf-8")
    return template.format(config=shlex.quote(config))


def doubts(good: Run, probes: Catalogue) -> Iterator[str]:
    if good.verdict in ("local", "inconclusive"):
        yield f"The checkpoint's verdict is {good.verdict}, so the config allows that. See `probe report`."
    if (rows := _rows(good, probes)) < DEFAULT_MIN_ROWS:
        yield f"The limits rest on only {rows} distinct rows, so the config sets `{ROWS_KEY}` to that."


def _proposed(good: Run, probes: Catalogue) -> list[str]:
    if fault := {"collapsed": "has collapsed", "unfit": "does not model this text"}.get(good.verdict or ""):
        raise InputError(
            f"{good.checkpoint.name} {fault}, so limits taken from it would protect nothing.",
            "Name a checkpoint known to be good.",
        )
    lines = []
    if good.verdict or good.reasons:
        name = good.verdict or NO_VERDICT
        allowed = list(dict.fromkeys([*DEFAULT_VERDICTS, name]))
        lines += [f"# The good checkpoint's verdict is {name}.", f"verdict = {_toml(allowed)}"]
    for metric, purpose, limit in _limits(good, probes):
        lines += ["", f"# {purpose} The good checkpoint has {good.metrics[metric].value:.3g}."]
        lines.append(f'"{metric}" = {{ {limit} }}')
    if not lines:
        raise InputError(
            f"{good.checkpoint.name} holds no metric to propose a limit for.",
            "Give the checkpoint, or a report from `probe report`.",
        )
    if (rows := _rows(good, probes)) < DEFAULT_MIN_ROWS:
        lines += [
            "",
            f"# The good run had few distinct rows. Without this line, a pass needs {DEFAULT_MIN_ROWS}.",
        ]
        lines.append(f"{ROWS_KEY} = {rows}")
    return lines


def _rows(good: Run, probes: Catalogue) -> int:
    counts = [fewest_rows(good), *(rows_behind(good, metric) for metric, _, _ in _limits(good, probes))]
    return min(filter(None, counts), default=DEFAULT_MIN_ROWS)


def _limits(good: Run, probes: Catalogue) -> list[tuple[str, str, str]]:
    return [limit for probe in probes for limit in probe.proposed_limits(good)]


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
