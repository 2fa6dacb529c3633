"""Rules that someone wrote where the gate does not read them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from vaeprobe.gate.rules import KINDS, ROWS_KEY, VERDICT_KEY
from vaeprobe.results import VERDICTS
from vaeprobe.settings.config import FILE_NAMES, Config, read_toml
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import is_file

Keys = tuple[str, ...]

_OUR_TABLES = ("gate", "probe", "vaeprobe")
_ALIKE = 0.85  # of a misspelt name and the right one


def check_misplaced_rules(
    config: Config, given: Mapping[str, Any] | None, defaults: bool, metrics: Collection[str]
) -> list[str]:
    """Refuse a rule that is not applied if it is in the config, in the pyproject.toml that the config hides,
    or anywhere in sight while a search for the config ended in the defaults. Others only get a note."""
    applied = [*_entries(config.gate), *_entries(given)]
    own = [config.path] if config.path else []
    own += [path.with_name("pyproject.toml") for path in own if path.name == "probe.toml"]
    above = [folder / name for folder in Path.cwd().parents for name in FILE_NAMES]
    notes = []
    for path in dict.fromkeys([*own, *sorted(Path().glob("*.toml")), *above]):
        try:
            document = config.document if path == config.path else read_toml(path) if is_file(path) else {}
        except InputError as error:
            notes.append(f"{path} was not searched for rules. {error.cause}")
            continue
        misplaced = [
            ".".join(keys)
            for keys, value in _entries(document)
            if _is_rule(keys, value, metrics)
            and not any(keys[-len(end) :] == end and value == same for end, same in applied)
        ]
        if misplaced and (path in own or (defaults and config.searched)):
            raise InputError(f"The rule `{misplaced[0]}` in {path} would not be applied.", _fix(config, path))
        if misplaced:
            notes.append(f"The rules in {path} were not applied, because it is not the config.")
    return notes


def _fix(config: Config, found_in: Path) -> str:
    home = config.path or found_in
    nested = home.name == "pyproject.toml" or "tool" in config.document
    move = f"Rules go under {'[tool.probe.gate]' if nested else '[gate]'} in {home}."
    return move if found_in == config.path else f"{move} To read another file, name it with --config."


def _entries(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Each value with the keys that lead to it, the same however they are quoted or nested."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _entries(item, (*keys, *str(key).split(".")))
    elif isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        for item in value:
            yield from _entries(item, keys)
    elif keys:
        yield keys, value


def _is_rule(keys: Keys, value: Any, metrics: Collection[str]) -> bool:
    """Judged by what it says, since the table's name may be anything and other tools have limits too."""
    *tables, last = (key.lower().replace("-", "_") for key in keys)
    if last.startswith(VERDICT_KEY):
        return any(name in VERDICTS for name in (value if isinstance(value, list) else [value]))
    if last in (*KINDS, ROWS_KEY) and any(get_close_matches(name, _OUR_TABLES, 1, _ALIKE) for name in tables):
        return True
    if last in KINDS:
        return any(get_close_matches(name, metrics, 1, _ALIKE) for name in _endings(tables))
    named = [*_endings(keys), *_endings(keys[:-1])]  # a limit may be left out or misspelt
    return isinstance(value, int | float) and any(name in metrics for name in named)


def _endings(keys: Sequence[str]) -> list[str]:
    """Those that could be a metric's name."""
    return [".".join(keys[-count:]) for count in (2, 3) if len(keys) >= count]
