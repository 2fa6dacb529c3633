import math
import random

import numpy as np
import pytest

from vaeprobe.engine.ngrams import KneserNey

SIZE = 6


def chain(count, seed):
    """A token follows its forerunner with probability 0.8, and is uniform otherwise."""
    draw = random.Random(seed)
    documents = [[0] for _ in range(count)]
    for ids in documents:
        for _ in range(19):
            ids.append((ids[-1] + 1) % SIZE if draw.random() < 0.8 else draw.randrange(SIZE))
    return documents


@pytest.mark.parametrize("prefix", [[], [0], [0, 1, 2], [5, 5, 5, 5], [7]])
def test_the_next_token_has_a_distribution_after_any_prefix(prefix):
    model = KneserNey(chain(30, 0), SIZE + 2)
    losses = model.losses([[*prefix, token] for token in range(SIZE + 2)])
    assert sum(math.exp(-each[-1]) for each in losses) == pytest.approx(1)


def test_the_loss_nears_the_entropy_of_a_markov_chain():
    likely, other = 0.8 + 0.2 / SIZE, 0.2 / SIZE
    entropy = -likely * math.log(likely) - (SIZE - 1) * other * math.log(other)
    losses = np.array(KneserNey(chain(3000, 0), SIZE).losses(chain(1000, 1)))
    assert losses[:, 0].mean() < 0.001
    assert losses[:, 1:].mean() == pytest.approx(entropy, abs=0.03)


def test_without_documents_every_token_is_as_likely():
    assert KneserNey([], SIZE).losses([[1, 2]])[0] == pytest.approx([math.log(SIZE)] * 2)
