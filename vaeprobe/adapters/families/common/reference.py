"""The adapter over the reference networks, shared by every file format that loads into them."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from vaeprobe.adapters.families.common.word_level import BATCH_TOKENS, WordLevelAdapter
from vaeprobe.engine.devices import true_float32
from vaeprobe.protocols import Capability, Design, ModelInfo, Posterior, Remedy, States, Targets
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.padding import pad
from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.decoders import LstmDecoder, UnigramDecoder
from vaeprobe.reference_models.encoders import PoolingEncoder
from vaeprobe.reference_models.inference import LstmStepper, shift_right, target_losses
from vaeprobe.reference_models.products import Product, has_fast_bf16
from vaeprobe.reference_models.recurrence import run_lstm
from vaeprobe.reference_models.vae import TextVae
from vaeprobe.reference_models.vocabulary import Vocabulary
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import digest


@dataclass(frozen=True)
class _DecoderState:
    hidden: Tensor
    cell: Tensor
    z: Tensor
    lengths: Tensor  # of the sources, for a decoder that is told them
    step: int

    def take_rows(self, rows: Tensor) -> "_DecoderState":
        return _DecoderState(self.hidden[rows], self.cell[rows], self.z[rows], self.lengths[rows], self.step)


class ReferenceAdapter(WordLevelAdapter):
    """Wraps a `TextVae`. Its weights must not change afterwards: tables are derived from them."""

    def __init__(
        self,
        network: TextVae,
        vocabulary: Vocabulary,
        info: ModelInfo,
        split_words: Callable[[str], list[str]] = str.split,
    ) -> None:
        super().__init__(vocabulary, split_words)
        self.network = network.to(info.device).eval()
        self._precision = "float32"
        config = network.config
        unavailable: dict[Capability, str] = {}
        if config.decoder == "unigram":
            unavailable["decode"] = "a unigram decoder has no word order, so it cannot write a sentence"
        if config.encoder is None:
            unavailable["states"] = "a language model has no encoder"
        self.info = replace(
            info,
            prior=None if config.deterministic else info.prior,
            has_latent=config.encoder is not None,
            max_pooled=config.encoder is not None and config.pooling in ("max", "max_avg"),
            design=_design(config, info.architecture or ""),
            told_length=config.length_code is not None,
            unavailable=unavailable,
            encoder_parameters=_multiplied_weights(network.encoder),
            decoder_parameters=_multiplied_weights(network.decoder),
            batch_tokens=scaled(BATCH_TOKENS, info.device),
        )

    def with_precision(self, precision: str) -> "ReferenceAdapter":
        """The same model with its decoder's products rounded to bf16 or int8."""
        device = self.info.device
        if not isinstance(self.network.decoder, LstmDecoder):
            raise InputError("--precision is for LSTM decoders.", "Leave it out.")
        if precision == "int8" and device != "cpu":
            raise InputError("--precision int8 runs only on a CPU.", "Use --precision bf16, or --device cpu.")
        rounded = copy(self)
        rounded._precision = precision
        for name in ("_output", "_decoder_lstm"):
            vars(rounded).pop(name, None)
        try:
            rounded._output(torch.zeros(1, self.network.config.decoder_size, device=device))
        except (AttributeError, RuntimeError) as error:
            raise InputError(
                f"This build of PyTorch cannot compute in {precision} here.", "Leave --precision out."
            ) from error
        fingerprint = self.info.fingerprint
        rounded.info = replace(self.info, fingerprint=fingerprint and digest(fingerprint, precision))
        if precision == "bf16" and not has_fast_bf16(device):
            slow = "This device has no fast bfloat16, so float32 or --precision int8 would take less time."
            rounded.info = replace(rounded.info, notes=[*self.info.notes, slow])
        return rounded

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Posterior:
        encoder = self.network.encoder
        if encoder is None:
            nothing = torch.zeros(len(texts), 0, device=self.info.device)
            return Posterior(nothing, nothing)
        mean, logvar = encoder.project(*self._read(encoder, texts))
        return Posterior(mean, None if self.network.config.deterministic else logvar)

    @torch.no_grad()
    def states(self, texts: Sequence[str]) -> States:
        encoder = self.network.encoder
        assert encoder is not None
        values, lengths = self._read(encoder, texts)
        steps = torch.arange(values.shape[1], device=values.device)
        positions = torch.where(encoder.pooled_positions(lengths, len(steps)), steps, -1)
        return States(encoder.reading_order(values, lengths), positions, lengths - 2)

    @torch.no_grad()
    def score(self, z: Tensor, targets: Targets) -> Tensor:
        decoder = self.network.decoder
        if isinstance(decoder, UnigramDecoder):
            return target_losses(decoder.output, decoder(z), targets.ids)
        inputs = shift_right(targets.ids, self.vocabulary.start_id)
        lengths = targets.lengths.to(z.device)
        if not z.is_cpu:  # a GPU takes all steps in one call, and the padding costs it less than a wait
            with true_float32():
                states = decoder(z, inputs, lengths).flatten(0, 1)
            return target_losses(self._output, states, targets.ids.reshape(-1, 1)).view(inputs.shape)
        real = torch.arange(inputs.shape[1])[:, None] < lengths  # [steps, batch]
        code = decoder.code(z, lengths, 0)
        hidden, cell = decoder.first_state(code)
        code_gates = self._decoder_lstm.code_gates(code)
        features = []
        for step, live in enumerate(real.sum(1).tolist()):  # longest first, so live rows are the first ones
            if decoder.config.length_code == "countdown":
                code_gates = self._decoder_lstm.code_gates(decoder.code(z, lengths, step))
            hidden, cell = self._decoder_lstm.step(
                inputs[:live, step], hidden[:live], cell[:live], code_gates[:live]
            )
            features.append(hidden)
        losses = z.new_zeros(real.shape)
        losses[real] = target_losses(self._output, torch.cat(features), targets.ids.T[real][:, None])[:, 0]
        return losses.T

    @torch.no_grad()
    def start(self, z: Tensor, sources: Sequence[str]) -> _DecoderState:
        lengths = torch.tensor([len(self.split_words(text)) + 1 for text in sources], device=z.device)
        hidden, cell = self._decoder.first_state(self._decoder.code(z, lengths, 0))
        return _DecoderState(hidden, cell, z, lengths, 0)

    @torch.no_grad()
    def step(self, state: _DecoderState, tokens: Tensor) -> tuple[Tensor, _DecoderState]:
        code_gates = self._decoder_lstm.code_gates(self._decoder.code(state.z, state.lengths, state.step))
        hidden, cell = self._decoder_lstm.step(tokens, state.hidden, state.cell, code_gates)
        return self._output(hidden), replace(state, hidden=hidden, cell=cell, step=state.step + 1)

    def _read(self, encoder: PoolingEncoder, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The states before pooling, in reading order, and the lengths with both special tokens."""
        words = self.vocabulary
        rows = [[words.start_id, *words.ids(self.split_words(text)), words.end_id] for text in texts]
        ids, lengths = (tensor.to(self.info.device) for tensor in pad(rows))
        ids = encoder.reading_order(ids, lengths)
        if encoder.lstm is None:
            return encoder.embed(ids), lengths
        if ids.is_cpu:
            return self._encoder_lstm.read(ids), lengths
        with true_float32():
            return run_lstm(encoder.lstm, encoder.embed(ids)), lengths

    @property
    def _decoder(self) -> LstmDecoder:
        assert isinstance(self.network.decoder, LstmDecoder)
        return self.network.decoder

    @cached_property
    def _output(self) -> Product:
        return Product(self._decoder.output.weight, self._decoder.output.bias, self._precision)

    @cached_property
    def _decoder_lstm(self) -> LstmStepper:
        return LstmStepper(self._decoder.embed, self._decoder.lstm, self._precision)

    @cached_property
    def _encoder_lstm(self) -> LstmStepper:
        encoder = self.network.encoder
        assert encoder is not None and encoder.lstm is not None
        return LstmStepper(encoder.embed, encoder.lstm)


def _design(config: VaeConfig, name: str) -> Design:
    """Pretraining leaves no mark on the network, but shows in the paper's name for the model."""
    used: dict[Remedy, bool] = {
        "bag of words": config.encoder == "bow",
        "unigram decoder": config.decoder == "unigram" or "PreUni" in name,
        "language model": "PreLM" in name,
    }
    return Design(
        "recurrent",
        "mean" if config.pooling == "avg" else "last" if config.pooling == "last" else "max",
        tuple(remedy for remedy in used if used[remedy]),
        has_presets=True,
    )


def _multiplied_weights(half: nn.Module | None) -> int:
    weights = half.named_parameters() if half else ()
    return sum(weight.numel() for name, weight in weights if not name.startswith("embed."))
