import numpy as np
import pytest
import torch
from scipy import integrate, stats

import vaeprobe
from tests.adapters import tiny_transformers as tiny
from vaeprobe.adapters.transformer import LatentDecoder, PooledEncoder, TransformerAdapter
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted
from vaeprobe.protocols.distributions import DiagonalGaussian

CORPUS = generated_corpus(train=0, valid=0, test=60)
SENTENCE = "okay we found the laptop faulty and poor"


def test_the_distance_is_bhattacharyyas():
    overlap, _ = integrate.quad(
        lambda x: np.sqrt(stats.norm.pdf(x, 0.3, 0.5) * stats.norm.pdf(x, -1, 2)), -30, 30
    )
    one, other = (
        DiagonalGaussian(torch.tensor([[mean]]), torch.tensor([[spread**2]]).log())
        for mean, spread in ((0.3, 0.5), (-1.0, 2.0))
    )
    assert float(one.distance(other)) == pytest.approx(-np.log(overlap), abs=1e-5)


@pytest.mark.parametrize(("name", "at"), [("first_word", 0), ("middle_word", 4)])
def test_only_the_planted_word_moves_the_posterior(name, at):
    run = vaeprobe.saliency(planted(name), data=CORPUS, text=[SENTENCE], cache=False).runs[0]
    shifts = run.details["saliency"]["examples"][0]["shift"]
    assert np.flatnonzero(np.array(shifts) > 1e-6).tolist() == [at]
    assert "encode_traced" in run.skipped["saliency.input_first_word"]


def test_output_saliency_matches_finite_differences():
    model = vaeprobe.load("ref:LSTM-max-LSTM-PreAE")
    found = vaeprobe.saliency(model, data=CORPUS, text=[SENTENCE], use="mu", cache=False).runs[0]
    mean, ids = model.encode([SENTENCE]).mean, torch.tensor(model.tokenize(SENTENCE).ids)
    size = mean.shape[1]
    targets = vaeprobe.Targets(ids.expand(size, -1), torch.full([size], len(ids)), [SENTENCE] * size)
    above, below = (model.score(mean + step * torch.eye(size), targets) for step in (0.005, -0.005))
    expected = ((above - below) / 0.01).norm(dim=0)[:-1]
    assert found.details["saliency"]["examples"][0]["output"] == pytest.approx(expected.tolist(), abs=0.01)


def test_gradients_reach_through_a_transformer():
    decoder = LatentDecoder(tiny.gpt2(), tiny.gpt2_tokenizer(), prefix=lambda z: z)
    adapter = TransformerAdapter(PooledEncoder(tiny.bert(), tiny.bert_tokenizer()), decoder)
    run = vaeprobe.saliency(adapter, text=["the food was good"], cache=False).runs[0]
    example = run.details["saliency"]["examples"][0]
    assert all(len(example[name]) == 4 and min(example[name]) > 0 for name in ("input", "output"))
