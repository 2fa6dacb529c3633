"""The rule, and how many rows it takes."""

from collections.abc import Iterator

from vaeprobe.probe.verdict.evidence import Evidence, gather, route_of
from vaeprobe.probe.verdict.sources import Sources, as_read
from vaeprobe.results import thresholds as limits
from vaeprobe.results.statistics import Estimate
from vaeprobe.study import Study
from vaeprobe.study.typical import distinct_rows

DOUBLINGS = 4
MOST_DRAWS = 8  # beyond that, the texts themselves are what varies
SAVED_ROWS = 4000
EARLY_REACH = 3 / 1.96  # three standard errors, in halves of a 95% interval


def decide(found: Evidence) -> str:
    """The first test that holds. `unfit` comes before them, and the label may turn `global` into `mixed`."""
    share, cost, kept = map(found.estimates.get, ("local_share", "swap_cost", "words_kept"))
    if found.one_code or (found.rate is not None and found.rate < limits.COLLAPSED_NATS):
        return "collapsed"
    if cost and cost.value < limits.COLLAPSED_SWAP_COST:
        return "collapsed"
    if len(found.rows) < limits.MIN_VERDICT_ROWS:
        return "inconclusive"
    if not found.misses_a_place and _may_exceed(kept, limits.COPY_SHARE):
        return "copy" if _exceeds(kept, limits.COPY_SHARE) and not found.too_short else "inconclusive"
    if cost and not _exceeds(cost, limits.COLLAPSED_SWAP_COST):
        return "inconclusive"
    if _exceeds(found.proven, limits.LOCAL_SHARE):
        return "local"
    if share is None or _may_exceed(share, limits.LOCAL_SHARE):
        return "inconclusive"
    return "global" if share.value < limits.GLOBAL_SHARE and not found.may_hide_copy else "mixed"


def _exceeds(found: Estimate | None, limit: float) -> bool:
    return found is not None and found.low is not None and found.low > limit


def _may_exceed(found: Estimate | None, limit: float) -> bool:
    return found is not None and (found.high is None or found.high > limit)


def enough_evidence(study: Study) -> tuple[Evidence, int]:
    """With its number of draws. The work doubles until the verdict would be the same with the figures moved by
    three standard errors. That is the rule of Haybittle and Peto: an early look errs on about 0.1% of the figures
    that lie on a limit, so the last look keeps its 95% interval."""

    def look() -> tuple[Evidence, int]:
        for count, draws in _row_counts_to_try(study):
            found = gather(study, [as_read(study, row) for row in distinct_rows(study)[:count]], draws)
            if (
                len({decide(each) for each in (found, found.moved(EARLY_REACH), found.moved(-EARLY_REACH))})
                == 1
            ):
                break
        return found, draws

    return study.shared("evidence", look)


def _row_counts_to_try(study: Study) -> Iterator[tuple[int, int]]:
    """Rows and draws. When the rows run out, each is set against more partners."""
    rows, route = distinct_rows(study), route_of(study)
    if route == "saved":
        yield study.effort.evaluated(SAVED_ROWS) or len(rows), 1
        return
    least = study.effort.least_verdict_rows(rows)
    first = study.effort.rows_for(f"verdict by {route}", len(Sources._fields))
    looks = []
    for work in (max(first, least) * 2**times for times in range(DOUBLINGS + 1)):
        count = min(study.effort.evaluated(work) or len(rows), len(rows))
        looks.append((count, min(max(work // count, 1), MOST_DRAWS)))
    yield from dict.fromkeys(looks)
