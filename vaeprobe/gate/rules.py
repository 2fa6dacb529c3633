"""The [gate] table, checked before any model is loaded."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral, Real
from typing import Any

from vaeprobe.results import VERDICTS
from vaeprobe.results.catalogue import Catalogue
from vaeprobe.results.metrics import LOOSE_SHARE, Range
from vaeprobe.utils.errors import InputError, suggest

ABSOLUTE = ("min", "max")
RELATIVE = ("max_drop", "max_rise")
KINDS = (*ABSOLUTE, *RELATIVE)
DEFAULT_VERDICTS = ("global", "mixed", "copy")
DEFAULT_MIN_ROWS = 50
NO_VERDICT = "none"  # for a model to which the question does not apply
VERDICT_KEY = "verdict"
ROWS_KEY = "min_rows"


@dataclass(frozen=True)
class Limit:
    metric: str
    kind: str
    bound: float
    range: Range  # of the metric

    def __str__(self) -> str:
        return f"{self.kind} {self.bound:.12g}"

    @property
    def is_idle(self) -> bool:
        """On the very edge of what is possible, so that it only asks for the metric to be measured."""
        low, high = self.range
        return self.bound == {"min": low, "max": high}.get(self.kind, high - low)


@dataclass(frozen=True)
class Rules:
    limits: tuple[Limit, ...] = ()
    verdicts: tuple[str, ...] = ()
    defaults: bool = False
    stated_rows: int | None = None

    @property
    def min_rows(self) -> int:
        """The distinct rows that each rule must rest on."""
        return self.stated_rows or DEFAULT_MIN_ROWS

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(limit.metric for limit in self.limits))

    @property
    def relative(self) -> "Rules":
        """The rules that need an earlier run."""
        return replace(
            self,
            limits=tuple(limit for limit in self.limits if limit.kind in RELATIVE),
            verdicts=(),
            defaults=False,
        )


def parse_rules(
    table: Mapping[str, Any] | None, probes: Catalogue, origin: str = "the rules", beside: Rules | None = None
) -> Rules:
    """The table's rules together with those of `beside`. No rules at all give the defaults."""
    if not isinstance(table, Mapping | None):
        raise InputError(
            f"The rules cannot be {table!r}.", "Give a dictionary like the config's [gate] table."
        )
    beside = beside or Rules()
    limits, verdicts, rows = (
        list(beside.limits),
        () if beside.defaults else beside.verdicts,
        beside.stated_rows,
    )
    try:
        for name, rule in _flattened(table or {}):
            if name == VERDICT_KEY:
                verdicts = _verdicts(rule, verdicts)
            elif name == ROWS_KEY:
                rows = max(_rows(rule), rows or 0)
            else:
                limits += _limits(name, rule, probes)
        _check_together(limits)
    except InputError as error:
        raise InputError(f"In {origin}: {error.cause}", error.fix) from None
    defaults = not limits and not verdicts
    return Rules(tuple(dict.fromkeys(limits)), DEFAULT_VERDICTS if defaults else verdicts, defaults, rows)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a name that is typed without quotes as tables within tables."""
    for key, value in table.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping) and any(isinstance(item, Mapping) for item in value.values()):
            yield from _flattened(value, f"{name}.")
        else:
            yield name, value


def _verdicts(rule: Any, earlier: tuple[str, ...]) -> tuple[str, ...]:
    """Where two lists are given, a verdict must be on both."""
    names = [rule] if isinstance(rule, str) else rule
    if not isinstance(names, list | tuple) or not names:
        raise InputError(
            f"`verdict` cannot be {rule!r}.", 'List the allowed ones: verdict = ["global", "mixed"]'
        )
    known = (*VERDICTS, NO_VERDICT)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no verdict named {unknown[0]!r}.", suggest(str(unknown[0]), known))
    if not (allowed := tuple(name for name in names if name in (earlier or names))):
        raise InputError("Two lists of verdicts have none in common, so nothing could pass.", "Keep one.")
    return allowed


def _rows(count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise InputError(f"`{ROWS_KEY}` cannot be {count!r}.", "Give a whole number of 1 or more.")
    return int(count)


def _limits(name: str, rule: Any, probes: Catalogue) -> list[Limit]:
    example = probes.example_rules[0]
    if "." not in name:
        near = suggest(name, [VERDICT_KEY, ROWS_KEY])
        fix = near if "mean" in near else f"A rule reads {example}, and settings go above [gate]."
        if "mean" not in near and isinstance(rule, Mapping):
            probes.meaning(name)
        raise InputError(f"There is no metric named {name!r}.", fix)
    values = probes.meaning(name).range
    if not isinstance(rule, Mapping) or not rule:
        raise InputError(f"The rule for {name} sets no limit.", f"Write it like {example}")
    return [_limit(name, kind, bound, values) for kind, bound in rule.items()]


def _limit(name: str, kind: str, given: Any, values: Range) -> Limit:
    if kind not in KINDS:
        raise InputError(f"`{kind}` in the rule for {name} is not a limit.", suggest(str(kind), KINDS))
    wrong = f"`{kind}` of {name} cannot be {given!r}"
    if isinstance(given, bool) or not isinstance(given, Real) or not -1e300 < given < 1e300:  # type: ignore[operator]
        raise InputError(f"{wrong}.", "Give a finite number, without quotes.")
    bound, (low, high) = float(given), values
    if kind in RELATIVE and bound < 0:
        raise InputError(f"{wrong}.", "Give the size of the allowed change, 0 or more.")
    least, most = (0, high - low) if kind in RELATIVE else (low, high)
    if not least <= bound <= most:
        never = "pass" if kind == ("min" if bound > most else "max") else "fail"
        span = f"It runs from {low:g} to {high:g}" if math.isfinite(high) else f"It is never under {low:g}"
        in_percent = high <= LOOSE_SHARE[1] and least <= bound / 100 <= most and abs(bound) > 1
        hint = f": for {bound:g}%, write {bound / 100:g}" if in_percent else ""
        raise InputError(f"{wrong}: such a rule could never {never}.", f"{span}{hint}.")
    return Limit(name, kind, bound, values)


def _check_together(limits: list[Limit]) -> None:
    for least, most in product(limits, repeat=2):
        if (least.metric, least.kind, most.kind) == (most.metric, "min", "max") and least.bound > most.bound:
            raise InputError(
                f"`min` of {least.metric} is above its `max`, so nothing could pass.", "Swap them."
            )
