"""How much must be measured before the verdict is certain.

Rows are added in up to three looks. An early look ends the measurement only if the verdict would be the same
with any one figure moved by three standard errors. That is the rule of Haybittle and Peto: each early look
errs on about 0.1% of the figures that lie on a limit, so the last look keeps its 95% interval.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from vaeprobe.probe.budget import PROBE as BUDGET, measure as budget
from vaeprobe.protocols import ModelInfo, needs, why_not
from vaeprobe.results import Findings, Metric, Run
from vaeprobe.study import Study
from vaeprobe.study.fitness import measure_fitness
from vaeprobe.study.scored_rows import score_roughly, score_until

Judge = Callable[[Run, ModelInfo], Findings[None]]

REACH = 3 / 1.96  # of a 95% interval's half


def stop_when_settled(study: Study, judge: Judge) -> None:
    def settled(count: int) -> bool:
        run = Run()
        run.record(BUDGET.name, budget.on_rows(study, count))
        verdicts = {judge(each, study.info).verdict for each in (run, *_moved(run))}
        return len(verdicts) == 1 and "inconclusive" not in verdicts

    needs.require(study.model, *BUDGET.needs)
    if why_not(study.model, "score") is not None:
        return
    if not (study.scope.earlier or study.settings.samples) and (fit := measure_fitness(study)) and fit.fault:
        score_roughly(study)  # the verdict is `unfit`, whatever the gains
        score_until(study, lambda count: True)
    else:
        score_until(study, settled)


def _moved(run: Run) -> Iterator[Run]:
    """Copies of the run, each with one figure at one end of its widened interval."""
    for name, metric in run.metrics.items():
        if metric.low is None or metric.high is None:
            continue
        for end in (metric.low, metric.high):
            step = REACH * (end - metric.value)
            moved = Metric(metric.value + step, metric.low + step, metric.high + step, metric.n)
            yield replace(run, metrics=run.metrics | {name: moved})
