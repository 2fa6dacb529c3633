"""The adapter over a pooled encoder and a conditioned decoder."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from vaeprobe.adapters.transformer.decoder import DecoderState, LatentDecoder
from vaeprobe.adapters.transformer.encoder import PooledEncoder
from vaeprobe.adapters.transformer.subwords import Subwords, weights_per_token
from vaeprobe.protocols import ModelInfo, Posterior, States, Targets, Tokens
from vaeprobe.protocols.distributions import Distribution, as_distribution
from vaeprobe.utils.errors import InputError

# A logit's softmax takes about as long as this many weights: most of a narrow model's time.
SOFTMAX_WEIGHTS = 64


class TransformerAdapter:
    """Puts both halves in evaluation mode. With an `info`, it also moves them to that device.

    A sequence-to-sequence decoder with no `memory` attends to the encoder's states, as a plain T5 does.
    """

    def __init__(self, encoder: PooledEncoder, decoder: LatentDecoder, info: ModelInfo | None = None) -> None:
        info = info or ModelInfo(family="transformers", device=str(decoder.model.device))
        self.encoder = encoder.to(info.device).eval()
        self.decoder = decoder.to(info.device).eval()
        self.reads_states = decoder.is_seq2seq and decoder.memory is None
        ways = (decoder.embedding, decoder.prefix, decoder.memory, decoder.key_values)
        uses_z = any(way is not None for way in ways)
        if not uses_z and not self.reads_states:
            raise InputError(
                "z never reaches the decoder.", "Give it `embedding`, `prefix`, `memory` or `key_values`."
            )
        example = self.encode(["a"])
        with torch.no_grad():
            decoder.reserve(example.mean)
            decoder.find_shortcut(self.start(example.mean, ["a"]))
        self.token_space = decoder.subwords.space
        self.step_limit = decoder.subwords.max_tokens
        unused = weights_per_token(decoder.model.get_encoder()) if decoder.is_seq2seq else 0
        self.info = replace(
            info,
            prior=info.prior if as_distribution(example).has_rate else None,
            max_pooled=encoder.pooling == "max",
            design=replace(
                info.design,
                network="transformer",
                pooling="first" if encoder.pooling == "pooler" else encoder.pooling,
            ),
            sees_source=info.sees_source or (self.reads_states and uses_z),
            latent_is_summary=self.reads_states and not uses_z,
            encoder_parameters=weights_per_token(encoder.model),
            decoder_parameters=weights_per_token(decoder.model)
            - unused
            + SOFTMAX_WEIGHTS * self.token_space.size,
        )

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Posterior | Distribution:
        posterior: Posterior | Distribution = self.encoder(texts)
        return posterior

    @torch.no_grad()
    def states(self, texts: Sequence[str]) -> States:
        return self.encoder.states(texts)

    def tokenize(self, text: str) -> Tokens:
        tokens = self.decoder.subwords.tokenize(text)
        return replace(tokens, truncated=tokens.truncated or self.encoder.cuts(text))

    @property
    def tokenizer_shortcuts(self) -> Subwords:
        return self.decoder.subwords

    def detokenize(self, ids: Sequence[int]) -> str:
        return self.decoder.subwords.detokenize(ids)

    @torch.no_grad()
    def score(self, z: Tensor, targets: Targets) -> Tensor:
        return self.decoder.score(self.start(z, targets.sources), targets)

    @torch.no_grad()
    def start(self, z: Tensor, sources: Sequence[str]) -> DecoderState:
        state = self.decoder.start(z)
        if not self.reads_states:
            return state
        output, mask = self.encoder.read(sources)
        return replace(state, memory=output.last_hidden_state, memory_mask=mask.long())

    @torch.no_grad()
    def step(self, state: DecoderState, tokens: Tensor) -> tuple[Tensor, DecoderState]:
        logits, state = self.decoder.feed(state, tokens[:, None])
        return logits[:, 0].float(), state
