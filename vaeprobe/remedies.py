"""Cures for a latent that memorises, for the user's own unchanged class. docs/cure-a-model.md is the guide."""

import math
import random
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.adapters.loading.weights import some
from vaeprobe.adapters.wrapping import wrap
from vaeprobe.adapters.wrapping.temporary_state import differentiable, seeded
from vaeprobe.adapters.wrapping.trainable import EncoderWeights
from vaeprobe.api.live import preserve_training_state
from vaeprobe.corpus import Corpus, read_corpus
from vaeprobe.reporting.bars import ProgressBars
from vaeprobe.results.thresholds import COLLAPSED_SWAP_COST
from vaeprobe.training.objective import floored
from vaeprobe.training.unigram import unigram_steps
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.progress import shown_by, stage

__all__ = ["Pretrained", "free_bits", "pretrain_encoder"]

FINE_TUNING = 1 / 20  # of the learning rate, for weights that are pretrained already


@dataclass(frozen=True)
class Pretrained:
    """The figures are nats a document, on the batches of the last tenth of the steps."""

    rate: float
    gain: float  # what z saves the unigram decoder, beside the tokens' frequencies
    frozen: tuple[str, ...]  # the weights that the call froze
    shared: tuple[str, ...]  # those of them that the decoder uses too


def free_bits(kl: Tensor, rate: float = 8) -> Tensor:
    """The KL term of a loss, in which each document has `rate` nats for free. `kl` is [batch, latent].

    It is a mean over the batch, so add it to a reconstruction loss that is summed over a text's tokens.
    """
    if not isinstance(kl, Tensor) or kl.dim() < 2:
        raise InputError(
            "`free_bits` takes the KL of each component, as a tensor [batch, latent].",
            "Leave out the sum and the mean. If you have each document's KL, give kl[:, None].",
        )
    _require_rate(rate)
    return floored(kl, rate).mean()


@checked
def pretrain_encoder(
    module: nn.Module,
    tokenizer: "Any",
    *,
    data: str | Path | Corpus,
    steps: int = 1200,
    rate: float = 8,
    batch_size: int = 64,
    learning_rate: float = 0.004,
    seed: int = 0,
    progress: bool = True,
    **keywords: Any,
) -> Pretrained:
    """Train the weights that lead to the posterior against a unigram decoder, and freeze them.

    Weights that are frozen already stay as they are. Those that the decoder shares are trained and frozen like
    the others, since its training would otherwise move the posterior.

    Args:
        tokenizer, keywords: As for `vaeprobe.wrap`.
        data: A corpus, of which the train split is read, or one file.
        rate: The nats that each document has for free.
        learning_rate: Adam's. The weights of `transformers` models get a twentieth of it.
    """
    _require_rate(rate)
    for name, value in {"steps": steps, "batch_size": batch_size, "learning_rate": learning_rate}.items():
        if not 0 < value < math.inf:
            raise InputError(f"{name} cannot be {value}.", "Give a number above 0.")
    corpus = data if isinstance(data, Corpus) else read_corpus(data, split="train")
    display = shown_by(ProgressBars().stage) if progress else nullcontext()
    with preserve_training_state(module), display:
        model = wrap(module, tokenizer, **keywords)
        prior, rows = model.info.prior, model.prepared(corpus, "train")["train"].shuffled
        texts = [row.text for row in random.Random(seed).sample(rows, min(len(rows), steps * batch_size))]
        encoder, targets = model.trainable(texts), [model.tokenize(text).ids for text in texts]
        assert prior is not None
        weights = encoder.weights()
        rates = {
            weight: learning_rate * (FINE_TUNING if name in weights.stock else 1)
            for name, weight in weights.trainable.items()
        }
        reached, figures = set(weights.leading), []
        with differentiable(), seeded(seed % 2**32, encoder.device), stage("Pretraining", steps) as advance:
            encoder.require_gradients(weights)
            for found in unigram_steps(
                encoder.posterior, rates, targets, prior, rate=rate, steps=steps, batch_size=batch_size
            ):
                reached |= {name for name, weight in weights.trainable.items() if weight.grad is not None}
                figures.append(found)
                advance(1)
    for name in reached:
        # An optimiser moves any weight that has a gradient.
        weights.trainable[name].requires_grad_(False).grad = None
    spent, gain = torch.stack(figures[-math.ceil(steps / 10) :]).mean(0).tolist()
    result = Pretrained(spent, gain, tuple(sorted(reached)), tuple(sorted(reached & weights.decoding)))
    _warn(result, weights)
    return result


def _require_rate(rate: float) -> None:
    if not (isinstance(rate, int | float) and 0 <= rate < math.inf):
        raise InputError(f"The rate cannot be {rate!r}.", "Give a document's free nats, such as 8.")


def _warn(result: Pretrained, weights: EncoderWeights) -> None:
    doubts = {
        f"The decoder shares {some(result.shared)} with the encoder, and must now learn with that frozen. "
        "If it learns badly, give it weights of its own.": result.shared,
        "The encoder has a batch norm, which was run in evaluation mode. Keep it in that mode while you train, "
        "or the posterior will change.": weights.has_batch_norm,
        f"z saves the unigram decoder only {result.gain:.2f} nats a document, so the frozen encoder tells next to "
        "nothing. Start again with more steps or another learning_rate.": result.gain < COLLAPSED_SWAP_COST,
    }
    for message in filter(doubts.get, doubts):
        warnings.warn(f"vaeprobe: {message}", stacklevel=4)
