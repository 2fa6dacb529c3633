"""Which checkpoints of a training run the gate would pass, and the best of those."""

from collections.abc import Sequence
from dataclasses import replace

from vaeprobe.api.catalogue import installed
from vaeprobe.gate.judge import judge
from vaeprobe.gate.misplaced_rules import check_misplaced_rules
from vaeprobe.gate.rules import Rules, parse_rules
from vaeprobe.probe.verdict.view import SHARE
from vaeprobe.results import Run
from vaeprobe.results.comparison import Choice
from vaeprobe.settings.config import Config
from vaeprobe.utils.errors import InputError


def rules_of(config: Config) -> Rules | str:
    """The gate's rules, or why they cannot be applied here. That stops no comparison, but lets nothing pass."""
    try:
        rules = parse_rules(config.gate, installed(), str(config.path))
        check_misplaced_rules(config, None, rules.defaults, installed().metrics)
    except InputError as error:
        return f"The gate cannot run. {error.cause}"
    return rules


def failures_of(run: Run, rules: Rules) -> list[str]:
    """A check that cannot run has not passed."""
    unchecked = rules.relative.limits
    alone = replace(rules, limits=tuple(limit for limit in rules.limits if limit not in unchecked))
    outcomes = judge(run.checkpoint.name, [run], alone, installed(), [], {})
    return [
        *(outcome.message for outcome in outcomes if outcome.status == "failed"),
        *(
            f"`{limit}` of {limit.metric} can only be checked by `probe gate --against`."
            for limit in unchecked
        ),
    ]


def choose(runs: Sequence[Run], rules: Rules | str) -> Choice:
    """`runs` are in the order of training."""
    if isinstance(rules, str):
        return Choice({run.checkpoint.name: [rules] for run in runs}, None, [rules])
    failures = {run.checkpoint.name: failures_of(run, rules) for run in runs}
    passing = [run for run in runs if not failures[run.checkpoint.name]]
    which = "the default rules" if rules.defaults else "the config's rules"
    if not passing:
        nearest = min(reversed(failures), key=lambda name: len(failures[name]))
        reasons = [f"By {which}, {nearest} is the latest with the fewest failures.", *failures[nearest]]
        return Choice(failures, None, reasons)

    def rank(run: Run) -> tuple[bool, float]:
        return run.verdict != "global", 1 if (share := run.value(SHARE)) is None else share

    best = min(reversed(passing), key=rank)
    reasons = [
        f"{len(passing)} of {len(runs)} would pass by {which}. Among those, a global one comes first, "
        "then the lowest local share, then the latest."
    ]
    if best.data and best.data.split == "test":
        reasons.append(
            "It was chosen on the test split. To keep that for your final numbers, add --split valid."
        )
    return Choice(failures, best.checkpoint.name, reasons)
