import math
from collections import Counter
from dataclasses import replace
from itertools import permutations

import pytest
import torch
from scipy.stats import chisquare

from vaeprobe.corpus.generated_paraphrases import generated_paraphrases
from vaeprobe.engine import noise
from vaeprobe.reference_models.paraphrase.bag import Bag, choose
from vaeprobe.reference_models.paraphrase.presets import PRESETS
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.paraphrase import plan

ROWS = generated_paraphrases(train=12)["train"].rows


def fresh(preset, tied=True, **extra):
    """An untrained network, its task, and one batch of sentences of several lengths."""
    torch.manual_seed(0)
    (task,) = plan(TrainOptions(preset=preset, size="tiny", extra=extra), ROWS)
    task = replace(task, config=replace(task.config, tied=tied))
    if not tied:
        task = replace(task, objective=replace(task.objective, weight_deviation=0.3))
    network = task.build(None)
    examples = task.examples(ROWS, network, "cpu")
    batch, _ = next(examples.batches(examples.groups(len(examples))))
    return task, network, batch


@pytest.mark.parametrize("source", ["torch", "streams"])
def test_gumbel_top_k_is_sampling_without_replacement(source):
    probabilities, draws = [0.4, 0.0, 0.3, 0.15, 0.1, 0.05], 60_000
    if source == "torch":  # as in training
        uniform = torch.rand(draws, 6, generator=torch.Generator().manual_seed(0))
    else:  # as in the probes
        uniform = noise.uniform(noise.streams(ROWS[:1], 0, "z"), draws * 6).view(draws, 6)
    seen = Counter(map(tuple, choose(torch.tensor(probabilities).expand(draws, -1), 3, uniform).tolist()))
    exact = {
        order: math.prod(
            probabilities[word] / (1 - sum(probabilities[earlier] for earlier in order[:at]))
            for at, word in enumerate(order)
        )
        for order in permutations([0, 2, 3, 4, 5], 3)
    }
    assert seen.keys() == exact.keys()
    assert chisquare([seen[order] for order in exact], [draws * p for p in exact.values()]).pvalue > 0.001


@pytest.mark.parametrize("tied", [True, False])
def test_the_mixture_and_its_gradient_equal_a_plain_softmax(tied):
    _, network, batch = fresh("LBOW-TopK", tied)
    neighbours = network.neighbours(network.read(batch["source"], batch["source_lengths"]))
    ids = choose(neighbours.mixture, 5)
    heads = torch.einsum("hbws,hvs->bwhv", neighbours.features, neighbours.tables).softmax(3)
    plain = torch.stack([row[:n].mean((0, 1)) for row, n in zip(heads, batch["source_lengths"], strict=True)])
    torch.testing.assert_close(neighbours.mixture, plain.detach())
    assert neighbours.mixture[:, network.content == 0].max() == 0

    weights = [*network.heads.parameters(), *network.encoder.parameters(), network.embed.weight]
    factors = torch.randn(ids.shape)
    ours, theirs = (
        torch.autograd.grad((values.log() * factors).sum(), weights, retain_graph=True)
        for values in (neighbours.mixture_at(ids), plain.gather(1, ids))
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("preset", ["LBOW-TopK", "LBOW-Gumbel"])
def test_the_decoders_loss_alone_reaches_every_neighbour_head(preset):
    task, network, batch = fresh(preset, tied=False)
    task.losses(network, batch, 0)["paraphrase"].backward()
    for weight in network.heads.parameters():
        assert (weight.grad.reshape(task.config.neighbours, -1).norm(dim=1) > 1e-4).all()


def test_bow_hards_decoder_trains_neither_the_heads_nor_the_encoder():
    task, network, batch = fresh("BOW-Hard")
    task.losses(network, batch, 0)["paraphrase"].backward()
    assert all(weight.grad is None for weight in [*network.heads.parameters(), *network.encoder.parameters()])


def test_the_bag_loss_of_uniform_heads_is_the_log_of_the_content_words():
    task, network, batch = fresh("LBOW-TopK")
    for weight in network.heads.parameters():
        torch.nn.init.zeros_(weight)
    losses = task.losses(network, batch, 0)
    expected = batch["bag_lengths"].float().mean() * network.content.sum().log()
    assert losses["bag"].item() == pytest.approx(expected.item(), rel=1e-5)
    assert losses["loss"].item() == pytest.approx((losses["bag"] + losses["paraphrase"]).item())


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("preset", PRESETS)
def test_every_weight_is_trained_in_both_precisions(preset, tied):
    task, network, batch = fresh(preset, tied, copy="true", bag_embedding="true")
    loss = task.losses(network, batch, 0)["loss"]
    loss.backward()
    assert [name for name, weight in network.named_parameters() if not weight.grad.abs().sum() > 0] == []
    with torch.autocast("cpu", torch.bfloat16):
        rough = task.losses(network, batch, 0)["loss"]
    rough.backward()
    assert rough.item() == pytest.approx(loss.item(), rel=0.15)  # the noise is drawn anew


def test_copying_moves_probability_to_the_bag_and_leaves_an_empty_bag_alone():
    _, network, batch = fresh("Cheating-BOW", copy="true")
    network.pointers.bias.data[0] = 30  # the gate is open
    bag = Bag(torch.tensor([[20, 21, 22], [20, 21, 22]]), torch.tensor([[1.0, 1, 0], [0, 0, 0]]))
    probabilities = network.advance(network.start(None, bag), batch["target"][:2])[0].exp()
    torch.testing.assert_close(probabilities.sum(2), torch.ones(probabilities.shape[:2]))
    assert probabilities[0, :, 20:22].sum(1).min() > 0.999
    assert probabilities[1, :, 20:23].sum(1).max() < 0.5


def test_the_bag_embedding_changes_what_the_decoder_predicts():
    plain, added = (fresh("Cheating-BOW", bag_embedding=flag) for flag in ("false", "true"))
    torch.testing.assert_close(plain[1].state_dict(), added[1].state_dict())
    first, second = (task.losses(network, batch, 0)["loss"].item() for task, network, batch in (plain, added))
    assert abs(first - second) > 0.01
