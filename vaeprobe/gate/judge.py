"""Each rule's outcome for one run, or for the training seeds of one model."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from statistics import fmean

from vaeprobe.gate.rules import NO_VERDICT, RELATIVE, ROWS_KEY, Limit, Rules
from vaeprobe.results import Metric, Run
from vaeprobe.results.catalogue import Catalogue, probe_of
from vaeprobe.results.comparable import require_comparable
from vaeprobe.results.decision import Outcome, Status
from vaeprobe.results.fitness import unfit_because
from vaeprobe.results.paired import Change, change, change_over_seeds, mean_over_seeds

ROUNDING = 1e-9  # 0.31 − 0.30 is not above 0.01
MOST_ROWS = 10**9
# Of the earlier value, or of 1 if that is more: the most that noise may hide beyond a smaller allowance.
BLIND_SHARE = 0.1
_FINITE = ("finite", "no NaN or infinity")


def judge(
    subject: str,
    seeds: Sequence[Run],
    rules: Rules,
    probes: Catalogue,
    earlier: Sequence[Run],
    faults: Mapping[str, str],
) -> list[Outcome]:
    """Limits judge the mean of the seeds, and all else must hold for each. Runs carry their settings.

    `earlier` is needed for `max_drop` and `max_rise`. `faults` says, by name, why a model could not be measured.
    """
    outcomes = []
    for run in seeds:
        if fault := faults.get(run.checkpoint.name):
            outcomes.append(Outcome(run.checkpoint.name, *_FINITE, "failed", fault))
        elif rules.defaults:
            outcomes.append(_finite(run))
        if rules.verdicts:
            outcomes.append(_verdict(run, rules))
    for limit in rules.limits:
        before = earlier if limit.kind in RELATIVE else []
        outcomes.append(_limit(subject, seeds, limit, before, rules.min_rows, probes))
    for run in seeds:
        if fault := unfit_because(run):  # no rule can allow it
            message = f"The model is unfit: it does not model this text. {fault}"
            outcomes.append(Outcome(run.checkpoint.name, "fitness", "not unfit", "failed", message))
    return outcomes


def _finite(run: Run) -> Outcome:
    outcome = partial(Outcome, run.checkpoint.name, *_FINITE)
    if names := run.not_finite:
        return outcome("failed", f"Not finite: {', '.join(names)}.")
    if not run.metrics:
        return outcome("failed", "Nothing was measured.")
    return outcome("passed", "Every measured value is finite.")


def _verdict(run: Run, rules: Rules) -> Outcome:
    allowed = rules.verdicts
    outcome = partial(Outcome, run.checkpoint.name, "verdict", " or ".join(allowed))
    if run.verdict is None and not run.reasons:
        why = run.skipped.get("verdict", "only `probe report` saves one")
        return outcome("failed", f"There is no verdict: {why}.")
    name = run.verdict or NO_VERDICT
    if name not in allowed:
        why_not = [*run.reasons[:1], *(run.advice[:1] if name == "inconclusive" else [])]
        return outcome("failed", " ".join([f"The verdict is {name}.", *why_not]))
    if too_few := _too_few("The verdict", fewest_rows(run), rules.min_rows):
        return outcome("failed", too_few)
    return outcome("passed", f"The verdict is {name}.")


def _limit(
    subject: str, seeds: Sequence[Run], limit: Limit, earlier: Sequence[Run], min_rows: int, probes: Catalogue
) -> Outcome:
    name, relative = limit.metric, limit.kind in RELATIVE
    outcome = partial(Outcome, subject, name, str(limit))
    runs, over_seeds = [*seeds, *earlier], max(len(seeds), len(earlier)) > 1

    def whose(run: Run, word: str) -> str:
        return "" if run is seeds[0] and len(seeds) == 1 else f" {word} {run.checkpoint.name}"

    for run in runs:
        if name not in run.metrics:
            return outcome(
                "failed", f"{name} was not measured{whose(run, 'for')}: {_why_missing(run, name)}."
            )
    for one, other in combinations([*earlier, *seeds], 2):
        require_comparable(name, one, other, probes)
    found: Metric | Change
    if over_seeds:
        found = change_over_seeds(earlier, seeds, name) if relative else mean_over_seeds(seeds, name)
    else:
        found = change(earlier[0], seeds[0], name, probes) if relative else seeds[0].metrics[name]
    if not all(number is None or math.isfinite(number) for number in (found.value, found.low, found.high)):
        return outcome("failed", f"{name} is not finite.")
    for run in runs:
        if too_few := _too_few(name + whose(run, "of"), rows_behind(run, name), min_rows):
            return outcome("failed", too_few, found.value, found.low, found.high)

    # Mirrored, so that larger is always worse.
    sign = 1 if limit.kind in ("max", "max_rise") else -1
    edge = limit.bound if relative else sign * limit.bound
    value = sign * found.value
    ends = (found.value, found.value) if found.low is None or found.high is None else (found.low, found.high)
    best, worst = sorted(sign * end for end in ends)
    failed = (best if relative else value) > edge + ROUNDING
    close = best < edge + ROUNDING < worst

    blind = False
    if relative:
        before, after = (fmean(run.metrics[name].value for run in side) for side in (earlier, seeds))
        seen = limit.bound + max(limit.bound, BLIND_SHARE * max(abs(before), 1))
        blind = not failed and worst > seen + ROUNDING
        message = _relative(limit, found, before, after, failed)
    else:
        message = _absolute(limit, found, failed)
    if len(seeds) > 1:
        message += f" By seed, it is {', '.join(format(run.metrics[name].value, '.4g') for run in seeds)}."
    more = None
    if close or blind:
        more = _more_rows(found.n, worst - value if value <= edge else value - best, abs(value - edge))
        doubt = (
            f"The comparison is too weak to pass: it cannot rule out a change of {sign * worst:+.3g}."
            if blind
            else "This is too close to call: the limit lies inside the interval."
        )
        advice = "More seeds would narrow the interval." if over_seeds else _advice(seeds[0], found.n, more)
        message += f" {doubt} {advice}"
    status: Status = "failed" if failed or blind else "warning" if close else "passed"
    return outcome(status, message, found.value, found.low, found.high, more)


def fewest_rows(run: Run) -> int | None:
    """Those of the probe that saw the fewest. A verdict weighs several probes, so this many are behind it."""
    return min(run.rows_by_probe.values(), default=None)


def rows_behind(run: Run, name: str) -> int | None:
    """A number that has no rows of its own, such as a chance level, counts those of its probe."""
    return run.metrics[name].n or run.rows_by_probe.get(probe_of(name))


def _too_few(subject: str, rows: int | None, needed: int) -> str | None:
    if rows is None:
        return f"{subject} does not say how many rows it rests on. Measure it again."
    if rows >= needed:
        return None
    return (
        f"{subject} rests on {rows:,} distinct row{'s' * (rows != 1)}, and a pass needs {needed:,}. "
        f"Give more rows (--data, --limit, --full), or lower `{ROWS_KEY}` among the rules."
    )


def _why_missing(run: Run, name: str) -> str:
    return (run.why_missing(name) or "the report does not hold it").rstrip(".")


def _absolute(limit: Limit, metric: Metric | Change, failed: bool) -> str:
    words = {"min": ("not under", "under", "minimum"), "max": ("not over", "over", "maximum")}[limit.kind]
    shown = _told_apart(metric.value, limit.bound)
    return (
        f"{limit.metric} is {shown}{_interval(metric)}, {words[failed]} the {words[2]} of {limit.bound:.12g}."
    )


def _relative(limit: Limit, moved: Metric | Change, before: float, after: float, failed: bool) -> str:
    name, direction = limit.metric, limit.kind.removeprefix("max_")
    verdict = "more than" if failed else "within" if moved.low is None else "not clearly more than"
    return (
        f"{name} went from {before:.4g} to {after:.4g}, a change of "
        f"{moved.value:+.3g}{_interval(moved)}: {verdict} the allowed {direction} of {limit.bound:.12g}."
    )


def _interval(found: Metric | Change) -> str:
    form = "+.3g" if isinstance(found, Change) else ".4g"
    return "" if found.low is None or found.high is None else f" ({found.low:{form}} to {found.high:{form}})"


def _told_apart(value: float, bound: float) -> str:
    """With enough digits that 0.40001 does not read as the limit 0.4."""
    return next((f"{value:.{n}g}" for n in range(4, 12) if float(f"{value:.{n}g}") != bound), f"{value:.4g}")


def _more_rows(rows: int | None, margin: float, distance: float) -> int | None:
    """The margin shrinks with the root of the rows. Rounded up to two digits."""
    if not rows or distance <= margin * math.sqrt(rows / MOST_ROWS):
        return None
    more = max(math.ceil(rows * ((margin / distance) ** 2 - 1) - ROUNDING), 1)
    unit: int = 10 ** max(len(str(more)) - 2, 0)
    return -(-more // unit) * unit


def _advice(run: Run, rows: int | None, more: int | None) -> str:
    if more is None or rows is None:
        return "The value is on the limit, so more rows may not settle it."
    advice = f"If the value holds, about {more:,} more rows would settle it"
    if run.data and rows + more > run.data.rows:
        return f"{advice}: {rows + more:,} in all, and the split has {run.data.rows:,}."
    return f"{advice} (--limit {rows + more})."
