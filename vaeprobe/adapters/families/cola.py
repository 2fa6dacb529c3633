"""Cola-DLM's text VAE (ByteDance-Seed/Cola-DLM): block-causal transformers with a slot for each patch."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vaeprobe.adapters.families.common.parallel import MAX_TOKENS, ParallelAdapter, ParallelNetwork
from vaeprobe.adapters.loading.model_folder import Config, first_file, folder_weights
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.loading.weights import filled
from vaeprobe.protocols import Posterior, Prior
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import file_sha256

FAMILY = "cola"
_PAD, _END = "<|pad|>", "<|endoftext|>"
_LOGVAR_RANGE = (-30, 20)
_DEFAULTS = {
    "vocab_size": 100278,
    "dim": 1536,
    "ffn_dim": 6144,
    "latent_dim": 16,
    "num_heads": 12,
    "shared_heads_kv": 1,
    "encoder_num_blocks": 4,
    "decoder_num_blocks": 4,
    "patch_size": 1,
    "block_size": 4,
    "block_causal": True,
    "post_norm": True,
    "layer_norm_type": "layer_norm",
    "layer_norm_eps": 1e-6,
    "layer_norm_affine": True,
    "encoder_last_ln": True,
    "qk_norm": True,
    "qk_norm_affine": True,
    "qk_bias": False,
    "bias": True,
    "clip_qkv": None,
    "rope_theta": 500000.0,
    "act": "swiglu",
    "use_variation": True,
    "use_emb": True,
    "scaling_factor": 1.0,
    "shifting_factor": 0.0,
}


def _swiglu(states: Tensor) -> Tensor:
    values, gates = states.chunk(2, dim=-1)
    return values * functional.silu(gates)


_ACTIVATIONS: dict[str, Any] = {"swiglu": _swiglu, "silu": functional.silu, "gelu": functional.gelu}


class _Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, shared, eps = config.dim, config.dim // config.shared_heads_kv, config.layer_norm_eps
        self.config, self.widths = config, (width, shared, shared)
        self.norm_attn = nn.LayerNorm(width, eps, config.layer_norm_affine)
        self.qkv_proj = nn.Linear(width, sum(self.widths), bias=config.qk_bias)
        self.q_norm, self.k_norm = (
            nn.LayerNorm(size, eps, config.qk_norm_affine) if config.qk_norm else nn.Identity()
            for size in (width, shared)
        )
        self.attn_out_proj = nn.Linear(width, width, bias=config.bias)
        self.norm_ffn = nn.LayerNorm(width, eps)
        self.ffn_proj = nn.Linear(width, config.ffn_dim, bias=config.bias)
        inner = config.ffn_dim // 2 if config.act == "swiglu" else config.ffn_dim
        self.ffn_out = nn.Linear(inner, width, bias=config.bias)

    def forward(self, states: Tensor) -> Any:
        if self.config.post_norm:  # not the usual one: attention reads the states before any norm
            states = self.norm_attn(states) + self._attend(states)
            return states + self.norm_ffn(self._feed_forward(states))
        states = states + self._attend(self.norm_attn(states))
        return states + self._feed_forward(self.norm_ffn(states))

    def _feed_forward(self, states: Tensor) -> Any:
        return self.ffn_out(_ACTIVATIONS[self.config.act](self.ffn_proj(states)))

    def _attend(self, states: Tensor) -> Any:
        config, fused = self.config, self.qkv_proj(states)
        if config.clip_qkv is not None:
            fused = fused.clamp(-config.clip_qkv, config.clip_qkv)
        queries, keys, values = fused.split(self.widths, dim=-1)
        queries, keys, values = (
            part.unflatten(2, (-1, config.dim // config.num_heads)).transpose(
                1, 2
            )  # [batch, heads, slots, size]
            for part in (self.q_norm(queries), self.k_norm(keys), values)
        )
        blocks = torch.arange(states.shape[1], device=states.device) // config.block_size
        queries, keys = _rotated(queries, config.rope_theta), _rotated(keys, config.rope_theta)
        mixed = functional.scaled_dot_product_attention(
            queries, keys, values, blocks <= blocks[:, None], enable_gqa=True
        )
        return self.attn_out_proj(mixed.transpose(1, 2).flatten(2))


def _rotated(heads: Tensor, theta: float) -> Tensor:
    """Rotary positions, which pair each component of a head's first half with one of its second."""
    slots, size = heads.shape[2:]
    speeds = theta ** -(torch.arange(0, size, 2, device=heads.device) / size)
    angles = torch.arange(slots, device=heads.device)[:, None] * speeds
    cos, sin, (first, second) = angles.cos(), angles.sin(), heads.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class _Network(ParallelNetwork):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, latent, patch, eps = config.dim, config.latent_dim, config.patch_size, config.layer_norm_eps
        self.config, self.block = config, patch * config.block_size
        normalised = config.encoder_last_ln or not config.use_variation
        self.encoder = nn.ModuleDict(
            {
                "wte": nn.Embedding(config.vocab_size + 1, width),
                "patch_embedder": nn.Conv1d(width, width, patch, stride=patch),
                "blocks": nn.Sequential(*(_Block(config) for _ in range(config.encoder_num_blocks))),
                "final_layer": nn.Linear(width, latent * (1 + config.use_variation), bias=config.bias),
                "final_norm": nn.LayerNorm(latent, eps, False) if normalised else nn.Identity(),
            }
        )
        self.decoder = nn.ModuleDict(
            {
                "in_layer": nn.Linear(latent, width, bias=config.bias),
                "blocks": nn.Sequential(*(_Block(config) for _ in range(config.decoder_num_blocks))),
                "unpatch_layer": nn.Linear(width, patch * width),
                "final_norm": nn.LayerNorm(width, eps),
                "final_layer": nn.Linear(width, config.vocab_size, bias=config.bias),
            }
        )
        self.name_ends(self.encoder.wte, self.decoder.final_layer)

    def read(self, embeddings: Tensor, real: Tensor) -> Posterior:
        """The batch's padding is in later blocks than the text, so no slot of the text sees it."""
        encoder, config = self.encoder, self.config
        outputs = encoder.final_layer(encoder.blocks(encoder.patch_embedder(embeddings.mT).mT))
        mean, logvar = outputs[..., : config.latent_dim], outputs[..., config.latent_dim :]
        logvar = logvar.clamp(*_LOGVAR_RANGE) if config.use_variation else None
        return Posterior(encoder.final_norm(mean), logvar, real[:, :: config.patch_size])

    def write(self, z: Tensor) -> Tensor:
        decoder = self.decoder
        patches = decoder.unpatch_layer(decoder.blocks(decoder.in_layer(z)))
        tokens = patches.unflatten(2, (-1, self.config.patch_size)).mT  # [batch, slots, patch, width]
        features: Tensor = decoder.final_norm(tokens.flatten(1, 2))
        return features


def detects_layout(source: Source) -> bool:
    return source.config.get("model_type") == "cola_text_vae"


def load(source: Source) -> ParallelAdapter:
    source.allow_options(["pad_token"])
    config = _read_config(source)
    weights = folder_weights(source)
    network = filled(lambda: _Network(config), weights)
    file, tokenizer = _find_tokenizer(source)
    ids, pad_token = tokenizer.get_vocab(), source.options.get("pad_token", _PAD)
    if pad_token not in ids:
        raise InputError(
            f"{file} has no token {pad_token}.", "Name the pad token with --set pad_token=TOKEN."
        )
    notes = [*weights.notes, f"Tokenizer: {file}."]
    if config.use_variation:
        notes.append(
            "The rate is the KL to N(0, I), and not to Cola's own prior, which is a diffusion model."
        )
    rescaled = (
        f"{config.path} shifts or scales the latents for the diffusion model. The latents here are the "
        "encoder's own, before that step."
    )
    info = replace(
        provenance(source, FAMILY, weights.sha256, config.values(*_DEFAULTS), file_sha256(file), pad_token),
        prior=Prior() if config.use_variation else None,
        regularised=config.use_variation,
        files=[weights.path, config.path, file],
        architecture="Cola",
        hyperparameters={"d": config.latent_dim, "hidden": config.dim}
        | config.values("patch_size", "block_size"),
        notes=notes,
        warnings=[] if (config.scaling_factor, config.shifting_factor) == (1, 0) else [rescaled],
    )
    stop_ids = [ids[token] for token in (pad_token, _END) if token in ids]
    return ParallelAdapter(network, tokenizer, info, pad_id=ids[pad_token], stop_ids=stop_ids)


def _read_config(source: Source) -> Config:
    config = Config(source, _DEFAULTS)
    config.require("act", config.act in _ACTIVATIONS)
    config.require("layer_norm_type", config.layer_norm_type == "layer_norm")
    config.require("use_emb", config.use_emb)
    # Cola's own code lets the texts of a batch see each other without the first, and fails on the second.
    config.require("block_causal", config.block_causal)
    config.require("shared_heads_kv", config.shared_heads_kv in (1, config.num_heads))
    config.require("num_heads", config.num_heads > 0 and config.dim % (2 * config.num_heads) == 0)
    config.require("rope_theta", config.rope_theta > 0)
    config.require("block_size", 0 < config.block_size <= MAX_TOKENS)
    return config


def _find_tokenizer(source: Source) -> tuple[Path, Any]:
    from transformers import PreTrainedTokenizerFast

    folder = source.folder.absolute()
    nearby = [place / "tokenizer.json" for place in (folder, *folder.parents[:2])]
    fix = "Give the run's tokenizer.json with --vocab FILE."
    if not (file := source.vocab or first_file(source, nearby)):
        raise InputError(f"There is no tokenizer.json in {source.folder} or the two folders above it.", fix)
    try:
        return file, PreTrainedTokenizerFast(tokenizer_file=str(file))
    except Exception as error:  # `tokenizers` raises the base class
        raise InputError(f"{file} cannot be read as a tokenizer.", fix) from error
