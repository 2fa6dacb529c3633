"""What keeps a GPU busy: large batches, few waits, and work that stays on it. Counted on the pretend device."""

import math
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import vaeprobe
from tests.devices.pretend import GIB, pretend
from tests.support.toys import TableDecoder
from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.engine import noise
from vaeprobe.engine.decoding import decode
from vaeprobe.engine.importance import Documents
from vaeprobe.engine.scoring import predictions, score
from vaeprobe.protocols import ModelInfo, TokenSpace
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.distributions import Point
from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.vae import TextVae
from vaeprobe.reference_models.vocabulary import Vocabulary
from vaeprobe.utils.process import JOBS_VARIABLE

MODEL = "ref:LSTM-max-LSTM-PreAE"
WORDS = ["the", "food", "was", "good", "and", "very", "bad", "it"]
STREAMS = np.arange(40, dtype=np.uint64)
Z = torch.arange(40.0)[:, None]


def texts(words, count=16):
    return [" ".join(np.random.default_rng(row).choice(WORDS, words)) for row in range(count)]


def split_mix(state, count):
    """As Vigna's reference implementation, in Python's exact integers."""
    for _ in range(count):
        bits = state = (state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        yield bits ^ bits >> 31


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_noise_is_split_mix_on_every_device(name):
    seeds = [0, 1234567, 2**63, 2**64 - 1]
    assert next(split_mix(1234567, 1)) == 6457827717110365317  # its published first output
    with pretend():
        draw = noise.source(np.array(seeds, dtype=np.uint64), name)
        found = torch.cat([draw(3), draw(200)], dim=1)
        assert found.device.type == name
    assert found.tolist() == [[((bits >> 12) + 0.5) / 2**52 for bits in split_mix(x, 203)] for x in seeds]


def test_batches_follow_the_memory_that_is_free_and_this_jobs(monkeypatch):
    def size(kind="cuda", **device):
        with pretend(kind, **device):
            return scaled(100, kind)

    assert [size(memory=GIB * each) for each in (1, 8, 24, 80, 1000)] == [100, 400, 800, 3200, 3200]
    assert size(memory=80 * GIB, taken=75 * GIB) == 200
    assert (size("mps", memory=10 * GIB), size("cpu")) == (400, 100)
    monkeypatch.setenv(JOBS_VARIABLE, "8")
    assert size(memory=80 * GIB) == 400


@pytest.mark.parametrize(("memory", "tokens", "chunks"), [(2, 660, 34), (80, 21_340, 1)])
def test_a_decoder_with_gpt2s_vocabulary_gets_batches_and_chunks_by_the_memory(memory, tokens, chunks):
    sizes, rows = [], [TableDecoder().tokenize("2 " * 9)] * 200

    def losses(z, targets):
        sizes.append(targets.ids.numel())
        return targets.ids.float()

    model = SimpleNamespace(info=ModelInfo(device="cuda"), token_space=TokenSpace(50_257), score=losses)
    documents = Documents(rows, [""] * 200, Point(torch.zeros(200, 16)), np.zeros(200, np.uint64), "cuda")
    with pretend(memory=memory * GIB):
        score(model, rows, documents.sources, torch.zeros(200, 20, 16))
        assert (max(sizes), len(list(documents.chunks("", 500)))) == (tokens, chunks)


def counted(probe, model=MODEL, words=6, **settings):
    with pretend() as device:
        probe(model, data=texts(words), device="cuda", cache=False, **settings)
    return device


@pytest.mark.parametrize(
    ("probe", "model"),
    [(vaeprobe.likelihood, MODEL), (vaeprobe.position, MODEL), (vaeprobe.position, "ref:AE")],
)
def test_more_samples_take_no_more_calls_or_waits_and_fetch_no_more(probe, model):
    few, many = (counted(probe, model, samples=count) for count in (96, 384))
    assert "special_ndtri" in many.operations or model == "ref:AE"  # which gets other texts' codes
    assert (many.waits, many.operations, many.fetched) == (few.waits, few.operations, few.fetched)


def test_longer_texts_take_no_more_calls_or_waits():
    short, long = (counted(vaeprobe.export, words=words) for words in (4, 40))
    assert (long.waits, long.operations) == (short.waits, short.operations) and long.operations["lstm"]


@pytest.mark.parametrize(
    "shape",
    [
        {"encoder": None, "latent_size": 0},
        {"length_code": "countdown", "reverse": True},
        {"length_code": "digits", "pooling": "max_avg", "output_bias": True},
        {"encoder": "bow", "decoder": "unigram"},
    ],
)
def test_whole_lstms_give_the_numbers_of_single_steps_in_calls_that_do_not_grow(shape):
    words = Vocabulary.most_frequent([WORDS])
    network = TextVae(VaeConfig(vocabulary_size=len(words), encoder_size=9, decoder_size=9, **shape))

    def losses(name, length):
        model, rows = (
            ReferenceAdapter(deepcopy(network), words, ModelInfo(device=name)),
            texts(length) + texts(3),
        )
        tokens, z = [*map(model.tokenize, rows)], model.encode(rows).mean[:, None]
        return [score(model, tokens, rows, z).cpu(), z.cpu()]

    with pretend() as short:
        losses("cuda", 4)
    with pretend() as long:
        there = losses("cuda", 30)
    torch.testing.assert_close(there, losses("cpu", 30), atol=1e-5, rtol=0)
    assert (long.operations, long.waits, long.inexact) == (short.operations, short.waits, set())


def test_waits_for_predictions_do_not_grow_with_the_length():
    def waits(length):
        with pretend() as device:
            model, rows = vaeprobe.load(MODEL, device="cuda"), texts(length)
            predictions(model, [*map(model.tokenize, rows)], rows, torch.zeros(len(rows), 16))
        return device.waits

    assert waits(40) == waits(4)


def on_device(model):
    model.table, model.info = model.table.to("cuda"), ModelInfo(device="cuda")
    model.start = lambda z, _: (z[:, 0].long(), z.new_zeros(len(z), dtype=torch.long))
    return model


@pytest.mark.parametrize("method", ["greedy", "sample", "beam"])
@pytest.mark.parametrize("end_bias", [-6, -3, 0, 2])
@pytest.mark.parametrize("max_steps", [1, 8, 45])
def test_a_search_that_carries_its_finished_rows_writes_the_same(method, end_bias, max_steps):
    model = TableDecoder(size=9, max_steps=max_steps)
    model.table[..., 0] += end_bias
    here = decode(model, Z, [""] * 40, method=method, streams=STREAMS)
    with pretend():
        assert decode(on_device(model), Z, [""] * 40, method=method, streams=STREAMS) == here


@pytest.mark.parametrize("method", ["greedy", "sample", "beam"])
def test_a_search_waits_at_few_steps_and_fetches_only_its_words(method):
    def searched(steps):
        model = TableDecoder(size=20, max_steps=steps)
        model.token_space = replace(model.token_space, end_id=None)
        with pretend() as device:
            decode(on_device(model), Z, [""] * 40, method=method, streams=STREAMS)
        assert device.fetched == 40 * steps
        return device.waits.total()

    assert searched(200) - searched(7) <= 2 * 9


@pytest.mark.parametrize("method", ["greedy", "sample", "beam"])
def test_only_the_nan_of_a_live_row_fails_a_search(method):
    model = TableDecoder(max_steps=20)
    model.table[3, 0, 0] = torch.tensor([50.0, 0, -math.inf, -math.inf, -math.inf])  # it ends at once
    model.table[3, 1:] = model.table[3, 0, 1:] = math.nan
    here = decode(model, Z, [""] * 40, method=method, streams=STREAMS)
    with pretend():
        steps, step = [], on_device(model).step

        def spoilt_after_its_end(state, tokens):
            logits, state = step(state, tokens)
            steps.append(1)
            return logits.where((state[0] != 3)[:, None] | (len(steps) == 1), math.nan), state

        model.step = spoilt_after_its_end
        assert decode(model, Z, [""] * 40, method=method, streams=STREAMS) == here
        model.step, model.table[5, 0, 0, 2] = step, math.nan
        with pytest.raises(vaeprobe.CheckFailedError, match="logits of '5'"):
            decode(model, Z, [*map(str, range(40))], method=method, streams=STREAMS)
