"""LD4LG's autoencoder (justinlovelace/latent-diffusion-for-language): slots between a BART's or T5's halves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vaeprobe.adapters.families.common.perceiver import NormedHeads, Positions, feed_forward
from vaeprobe.adapters.loading.hub import Pretrained
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.size_limits import built_for
from vaeprobe.adapters.loading.source import Source, read_json
from vaeprobe.adapters.loading.weights import Weights, load_strictly
from vaeprobe.adapters.transformer import LatentDecoder, PooledEncoder, TransformerAdapter
from vaeprobe.engine.as_saved import restore_output_layer
from vaeprobe.protocols import Design, Posterior
from vaeprobe.utils.errors import InputError

FAMILY = "ld4lg"
BASES = ("bart", "t5", "mt5")
_OWN = "perceiver_ae."
_NORM_FLOOR = 1e-8


class _CrossAttention(NormedHeads):
    def __init__(self, width: int, latent: int, head_size: int) -> None:
        super().__init__(head_size, _NORM_FLOOR)
        inner = max(width, latent)
        self.norm, self.norm_latents = nn.LayerNorm(width), nn.LayerNorm(latent)
        self.to_q = nn.Linear(latent, inner, bias=False)
        self.to_kv = nn.Linear(width, 2 * inner, bias=False)
        self.latent_to_kv = None if latent == width else nn.Linear(latent, 2 * inner, bias=False)
        self.to_out = nn.Sequential(nn.Linear(inner, latent))

    def forward(self, slots: Tensor, states: Tensor, real: Tensor) -> Any:
        slots = self.norm_latents(slots)
        own, other = (self.latent_to_kv or self.to_kv)(slots), self.to_kv(self.norm(states))
        return self.to_out(self.attend_to_both(self.to_q(slots), own, other, real))


class _SelfAttention(NormedHeads):
    def __init__(self, width: int, head_size: int) -> None:
        super().__init__(head_size, _NORM_FLOOR)
        self.norm, self.to_out = nn.LayerNorm(width), nn.Linear(width, width)
        self.to_q, self.to_k, self.to_v = (nn.Linear(width, width, bias=False) for _ in range(3))

    def forward(self, slots: Tensor) -> Any:
        slots = self.norm(slots)
        return self.to_out(self.attend(self.to_q(slots), self.to_k(slots), self.to_v(slots)))


class _Stack(nn.Module):
    """Either half. `weights` are that half's, and `attention` builds a layer's from the head size."""

    def __init__(self, weights: Weights, half: str, attention: Any) -> None:
        super().__init__()
        self.pos_emb = Positions(*weights.shape(f"{half}.pos_emb.emb.weight"))
        (width,) = weights.shape(f"{half}.final_norm.weight", 1)
        (head_size,) = weights.shape(f"{half}.layers.0.0.query_norm.gamma", 1)
        inner = weights.shape(f"{half}.layers.0.1.1.weight")[0]
        self.layers: Any = nn.ModuleList(
            nn.ModuleList([attention(head_size), feed_forward(width, inner)])
            for _ in range(weights.count(half + ".layers.{}.1.1.weight"))
        )
        self.final_norm = nn.LayerNorm(width)

    def run(self, slots: Tensor, *context: Tensor) -> Any:
        for attention, feed in self.layers:
            slots = slots + attention(slots, *context)
            slots = slots + feed(slots)
        return self.final_norm(slots)


class _Compressor(_Stack):
    def __init__(self, weights: Weights, width: int, on_sphere: bool) -> None:
        slots, latent = weights.shape("perceiver_encoder.latents")
        super().__init__(weights, "perceiver_encoder", lambda size: _CrossAttention(width, latent, size))
        self.latents, self.on_sphere = nn.Parameter(torch.empty(slots, latent)), on_sphere

    def forward(self, states: Tensor, real: Tensor) -> Any:
        z = self.run(self.latents.expand(len(states), -1, -1), self.pos_emb(states), real)
        return functional.normalize(z, dim=-1) * z.shape[-1] ** 0.5 if self.on_sphere else z


class _Expander(_Stack):
    def __init__(self, weights: Weights, width: int, latent: int) -> None:
        super().__init__(weights, "perceiver_decoder", lambda size: _SelfAttention(width, size))
        self.input_proj = nn.Linear(latent, width)

    def forward(self, z: Tensor) -> Any:
        return self.run(self.pos_emb(self.input_proj(z)))


class _Encoder(PooledEncoder):
    def __init__(self, model: Any, tokenizer: Any, compressor: _Compressor, max_tokens: int) -> None:
        super().__init__(model, tokenizer)
        self.compressor = compressor
        self.max_tokens = min(max_tokens, self.max_tokens or max_tokens)

    def forward(self, texts: Sequence[str]) -> Posterior:
        output, real = self.read(texts)
        return Posterior(self.compressor(output.last_hidden_state, real))


def detects(source: Source) -> bool:
    return f"{_OWN}perceiver_encoder.latents" in source.weights.tensors


def load(source: Source) -> TransformerAdapter:
    source.allow_options(["base_model", "l2_normalize_latents"])
    weights, file = source.weights, source.path.with_name("args.json")
    arguments = read_json(file) if file.is_file() else {}
    on_sphere = source.flag("l2_normalize_latents")
    on_sphere = arguments.get("l2_normalize_latents") if on_sphere is None else on_sphere
    if not isinstance(on_sphere, bool):
        raise InputError(
            f"No args.json beside {source.path} says whether its slots are normalised, and the weights cannot.",
            "Restore that file, or add --set l2_normalize_latents=true|false.",
        )
    base = Pretrained.find(arguments.get("enc_dec_model"), source, "base_model")
    model, tokenizer, own = _base_model(base, weights.without(_OWN)), base.tokenizer(), weights.under(_OWN)
    with built_for(weights.path):
        compressor = _Compressor(own, model.config.d_model, on_sphere)
        slots, latent = compressor.latents.shape
        expander = _Expander(own, model.config.d_model, latent)
    load_strictly(nn.ModuleDict({"perceiver_encoder": compressor, "perceiver_decoder": expander}), own)
    positions, asked = compressor.pos_emb.emb.num_embeddings, arguments.get("max_seq_len")
    max_tokens = asked if isinstance(asked, int) and 2 < asked < positions else positions
    info = replace(
        provenance(source, FAMILY, weights.sha256, base.identity, on_sphere, max_tokens),
        regularised=False,
        files=[weights.path, *([file] if arguments else []), *base.files],
        architecture=f"LD4LG-{model.config.model_type}",
        hyperparameters={"slots": slots, "d": latent, "l2_normalize_latents": on_sphere},
        notes=[*weights.notes, f"The config and the tokenizer are those of {base}."],
    )
    encoder = _Encoder(model.get_encoder(), tokenizer, compressor, max_tokens)
    decoder = LatentDecoder(model, tokenizer, memory=expander, max_length=encoder.max_tokens)
    adapter = TransformerAdapter(encoder, decoder, info)
    adapter.info = replace(
        adapter.info, design=Design("transformer")
    )  # it attends to the states, and pools none
    return adapter


def _base_model(base: Pretrained, weights: Weights) -> Any:
    """The checkpoint holds all its weights, which training may have changed."""
    from transformers import AutoModelForSeq2SeqLM

    config = base.config()
    if config.model_type not in BASES:
        raise InputError(
            f"{base} is a {config.model_type} model, and LD4LG is read over {', '.join(BASES)} only.",
            "Name the model that training started from with --set base_model=NAME.",
        )
    base.require_size(config, weights, "lm_head.weight")
    with built_for(weights.path):
        model = AutoModelForSeq2SeqLM.from_config(config, dtype=torch.float32)
    # Some versions tie the output layer whatever the config says, and loading would overwrite the embedding.
    model.lm_head.weight = nn.Parameter(model.lm_head.weight.clone())
    load_strictly(model, weights)
    restore_output_layer(base.name, model, base.saved("config.json"))
    return model
