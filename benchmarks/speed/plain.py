"""Baselines that work the way the paper's scripts do: stock modules, whole logits, small batches."""

import math
from collections import defaultdict

import torch
from torch import Tensor
from torch.nn import functional

from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.reference_models.vae import TextVae

BATCH_SIZE = 64
SAMPLES_AT_ONCE = 100


def ids_of(model: ReferenceAdapter, texts: list[str]) -> Tensor:
    """Texts of one length, with both special tokens."""
    return torch.tensor(
        [[model.vocabulary.start_id, *model.tokenize(text).ids] for text in texts], device=model.info.device
    )


def equal_length_batches(model: ReferenceAdapter, texts: list[str]) -> list[list[int]]:
    by_length = defaultdict(list)
    for index, text in enumerate(texts):
        by_length[len(model.split_words(text))].append(index)
    return [
        rows[at : at + BATCH_SIZE] for rows in by_length.values() for at in range(0, len(rows), BATCH_SIZE)
    ]


def posterior(network: TextVae, ids: Tensor) -> tuple[Tensor, Tensor]:
    return network.encoder(ids, ids.new_full((len(ids),), ids.shape[1]))


def token_losses(network: TextVae, ids: Tensor, z: Tensor) -> Tensor:
    lengths = ids.new_full((len(ids),), ids.shape[1] - 1)
    logits = network.decoder.output(network.decoder(z, ids[:, :-1], lengths))
    return functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none").view(
        len(ids), -1
    )


@torch.no_grad()
def encode(model: ReferenceAdapter, texts: list[str]) -> Tensor:
    """One sentence at a time."""
    return torch.cat([posterior(model.network, ids_of(model, [text]))[0] for text in texts]).cpu()


@torch.no_grad()
def losses_at_mean(model: ReferenceAdapter, texts: list[str]) -> Tensor:
    totals = torch.zeros(len(texts))
    for batch in equal_length_batches(model, texts):
        ids = ids_of(model, [texts[index] for index in batch])
        totals[batch] = token_losses(model.network, ids, posterior(model.network, ids)[0]).sum(1).cpu()
    return totals


@torch.no_grad()
def importance_bound(model: ReferenceAdapter, texts: list[str], samples: int) -> Tensor:
    torch.manual_seed(0)
    bounds = []
    for text in texts:
        ids, weights = ids_of(model, [text]), []
        for _ in range(samples // SAMPLES_AT_ONCE):
            mean, logvar = posterior(model.network, ids)
            noise = torch.randn(SAMPLES_AT_ONCE, mean.shape[1], device=mean.device)
            z = mean + (logvar / 2).exp() * noise
            log_ratio = (noise**2 + logvar - z**2).sum(1) / 2
            weights.append(log_ratio - token_losses(model.network, ids.expand(len(z), -1), z).sum(1))
        bounds.append(math.log(samples) - torch.cat(weights).logsumexp(0))
    return torch.stack(bounds).cpu()


@torch.no_grad()
def beam_search(model: ReferenceAdapter, texts: list[str], width: int) -> list[str]:
    """Encoded in batches, then decoded one sentence at a time until every place holds a finished hypothesis."""
    outputs = [""] * len(texts)
    for batch in equal_length_batches(model, texts):
        means, _ = posterior(model.network, ids_of(model, [texts[index] for index in batch]))
        for index, z in zip(batch, means, strict=True):
            outputs[index] = model.detokenize(_search_one(model, z[None], width))
    return outputs


def _search_one(model: ReferenceAdapter, z: Tensor, width: int) -> list[int]:
    decoder, space = model.network.decoder, model.token_space
    state = tuple(part[None] for part in decoder.first_state(z))
    live, finished = [(0.0, [space.start_id])], []
    for _ in range(space.max_steps):
        words = decoder.embed(torch.tensor([ids[-1:] for _, ids in live], device=z.device))
        features, state = decoder.lstm(torch.cat([words, z.expand(len(live), 1, -1)], dim=-1), state)
        logits = decoder.output(features[:, 0])
        logits[:, space.unknown_id] = -math.inf
        totals = logits.log_softmax(1) + logits.new_tensor([[score] for score, _ in live])
        scores, picks = totals.flatten().topk(width - len(finished))
        extended, parents = [], []
        for score, pick in zip(scores.tolist(), picks.tolist(), strict=True):
            parent, word = divmod(pick, space.size)
            if word == space.end_id:
                finished.append((score, live[parent][1]))
            else:
                extended.append((score, [*live[parent][1], word]))
                parents.append(parent)
        live, state = extended, tuple(part[:, parents] for part in state)
        if not live:
            break
    return max(finished + live)[1][1:]


def training_step(network: TextVae, optimizer: torch.optim.Optimizer, ids: Tensor, free_nats: float) -> float:
    optimizer.zero_grad()
    mean, logvar = posterior(network, ids)
    z = mean + (logvar / 2).exp() * torch.randn_like(mean)
    kl = (mean**2 + logvar.exp() - logvar - 1).sum(1) / 2
    reconstruction = token_losses(network, ids, z).sum(1)
    (reconstruction + (kl > free_nats) * kl).mean().backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
    optimizer.step()
    return reconstruction.mean().item()
