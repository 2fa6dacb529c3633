"""Does the decoder model this text at all? No other number means much if it does not."""

import math
from collections import Counter

import numpy as np
import torch
from scipy.special import logsumexp

from vaeprobe.corpus import Row
from vaeprobe.protocols import why_not
from vaeprobe.results import statistics
from vaeprobe.results.fitness import Fitness
from vaeprobe.results.statistics import Floats
from vaeprobe.results.thresholds import UNIFORM_SLACK
from vaeprobe.study import Study
from vaeprobe.study.bank import Bank
from vaeprobe.study.words import unknown_words
from vaeprobe.utils import cache

SCORED_ROWS = (16, 128)  # the least and the most, as the decoder's size allows
OPERATIONS = 2e11
COUNTED_ROWS = 2000
# Of the way from a uniform guess to the tokens' frequencies. Any trained decoder goes all the way.
LEAST_PROGRESS = 0.9
MOST_UNKNOWN = 0.8  # of the words; the loss of <unk> alone is low and says nothing
OTHER_CODES = 7
HARM = 0.05  # of the loss. A decoder that only jitters with a useless z loses less.


def measure_fitness(study: Study) -> Fitness | None:
    """None if there is no decoder to run."""
    return study.shared("fitness", lambda: _measure(study))


def _measure(study: Study) -> Fitness | None:
    if why_not(study.model, "score") or not study.info.has_text:
        return None
    counted = list({row.text: row for row in study.read().shuffled[:COUNTED_ROWS]}.values())
    rows = counted[: study.affordable(OPERATIONS, "decoder", 1 + OTHER_CODES, within=SCORED_ROWS)]
    unknown_id = study.model.token_space.unknown_id
    unknown, words = np.sum([unknown_words(study.target(row), unknown_id) for row in rows], axis=0)
    tokens = max(sum(len(study.target(row).ids) for row in rows), 1)
    losses = _losses(study, rows)
    own, swapped = losses[:, 0], losses[:, 1:]
    # Several other codes together are a language model that knows nothing of the text.
    harm = statistics.mean(own + logsumexp(-swapped, 1) - math.log(OTHER_CODES))
    loss, frequencies = float(own.sum()) / tokens, _frequency_loss(study, rows, counted) / tokens
    uniform, advantage = math.log(study.model.token_space.size), statistics.mean(swapped.mean(1) - own)

    fault = None
    if loss > uniform - UNIFORM_SLACK:
        fault = f"Its loss is {loss:.1f} nats a token, no better than a uniform guess ({uniform:.1f})."
    elif unknown > MOST_UNKNOWN * words:
        fault = f"{unknown / words:.0%} of the words are not in its vocabulary."
    elif uniform - loss < LEAST_PROGRESS * (uniform - frequencies):
        fault = (
            f"Its loss is {loss:.1f} nats a token, far worse than guessing by the tokens' frequencies "
            f"({frequencies:.1f})."
        )
    elif (harm.low or 0) > HARM * own.mean():
        fault = f"Its decoder does {harm.value:.1f} nats a document worse with z than without it."
    return Fitness(fault, len(rows), loss, uniform, frequencies, advantage.high)


def _losses(study: Study, rows: list[Row]) -> Floats:
    """[rows, 1 + others]: each row's loss with its own z, and then with those of the rows before it."""

    def compute() -> cache.Arrays:
        bank, losses = Bank(study, rows), np.zeros((len(rows), 1 + OTHER_CODES))
        shifts = torch.tensor([0, *(1 + other % max(len(rows) - 1, 1) for other in range(OTHER_CODES))])
        for indices, chunk in study.documents(rows).chunks("Checking the fit", len(shifts)):
            chosen = (torch.tensor(indices)[:, None] - shifts) % len(rows)
            losses[indices] = bank.losses_with(chosen, chunk).sum(2).numpy()
        return {"losses": losses}

    return study.cached(("fitness", study.use, study.signature(rows)), compute)["losses"]


def _frequency_loss(study: Study, rows: list[Row], counted: list[Row]) -> float:
    """The rows' total loss under the frequencies in the other counted rows, smoothed by Witten and Bell's rule."""
    counts = Counter(token for row in counted for token in study.target(row).ids)
    spare, size, total = len(counts), study.model.token_space.size, counts.total()
    loss = 0.0
    for row in rows:
        own = Counter(study.target(row).ids)
        for token, times in own.items():
            loss -= times * math.log((counts[token] - times + spare / size) / (total - own.total() + spare))
    return loss
