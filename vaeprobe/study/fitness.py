"""Does the decoder model this text at all? No other number means much if it does not."""

import math
from collections import Counter

import numpy as np
from scipy.special import logsumexp

from vaeprobe.corpus import Row
from vaeprobe.protocols import why_not
from vaeprobe.results import statistics
from vaeprobe.results.fitness import Fitness
from vaeprobe.results.statistics import Floats
from vaeprobe.results.thresholds import UNIFORM_SLACK
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.swaps import any_other, losses_under
from vaeprobe.study.typical import distinct_rows
from vaeprobe.study.words import unknown_words
from vaeprobe.utils.errors import CannotRunError

# Of the way from a uniform guess to the tokens' frequencies. Any trained decoder goes all the way.
LEAST_PROGRESS = 0.9
MOST_UNKNOWN = 0.8  # of the words; the loss of <unk> alone is low and says nothing
OTHER_CODES = 4
HARM = 0.05  # of the loss. A decoder that only jitters with a useless z loses less.


def measure_fitness(study: Study) -> Fitness | None:
    """None if there is no decoder to run. The verdict takes over the rows' own losses and the first swap."""
    try:
        return study.shared("fitness", lambda: _measure(study))
    except CannotRunError as refusal:
        return Fitness(f"Its decoder cannot be run: {refusal.cause}.")


def _measure(study: Study) -> Fitness | None:
    if why_not(study.model, "score") or not study.info.has_text:
        return None
    counted = distinct_rows(study)[:DECODED_ROWS]
    rows = counted[: study.effort.rows_for("fitness", 1 + OTHER_CODES)]
    unknown_id = study.model.token_space.unknown_id
    unknown, words = np.sum([unknown_words(study.target(row), unknown_id) for row in rows], axis=0)
    tokens = max(sum(len(study.target(row).ids) for row in rows), 1)
    losses = _losses(study, rows, counted)
    own, swapped = losses[:, 0], losses[:, 1:]
    # Several other codes together are a language model that knows nothing of the text.
    harm = statistics.mean(own + logsumexp(-swapped, 1) - math.log(OTHER_CODES))
    loss, frequencies = float(own.sum()) / tokens, _frequency_loss(study, rows, counted) / tokens
    uniform = math.log(study.model.token_space.size)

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
    return Fitness(fault, len(rows), loss, uniform, frequencies)


def _losses(study: Study, rows: list[Row], pool: list[Row]) -> Floats:
    """[rows, 1 + others]: each row's loss with its own z, and then with those of other texts."""
    others = any_other(study, rows, pool, OTHER_CODES)
    swaps = [(row, text) for row, texts in zip(rows, others, strict=True) for text in (row.text, *texts)]
    return np.reshape(
        [each.sum() for each in losses_under(study, swaps, "Checking the fit")], (len(rows), -1)
    )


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
