"""The [gate] table, checked before any model is loaded."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from vaeprobe.errors import InputError, suggest
from vaeprobe.results import VERDICTS
from vaeprobe.results.names import describe

ABSOLUTE = ("min", "max")
RELATIVE = ("max_drop", "max_rise")
KINDS = (*ABSOLUTE, *RELATIVE)
DEFAULT_VERDICTS = ("global", "mixed")
NO_VERDICT = "none"  # for a model to which the question does not apply
_VERDICT_KEYS = ("verdict", "verdicts")
_EXAMPLE = '"memorization.first_word" = { max = 0.40 }'


@dataclass(frozen=True)
class Limit:
    metric: str
    kind: str
    bound: float

    def __str__(self) -> str:
        return f"{self.kind} {self.bound:.12g}"


@dataclass(frozen=True)
class Rules:
    limits: tuple[Limit, ...] = ()
    verdicts: tuple[str, ...] = ()
    defaults: bool = False

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(limit.metric for limit in self.limits))

    @property
    def relative(self) -> "Rules":
        """The rules that need an earlier run."""
        return Rules(tuple(limit for limit in self.limits if limit.kind in RELATIVE))


def parse_rules(table: Mapping[str, Any] | None, origin: str = "the rules") -> Rules:
    """No rules at all give the defaults."""
    if table is not None and not isinstance(table, Mapping):
        raise InputError(
            f"The rules cannot be {table!r}.", "Give a dictionary like the config's [gate] table."
        )
    if not table:
        return Rules(verdicts=DEFAULT_VERDICTS, defaults=True)
    limits: list[Limit] = []
    verdicts: tuple[str, ...] = ()
    try:
        for name, rule in _flattened(table):
            if name not in _VERDICT_KEYS:
                limits += _limits(name, rule)
            elif verdicts:
                raise InputError("Both `verdict` and `verdicts` are given.", "Keep one.")
            else:
                verdicts = _verdicts(rule)
    except InputError as error:
        raise InputError(f"In {origin}: {error.cause}", error.fix) from None
    return Rules(tuple(limits), verdicts)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a name that is typed without quotes as tables within tables."""
    for key, value in table.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping) and any(isinstance(item, Mapping) for item in value.values()):
            yield from _flattened(value, f"{name}.")
        else:
            yield name, value


def _verdicts(rule: Any) -> tuple[str, ...]:
    names = [rule] if isinstance(rule, str) else rule
    if not isinstance(names, list | tuple) or not names:
        raise InputError(
            f"`verdict` cannot be {rule!r}.", 'List the allowed ones: verdict = ["global", "mixed"]'
        )
    known = (*VERDICTS, NO_VERDICT)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no verdict named {unknown[0]!r}.", suggest(str(unknown[0]), known))
    return tuple(names)


def _limits(name: str, rule: Any) -> list[Limit]:
    if "." not in name:
        near = suggest(name, ["verdict"])
        fix = near if "mean" in near else f"A rule reads {_EXAMPLE}, and settings go above [gate]."
        if "mean" not in near and isinstance(rule, Mapping):
            describe(name)
        raise InputError(f"There is no metric named {name!r}.", fix)
    meaning = describe(name)
    if not isinstance(rule, Mapping) or not rule:
        raise InputError(f"The rule for {name} sets no limit.", f"Write it like {_EXAMPLE}")
    is_share = meaning.startswith(("Share of", "Macro F1")) and not name.startswith("position.")
    for kind, bound in rule.items():
        if kind not in KINDS:
            raise InputError(f"`{kind}` in the rule for {name} is not a limit.", suggest(str(kind), KINDS))
        wrong = f"`{kind}` of {name} cannot be {bound!r}."
        if isinstance(bound, bool) or not isinstance(bound, int | float) or not abs(bound) < 1e300:
            raise InputError(wrong, "Give a finite number, without quotes.")
        if kind in RELATIVE and bound < 0:
            raise InputError(wrong, "Give the size of the allowed change, 0 or more.")
        if is_share and bound > 1:  # such a rule could never fail, or never pass
            raise InputError(wrong, f"It runs from 0 to 1: for {bound:g}%, write {bound / 100:g}.")
    if rule.get("min", -math.inf) > rule.get("max", math.inf):
        raise InputError(f"`min` of {name} is above its `max`, so nothing could pass.", "Swap them.")
    return [Limit(name, kind, float(bound)) for kind, bound in rule.items()]
