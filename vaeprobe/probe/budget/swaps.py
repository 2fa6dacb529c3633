"""Count the label and the length only as far as the decoder uses them.

A decoder that uses the length does better with the z of another text of that length than with any text's z.
That advantage is at least the nats that it gets of the length, so it caps what a classifier finds in z.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np
import torch

from vaeprobe.corpus import Row
from vaeprobe.engine import noise
from vaeprobe.probe.budget.scores import LabelAndLengthScores
from vaeprobe.results import statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.study import Study
from vaeprobe.study.comparison_texts import comparison_texts
from vaeprobe.utils import cache

DONORS = 3
NEGLIGIBLE_NATS = 0.02


def capped(study: Study, rows: list[Row], scores: LabelAndLengthScores) -> LabelAndLengthScores:
    """A cap applies only where the whole of its interval lies below the score, so its noise biases nothing."""
    kinds: dict[str, Callable[[Row], Hashable]] = {
        "length": lambda row: len(study.words(row.text)),
        "label": lambda row: row.label,
    }
    any_text = None
    for name, kind in kinds.items():
        if (found := getattr(scores, name).mean()) < NEGLIGIBLE_NATS:
            continue
        any_text = _losses(study, rows, lambda row: None) if any_text is None else any_text
        advantage = statistics.mean(any_text - _losses(study, rows, kind))
        if advantage.high is not None and advantage.high < found:
            used = max(advantage.value, 0)
            changes = {name: advantage.per_document - advantage.value + used}
            if name == "label":
                changes["label_later"] = scores.label_later * used / found
            scores = replace(scores, **changes)
    return scores


def _losses(study: Study, rows: list[Row], kind: Callable[[Row], Hashable]) -> Floats:
    """Each row's mean loss with the codes of bank rows of its kind, or of any where the bank has none."""
    bank, members = comparison_texts(study), defaultdict(list)
    for index, row in enumerate(bank.rows):
        members[kind(row)].append(index)
    pools = [members.get(kind(row)) or range(len(bank.rows)) for row in rows]
    draws = noise.uniform(noise.streams(rows, study.settings.seed, "donors"), DONORS).tolist()
    donors = [[pool[int(draw * len(pool))] for draw in own] for pool, own in zip(pools, draws, strict=True)]

    def compute() -> cache.Arrays:
        losses, chosen = np.zeros(len(rows)), torch.tensor(donors)
        for indices, chunk in study.documents(rows).chunks("Swapping codes", DONORS):
            losses[indices] = bank.losses_with(chosen[indices], chunk).sum(2).mean(1).cpu().numpy()
        return {"losses": losses}

    key = ("swapped", study.use, donors, study.signature([*rows, *bank.rows]))
    return study.cached(key, compute)["losses"]
