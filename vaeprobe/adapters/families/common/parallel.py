"""What autoencoders with a parallel decoder share: framing a text, scoring and decoding."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vaeprobe.adapters.transformer.adapter import SOFTMAX_WEIGHTS
from vaeprobe.adapters.transformer.subwords import Subwords, leading_specials, weights_per_token
from vaeprobe.protocols import END, ModelInfo, Posterior, Targets, Tokens
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.gradients import Traced
from vaeprobe.protocols.padding import pad
from vaeprobe.reference_models.inference import rows_per_piece, target_losses

MAX_TOKENS = 2048  # for a network that could take any number
BATCH_TOKENS = 2**12
TYPICAL_TOKENS = 16


class ParallelNetwork(nn.Module, ABC):
    encoder: Any
    decoder: Any
    embedding: nn.Embedding
    output: nn.Linear
    max_tokens = MAX_TOKENS  # of the encoder's input
    block: int | None = (
        None  # the input is padded to a multiple of it; None where the latent's shape is fixed
    )

    @abstractmethod
    def read(self, embeddings: Tensor, real: Tensor) -> Posterior:
        """From embeddings [batch, steps, width]. `real` [batch, steps] is false on the batch's padding."""

    @abstractmethod
    def write(self, z: Tensor) -> Tensor:
        """What the output layer takes, [batch, places, width]. Place i is for the input's token i."""

    def name_ends(self, embedding: nn.Embedding, output: nn.Linear) -> None:
        """Kept out of the state dict, where the file has them under their own names."""
        vars(self).update(embedding=embedding, output=output)


class ParallelAdapter:
    """The encoder reads the tokenizer's own output, then `appended`, then `pad_id` to the end of a block.

    The first token after the text, if there is one, is the end token. Decoding also ends at `stop_ids`.
    """

    def __init__(
        self,
        network: ParallelNetwork,
        tokenizer: Any,
        info: ModelInfo,
        *,
        appended: Sequence[int] = (),
        pad_id: int = 0,
        stop_ids: Sequence[int] = (),
    ) -> None:
        self.network, self.pad_id = network.to(info.device).eval().requires_grad_(False), pad_id
        self.before = leading_specials(tokenizer)
        letter = tokenizer("a", add_special_tokens=False)["input_ids"]
        self.after = [*tokenizer("a")["input_ids"][len(self.before) + len(letter) :], *appended]
        self.room = network.max_tokens - len(self.before) - len(self.after)
        self.stop_ids = {*self.after[:1], *stop_ids}
        size, end_id = network.output.out_features, next(iter(self.after), None)
        self.subwords = Subwords(tokenizer, size=size, start_id=pad_id, end_id=end_id, max_tokens=None)
        self.token_space = replace(self.subwords.space, max_steps=network.max_tokens - len(self.before))
        # With a latent of fixed shape, the decoder writes all its places for a text of any length.
        places = 1 if network.block else max(1, network.max_tokens // TYPICAL_TOKENS)
        layers = weights_per_token(network.decoder) - network.output.weight.numel()
        self.info = replace(
            info,
            teacher_forced=False,
            told_length=network.block is not None,
            batch_tokens=scaled(BATCH_TOKENS, info.device) // places,
            encoder_parameters=weights_per_token(network.encoder),
            decoder_parameters=places * layers + (network.output.in_features + SOFTMAX_WEIGHTS) * size,
        )

    def tokenize(self, text: str) -> Tokens:
        tokens = self.subwords.tokenize(text)
        if len(tokens.ids) - bool(self.after) <= self.room:
            return tokens
        kept = slice(self.room)  # spare offsets do no harm
        return replace(tokens, ids=tokens.ids[kept], word_index=tokens.word_index[kept], truncated=True)

    def detokenize(self, ids: Sequence[int]) -> str:
        return self.subwords.detokenize(ids)

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Posterior:
        return self.network.read(*self._embedded(texts))

    def encode_traced(self, texts: Sequence[str]) -> Traced:
        embeddings, real = self._embedded(texts)
        tokens, before = [self.tokenize(text) for text in texts], len(self.before)

        def framed(rows: list[Sequence[int]]) -> Tensor:
            values = pad(rows, END)[0]
            return functional.pad(values, (before, real.shape[1] - before - values.shape[1]), value=END)

        words, offsets = framed([x.word_index for x in tokens]), framed([x.offsets or () for x in tokens])
        return Traced(self.network.read(embeddings.requires_grad_(), real), embeddings, words, offsets)

    @torch.no_grad()
    def score(self, z: Tensor, targets: Targets) -> Tensor:
        """A target past the last place that z covers gets the loss of a uniform guess."""
        features = self._features(z)[:, : targets.ids.shape[1]]
        places = features.shape[1]
        real = (torch.arange(places) < targets.lengths[:, None]).to(z.device)
        losses = z.new_full(targets.ids.shape, math.log(self.token_space.size))
        if real.any():
            ids = targets.ids[:, :places][real][:, None]
            losses[:, :places][real] = target_losses(self.network.output, features[real], ids)[:, 0]
        return losses

    def score_traced(self, z: Tensor, targets: Targets) -> Tensor:
        logits = self.network.output(self._features(z)[:, : targets.ids.shape[1]])
        return functional.cross_entropy(logits.mT, targets.ids, reduction="none")

    @torch.no_grad()
    def predict(self, z: Tensor) -> Tensor:
        features = self._features(z)
        pieces = features.flatten(0, 1).split(rows_per_piece(self.token_space.size, z.device))
        return torch.cat([self.network.output(piece).argmax(1) for piece in pieces]).view(features.shape[:2])

    def generate(self, z: Tensor, sources: Sequence[str]) -> list[str]:
        texts = (takewhile(lambda token: token not in self.stop_ids, ids) for ids in self.predict(z).tolist())
        return [self.detokenize(list(ids)) for ids in texts]

    def _features(self, z: Tensor) -> Tensor:
        return self.network.write(z)[:, len(self.before) :]

    def _embedded(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """What `ParallelNetwork.read` takes."""
        block, stripped = self.network.block or 1, [text.strip() for text in texts]
        pieces = self.subwords.tokenizer(stripped, add_special_tokens=False, verbose=False)["input_ids"]
        rows = ([*self.before, *own[: self.room], *self.after] or [self.pad_id] for own in pieces)
        ids, lengths = pad([row + [self.pad_id] * (-len(row) % block) for row in rows])
        real = torch.arange(ids.shape[1]) < lengths[:, None]
        return self.network.embedding(ids.to(self.info.device)), real.to(self.info.device)
