import itertools
import math
from collections import Counter

import pytest
import torch
from hypothesis import given, settings, strategies as st
from scipy.stats import chisquare

from tests.support.toys import TableDecoder
from vaeprobe import CheckFailedError, Corpus
from vaeprobe.engine import noise
from vaeprobe.engine.decoding import decode
from vaeprobe.engine.search import top_k

Z = torch.arange(40.0)[:, None]
SOURCES = [""] * len(Z)


def all_outputs(model, which):
    """Every output with its log-probability; one that reaches the limit has no end token."""
    space = model.token_space
    for length in range(space.max_steps + 1):
        for words in itertools.product(range(2, space.size), repeat=length):
            ids = [*words, 0][: space.max_steps]
            yield (
                model.detokenize(words),
                sum(model.next_log_probs(which, ids[:at])[ids[at]] for at in range(len(ids))),
            )


def one_at_a_time(model, which, width):
    live, finished = [(0.0, [])], []
    for _ in range(model.token_space.max_steps):
        candidates = [
            (total + log_prob, [*ids, word])
            for total, ids in live
            for word, log_prob in enumerate(model.next_log_probs(which, ids))
            if log_prob > -math.inf
        ]
        kept = sorted(candidates, reverse=True)[: width - len(finished)]
        finished += [(total, ids[:-1]) for total, ids in kept if ids[-1] == 0]
        live = [(total, ids) for total, ids in kept if ids[-1] != 0]
    return model.detokenize(max(finished + live)[1])


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_is_exhaustive(seed):
    model = TableDecoder(seed=seed)
    model.table[..., 0] -= 1.5  # or the empty text would nearly always win
    best = [max(all_outputs(model, which), key=lambda pair: pair[1])[0] for which in range(len(Z))]
    assert decode(model, Z, SOURCES, width=200) == best
    assert decode(model, Z, SOURCES, method="greedy") != best


@pytest.mark.parametrize("seed", range(3))
def test_width_one_is_greedy(seed):
    model = TableDecoder(size=8, max_steps=12, seed=seed)
    greedy = decode(model, Z, SOURCES, method="greedy")
    assert (
        decode(model, Z, SOURCES, width=1)
        == greedy
        == [one_at_a_time(model, which, 1) for which in range(40)]
    )
    assert len({len(text) for text in greedy}) > 4


@pytest.mark.parametrize("width", [2, 3, 5, 9])
@pytest.mark.parametrize("seed", range(4))
def test_a_batch_follows_the_rule_for_single_sentences(width, seed):
    model = TableDecoder(size=7, max_steps=10, seed=seed)
    model.table[..., 0] -= seed
    assert decode(model, Z, SOURCES, width=width) == [
        one_at_a_time(model, which, width) for which in range(40)
    ]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    width=st.integers(1, 12),
    size=st.integers(2, 9),
    max_steps=st.integers(1, 10),
    seed=st.integers(0, 10**6),
    end_bias=st.integers(-4, 2),
    order=st.lists(st.integers(0, len(Z) - 1), min_size=1, max_size=20),
)
def test_any_batch_follows_the_rule_for_single_sentences(width, size, max_steps, seed, end_bias, order):
    model = TableDecoder(size=size, max_steps=max_steps, seed=seed)
    model.table[..., 0] += end_bias
    outputs = decode(model, Z[order], [""] * len(order), width=width)
    assert outputs == [one_at_a_time(model, which, width) for which in order]


def test_a_huge_step_limit_changes_no_sample():
    streams = noise.streams(Corpus.of(test=["same"] * len(Z))["test"].rows, 0, "words")
    short, long = (
        decode(TableDecoder(max_steps=steps), Z, SOURCES, method="sample", streams=streams)
        for steps in (200, 10**12)
    )
    assert short == long and len(set(short)) > 10


def test_sampling_follows_the_distribution_without_the_unknown_word():
    model, count = TableDecoder(size=4, max_steps=2, spread=0.5), 6000
    streams = noise.streams(Corpus.of(test=["same"] * count)["test"].rows, 0, "words")
    seen = Counter(decode(model, torch.zeros(count, 1), [""] * count, method="sample", streams=streams))
    expected = {text: math.exp(log_prob) for text, log_prob in all_outputs(model, 0)}
    assert seen.keys() == expected.keys()
    total = sum(expected.values())
    assert (
        chisquare([seen[text] for text in expected], [count * p / total for p in expected.values()]).pvalue
        > 0.001
    )


@pytest.mark.parametrize("size", [7, 1280, 2004, 8411])
@pytest.mark.parametrize("k", [1, 5])
def test_top_k_by_blocks_equals_torch(size, k):
    values = torch.randn(50, size, generator=torch.Generator().manual_seed(size))
    values[0, -k:] += 10  # all in the ragged last block
    values[1, :k] += 10
    torch.testing.assert_close(top_k(values, k), tuple(values.topk(k)))


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_non_finite_logits_never_become_text(bad):
    model = TableDecoder()
    model.table[3, 0, 0, 4] = bad
    with pytest.raises(CheckFailedError, match="logits"):
        decode(model, Z, SOURCES)
