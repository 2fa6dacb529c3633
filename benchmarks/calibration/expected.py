"""The verdicts that a trained model deserves, by a criterion that uses no loss, baseline or classifier.

It asks what greedy reconstructions keep beyond chance: the first word or the length, against the inner words.
The two limits were set from three Yelp models, before any other trained model was measured: one of the design
that Bosc & Vincent find to memorise (a ratio of 3.3), and two of their remedies (1.2 and 1.5).
"""

from collections.abc import Callable, Sequence

import numpy as np

from vaeprobe.probe.study import Study

ROWS = 1000
SHIFTS = 5
LOCAL_RATIO = 2.5
EVEN_RATIO = 1.5
NOTHING_KEPT = 0.03

Words = Sequence[str]


def expected_verdicts(study: Study) -> tuple[list[str], float | None]:
    """Any of the verdicts is right. The ratio is None where reconstructions keep nothing."""
    rows = study.read().shuffled[:ROWS]
    sources = [study.words(row.text) for row in rows]
    outputs = [study.words(text) for text in study.reconstructions(rows, "greedy")]

    def kept(match: Callable[[Words, Words], float]) -> float:
        own, *others = (
            np.mean([match(*pair) for pair in zip(sources, outputs[shift:] + outputs[:shift], strict=True)])
            for shift in range(SHIFTS + 1)
        )
        return float((own - np.mean(others)) / (1 - np.mean(others)))

    edge = max(kept(lambda one, other: one[:1] == other[:1]), kept(lambda one, other: len(one) == len(other)))
    inner = kept(lambda one, other: len({*one[1:-1]} & {*other}) / max(1, len({*one[1:-1]})))
    if max(edge, inner) < NOTHING_KEPT:
        return ["collapsed"], None
    ratio = edge / max(inner, 1e-3)
    if ratio >= LOCAL_RATIO:
        return ["local"], ratio
    return (["global", "mixed"] if ratio <= EVEN_RATIO else ["local", "mixed"]), ratio
