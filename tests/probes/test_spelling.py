"""A model that copies every token scores 1, however its tokenizer writes."""

import pytest
import torch
from torch.nn import functional

import vaeprobe
from tests.adapters import tiny_transformers as tiny
from vaeprobe.adapters.transformer.subwords import Subwords
from vaeprobe.protocols import ModelInfo, Posterior

PIECES = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    *"()',.-!",
    "the",
    "cat",
    "s",
    "cafe",
    "sat",
    "on",
    "mat",
]
TEXTS = [
    "The cat's café sat.",
    "(The cat) sat, on the mat!",
    "cat-mat sat on the mat .",
    "Café , the cat sat",
]
VARIED = [f"{one} {other}" for one in TEXTS for other in ("cat", "mat", "on", "s!", "(sat)", "the")]
PLACES = 16


class Copier:
    info = ModelInfo(prior=None)

    def __init__(self, max_steps=PLACES):
        tokenizer = tiny.tokenizer_from("BertTokenizer", {"vocab.txt": "\n".join(PIECES)})
        subwords = Subwords(tokenizer, size=len(PIECES), start_id=2, end_id=3, max_tokens=None)
        self.tokenize, self.detokenize = subwords.tokenize, subwords.detokenize
        self.token_space = vaeprobe.protocols.TokenSpace(len(PIECES), 2, 3, 1, max_steps)

    def encode(self, texts):
        rows = [[*self.tokenize(text).ids, *[3] * PLACES][:PLACES] for text in texts]
        return Posterior(torch.tensor(rows).float())

    def start(self, z, sources):
        return z

    def step(self, state, tokens):
        ids = state[:, 0].round().clamp(0, len(PIECES) - 1).long()
        return 30.0 * functional.one_hot(ids, len(PIECES)), state.roll(-1, 1)


def test_a_perfect_wordpiece_model_keeps_everything():
    found = vaeprobe.memorization(Copier(), data=TEXTS).flat()
    assert [found[f"memorization.{name}"] for name in ("first_word", "length", "exact")] == [1, 1, 1]
    assert found["memorization.exact_other"] == 0
    assert vaeprobe.robustness(Copier(), data=VARIED).flat()["robustness.exact"] == 1
    samples = vaeprobe.samples(Copier(), data=TEXTS).flat()
    assert samples["samples.self_bleu"] == pytest.approx(samples["samples.self_bleu_sources"])


def test_a_length_that_the_decoding_limit_hides_is_not_reported():
    report = vaeprobe.memorization(Copier(max_steps=4), data=TEXTS)
    run = report.runs[0]
    assert "not measured" in report.as_text("markdown")
    assert run.value("memorization.first_word") == 1 and "memorization.length" not in run.metrics
    steps = int(run.skipped["memorization.length"].rpartition("max_steps=")[2])
    assert vaeprobe.memorization(Copier(steps), data=TEXTS).flat()["memorization.length"] == 1
    noisy = vaeprobe.robustness(Copier(max_steps=4), data=VARIED)
    assert "robustness.exact" not in noisy.flat() and "max_steps" in noisy.as_text("markdown")


def test_markers_around_the_sources_hide_no_match():
    found = vaeprobe.memorization(Copier(), data=[f"[CLS] {text} [SEP]" for text in TEXTS[2:]]).flat()
    assert found["memorization.first_word_other"] == 0
