"""Folders saved by LangVAE 0.6: small projections around two frozen base models, which are only named."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vaeprobe.adapters.families.langvae.bases import base_config, decoder_tokenizer, find_base
from vaeprobe.adapters.loading.hub import Pretrained
from vaeprobe.adapters.loading.locating import LANGVAE_FILES
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.source import Source, read_json
from vaeprobe.adapters.loading.weights import Weights, filled, some
from vaeprobe.adapters.transformer.decoder import filled_cache, run_cached
from vaeprobe.adapters.transformer.encoder import PooledEncoder, Pooling
from vaeprobe.adapters.transformer.subwords import Subwords, leading_specials, weights_per_token
from vaeprobe.engine.quiet import quietly
from vaeprobe.protocols import ModelInfo, Posterior, Targets, Tokens
from vaeprobe.protocols.capacity import scaled
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import digest

FAMILY = "langvae"

BATCH_FLOATS = 2**25  # of memory slots or logits in one call
_POOLINGS: dict[object, Pooling] = {"mean": "mean", "last": "last", "cls": "first"}
_PRESET: dict[str, tuple[object, ...]] = {  # the default comes first
    "cls": ("AutoModelForTextEncoding", "AutoModel"),
    "pooling_method": tuple(_POOLINGS),
    "normalize": (False, True, None),
}
_FIELDS = {"model_path", "latent_size", "caching", "automodel_preset", "max_len", "conditional", "device_map"}
_WRAP = "Wrap the model yourself and pass --adapter."
_OTHER = "Name the run's own with --set decoder_model=NAME."


class _Head(nn.Module):
    def __init__(self, width: int, latent_size: int, normalize: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(width, 2 * latent_size, bias=False)
        self.normalize = normalize

    def forward(self, pooled: Tensor) -> Tensor:
        output: Tensor = self.linear(functional.normalize(pooled) if self.normalize else pooled)
        return output


class _Memory(nn.Module):
    def __init__(self, config: Any, latent_size: int, max_len: int) -> None:
        super().__init__()
        self.heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        self.slots = max_len + 1
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        size = 2 * self.heads * self.slots * head_size
        self.context_hidden = nn.ModuleList(
            nn.Linear(latent_size, size) for _ in range(config.num_hidden_layers)
        )
        self.floats = size * config.num_hidden_layers

    def forward(self, z: Tensor) -> list[Tensor]:
        """Per layer, [keys or values, batch, heads, slots, head size]."""
        shape = (len(z), 2, self.heads, self.slots, -1)
        return [layer(z).view(shape).transpose(0, 1) for layer in self.context_hidden]


class LangVaeAdapter:
    """The decoder is always fed its own best token, in training too, so its whole path follows from z."""

    def __init__(
        self, encoder: PooledEncoder, memory: _Memory, base: Pretrained, config: Any, info: ModelInfo
    ) -> None:
        self.encoder = encoder.to(info.device).eval()
        self.memory = memory.to(info.device).eval()
        self.base = base
        self.info = info
        self.config = config
        self.tokenizer = decoder_tokenizer(base)
        # As in LangVAE, id 0 also gives way to the config's.
        start_id = self.tokenizer.bos_token_id or getattr(config, "bos_token_id", None)
        if start_id is None:
            raise InputError(
                f"{base.name} has no start token, so LangVAE cannot have decoded with it.", _OTHER
            )
        self.step_limit = memory.slots - 1 - self.tokenizer.num_special_tokens_to_add()
        self.unscored = len(leading_specials(self.tokenizer))  # a BOS that the tokenizer adds is no word
        self.subwords = Subwords(
            self.tokenizer,
            size=config.vocab_size,
            start_id=start_id,
            end_id=None,
            max_tokens=self.step_limit,
        )
        self.token_space = replace(self.subwords.space, max_steps=self.step_limit)

    @cached_property
    def decoder(self) -> Any:
        """Loaded on first use: it may have billions of weights, and encoding needs none of them."""
        return self.base.model("AutoModelForCausalLM", config=self.config).to(self.info.device).eval()

    def tokenize(self, text: str) -> Tokens:
        return self.subwords.tokenize(text)

    @property
    def tokenizer_shortcuts(self) -> Subwords:
        return self.subwords

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Posterior:
        # The encoder sees only what fits in the decoder.
        rows = self.subwords.token_ids(texts)
        seen = self.tokenizer.batch_decode(rows, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        posterior: Posterior = self.encoder(seen)
        return posterior

    @torch.no_grad()
    def score(self, z: Tensor, targets: Targets) -> Tensor:
        # Equal codes share a path. Sorted by their targets' lengths, the paths of a chunk stop together.
        lengths = targets.lengths.to(z.device)
        keyed, which = torch.cat([lengths[:, None].to(z), z], 1).unique(dim=0, return_inverse=True)
        steps, distinct = keyed[:, 0].long().tolist(), keyed[:, 1:]
        losses = z.new_zeros(targets.ids.shape)
        for rows in self._chunks(len(distinct)):
            inside = ((which >= rows.start) & (which < rows.stop)).nonzero()[:, 0]
            for step, logits in enumerate(self._path(distinct[rows], max(steps[rows]))):
                chosen = logits.log_softmax(1)[which[inside] - rows.start, targets.ids[inside, step]]
                losses[inside, step] = -chosen
        return losses

    @torch.no_grad()
    def generate(self, z: Tensor, sources: Sequence[str]) -> list[str]:
        end = self.tokenizer.eos_token_id
        paths = self.greedy_ids(z).tolist()
        return [self.subwords.detokenize(ids[: ids.index(end)] if end in ids else ids) for ids in paths]

    def greedy_ids(self, z: Tensor) -> Tensor:
        steps = self.token_space.max_steps
        paths = ([logits.argmax(1) for logits in self._path(z[rows], steps)] for rows in self._chunks(len(z)))
        return torch.cat([torch.stack(path, dim=1) for path in paths])

    def _chunks(self, count: int) -> list[slice]:
        size = max(
            1, scaled(BATCH_FLOATS, self.info.device) // max(self.memory.floats, self.token_space.size)
        )
        return [slice(first, first + size) for first in range(0, count, size)]

    def _path(self, z: Tensor, steps: int) -> Iterator[Tensor]:
        """The logits of each step. Step t sees slots 1 to t, then only the previous input and its own."""
        slots = self.memory(z)
        past = [layer[:, :, :, :1] for layer in slots]
        tokens = torch.full((len(z), 1), self.token_space.start_id, device=z.device)
        for step in range(min(steps + self.unscored, self.memory.slots - 1)):
            cache = filled_cache([(keys, values) for keys, values in past])
            mask = tokens.new_ones(len(z), step + 2)
            output, cache = run_cached(
                self.decoder, cache, input_ids=tokens, attention_mask=mask, use_cache=True
            )
            logits = output[:, 0]
            tokens = logits.argmax(1, keepdim=True)
            latest = [torch.stack([layer.keys[:, :, -1:], layer.values[:, :, -1:]]) for layer in cache.layers]
            past = [torch.cat([a[:, :, :, 1 : step + 2], b], 3) for a, b in zip(slots, latest, strict=True)]
            if step >= self.unscored:
                yield logits


def detects_layout(source: Source) -> bool:
    own_file = source.path.is_dir() or source.path.name in (*LANGVAE_FILES, "model.pt", "encoder.pkl")
    return own_file and any((source.folder / name).is_file() for name in (*LANGVAE_FILES[:2], "encoder.pkl"))


def load(source: Source) -> LangVaeAdapter:
    source.allow_options(["encoder_model", "decoder_model"])
    reading, writing, head_weights, memory_weights = _read_folder(source)
    preset, max_len = _settings(source, reading, writing)
    reader, writer = find_base(reading, source, "encoder_model"), find_base(writing, source, "decoder_model")
    config, reader_config = base_config(writer), base_config(reader)
    width = reader_config.hidden_size
    outputs, inputs = head_weights.shape("linear.weight")
    if writing.get("conditional") or inputs > width:
        raise InputError(
            f"{source.name} is an annotated (conditional) LangVAE, which is not supported: it needs a "
            "label for each token, and the lists of labels were not saved.",
            _WRAP,
        )
    head = filled(lambda: _Head(width, outputs // 2, preset["normalize"]), head_weights)
    memory = filled(lambda: _Memory(config, outputs // 2, max_len), memory_weights)
    encoder = PooledEncoder(
        reader.model(preset["cls"], allow_unused=True, config=reader_config),
        reader.tokenizer(),
        head,
        _POOLINGS[preset["pooling_method"]],
    )
    sha256 = digest(head_weights.sha256, memory_weights.sha256)
    training = source.folder / "training_config.json"
    schedule = read_json(training) if training.is_file() else {}
    regularised = bool(schedule.get("max_beta") != 0 or schedule.get("start_beta"))
    decisive = (reader.identity, writer.identity, preset, max_len, regularised, source.trust_remote_code)
    info = replace(
        provenance(source, FAMILY, sha256, *decisive),
        regularised=regularised,
        teacher_forced=False,
        encoder_parameters=weights_per_token(encoder.model),
        decoder_parameters=_decoder_size(config, writer),
        files=[*(source.folder / name for name in LANGVAE_FILES), *([training] if schedule else [])],
        architecture=f"LangVAE-{Path(reader.name).name}-{Path(writer.name).name}",
        hyperparameters={"d": outputs // 2, "max_len": max_len},
        notes=[
            f"Base models: {reader} and {writer}. The checkpoint does not say which revisions it was "
            "trained on.",
            f"Texts are cut to {max_len} tokens, with no end token. Decoding is always greedy.",
            *(
                f"{base.name} runs on the stock classes, as in LangVAE, and not on its own code."
                for base in (reader, writer)
                if base.stock and base.brings_code
            ),
        ],
        warnings=[
            "LangVAE's scores are not teacher-forced: each is the probability of the source's token "
            "along the decoder's own greedy path, so they cannot be compared with other models' losses."
        ],
    )
    return LangVaeAdapter(encoder, memory, writer, config, info)


def _settings(source: Source, reading: dict[str, Any], writing: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """How the encoder pools, and the decoder's length."""
    if unknown := (reading.keys() | writing.keys()) - _FIELDS:
        raise InputError(
            f"{source.name} has settings that LangVAE 0.6 does not write ({some(unknown)}).",
            f"Ignoring them could change the numbers. {_WRAP}",
        )
    saved, max_len = reading.get("automodel_preset") or {}, writing.get("max_len")
    if (
        isinstance(saved, dict)
        and saved.keys() <= _PRESET.keys()
        and isinstance(max_len, int)
        and max_len > 0
    ):
        preset = {name: saved.get(name, choices[0]) for name, choices in _PRESET.items()}
        if all(preset[name] in choices for name, choices in _PRESET.items()):
            return preset, max_len
    raise InputError(
        f"{source.name} has settings that LangVAE 0.6 does not write (automodel_preset {saved!r}, "
        f"max_len {max_len!r}).",
        _WRAP,
    )


def _read_folder(source: Source) -> tuple[dict[str, Any], dict[str, Any], Weights, Weights]:
    folder = source.folder
    if missing := [name for name in LANGVAE_FILES if not (folder / name).is_file()]:
        if (folder / "encoder.pkl").is_file():
            raise InputError(
                f"{source.name} was saved by pythae or by LangVAE before 0.6, as pickled code (encoder.pkl), "
                "which is not supported.",
                _WRAP,
            )
        raise InputError(f"The LangVAE folder {folder} lacks {', '.join(missing)}.", "Copy the whole folder.")
    reading, writing = (read_json(folder / name) for name in LANGVAE_FILES[:2])
    head, memory = (source.read(folder / name) for name in LANGVAE_FILES[2:])
    return reading, writing, head, memory


def _decoder_size(config: Any, base: Pretrained) -> int:
    from transformers import AutoModelForCausalLM

    with torch.device("meta"), quietly():
        empty = AutoModelForCausalLM.from_config(config, trust_remote_code=base.trust_remote_code)
    return weights_per_token(empty)
