"""Cosmos's autoencoder (MeshchaninovViacheslav/cosmos): BERT's states in fixed slots, decoded in parallel."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.adapters.families.common.parallel import ParallelAdapter, ParallelNetwork
from vaeprobe.adapters.families.common.perceiver import GammaNorm, NormedHeads, Positions, feed_forward
from vaeprobe.adapters.loading.hub import Pretrained
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.size_limits import built_for
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.loading.weights import Weights, filled, load_strictly, require_finite
from vaeprobe.protocols import Posterior
from vaeprobe.utils.errors import InputError

FAMILY = "cosmos"
BASE = "bert-base-cased"
_BERT = "encoder.text_encoder."
_NORM_FLOOR = 1e-5


class _Attention(NormedHeads):
    """`latents` names the stream that asks, which in the decoder is the tokens'."""

    def __init__(self, weights: Weights, name: str, head_size: int | None) -> None:
        inner, own = weights.shape(f"{name}.latents_to_Q.weight")
        other = weights.shape(f"{name}.embeddings_to_KV.weight")[1]
        normed = weights.tensors.get(f"{name}.query_norm.gamma")
        head_size = head_size if normed is None else len(normed)
        if not head_size or inner % head_size:
            raise InputError(
                f"{weights.path} was trained without qk_norm, so it does not show how its {inner} attention "
                "components are cut into heads.",
                "Give training's attention.head_size with --set head_size=N.",
            )
        super().__init__(head_size, None if normed is None else _NORM_FLOOR)
        self.norm_latents, self.norm_embeddings = GammaNorm(own, _NORM_FLOOR), GammaNorm(other, _NORM_FLOOR)
        self.latents_to_Q = nn.Linear(own, inner, bias=False)
        self.latents_to_KV = nn.Linear(own, 2 * inner, bias=False)
        self.embeddings_to_KV = nn.Linear(other, 2 * inner, bias=False)
        self.projector_latents = nn.Linear(inner, own, bias=False)

    def forward(self, own: Tensor, other: Tensor, real: Tensor | None = None) -> Any:
        own, other = self.norm_latents(own), self.embeddings_to_KV(self.norm_embeddings(other))
        return self.projector_latents(
            self.attend_to_both(self.latents_to_Q(own), self.latents_to_KV(own), other, real)
        )


class _Gain(nn.Module):
    """A layer of whether a place is masked, which at decoding every place is."""

    def __init__(self) -> None:
        super().__init__()
        self.scale_mlp = nn.Linear(1, 1)

    def forward(self, states: Tensor) -> Any:
        return states * (1 + self.scale_mlp(states.new_ones(1)))


def _feed_forward(weights: Weights, name: str) -> nn.Module:
    inner, width = weights.shape(f"{name}.ffd.1.weight")
    return nn.ModuleDict({"ffd": feed_forward(width, inner)})


def _layers(weights: Weights, name: str, head_size: int | None, gains: tuple[str, ...] = ()) -> nn.ModuleList:
    return nn.ModuleList(
        nn.ModuleDict(
            {
                "latent_attn": _Attention(weights, f"{name}.{layer}.latent_attn", head_size),
                "ffn_latent": _feed_forward(weights, f"{name}.{layer}.ffn_latent"),
                **{gain: _Gain() for gain in gains},
            }
        )
        for layer in range(weights.count(name + ".{}.ffn_latent.ffd.1.weight"))
    )


class _Network(ParallelNetwork):
    def __init__(self, weights: Weights, bert: Any, mask_id: int, places: int, head_size: int | None) -> None:
        super().__init__()
        (slots, latent), (size, width) = (
            weights.shape("encoder.latents"),
            weights.shape("decoder.lm_head.weight"),
        )
        self.mask_id, self.places = mask_id, places
        self.encoder = nn.ModuleDict(
            {
                "positional_emb": Positions(weights.shape("encoder.positional_emb.emb.weight")[0], width),
                "latent_norm": GammaNorm(latent, _NORM_FLOOR),
                "latent_layers": _layers(weights, "encoder.latent_layers", head_size),
                "output_norm": GammaNorm(latent, _NORM_FLOOR),
            }
        )
        self.encoder.latents = nn.Parameter(torch.empty(slots, latent))
        self.decoder = nn.ModuleDict(
            {
                "embedding": nn.Embedding(size, width),
                "embedding_ffn": _feed_forward(weights, "decoder.embedding_ffn"),
                "scale_embedding": _Gain(),
                "positional_emb": Positions(weights.shape("decoder.positional_emb.emb.weight")[0], width),
                **({} if latent == width else {"positional_latent": Positions(slots, latent)}),
                "layers": _layers(weights, "decoder.layers", head_size, ("attn_scale", "ffn_scale")),
                "lm_head": nn.Linear(width, size, bias=False),
            }
        )
        load_strictly(self, weights.without(_BERT))
        self.encoder.text_encoder = bert
        self.encodings_mean = _statistic(weights, "encodings_mean", width)
        self.encodings_std = _statistic(weights, "encodings_std", width)
        readable = (self.encoder.positional_emb.emb.num_embeddings, bert.config.max_position_embeddings)
        self.max_tokens = min(places, *readable)
        self.name_ends(bert.get_input_embeddings(), self.decoder.lm_head)

    def read(self, embeddings: Tensor, real: Tensor) -> Posterior:
        encoder = self.encoder
        states = encoder.text_encoder(inputs_embeds=embeddings, attention_mask=real.long()).last_hidden_state
        states = encoder.positional_emb((states - self.encodings_mean) / self.encodings_std)
        slots = encoder.latent_norm(encoder.latents).expand(len(states), -1, -1)
        for layer in encoder.latent_layers:
            slots = slots + layer.latent_attn(slots, states, real)
            slots = slots + layer.ffn_latent.ffd(slots)
        return Posterior(encoder.output_norm(slots))

    def write(self, z: Tensor) -> Tensor:
        """The places attend to each other, so all are run, whatever the text's length."""
        decoder = self.decoder
        masked = decoder.scale_embedding(decoder.embedding_ffn.ffd(decoder.embedding.weight[self.mask_id]))
        states: Tensor = decoder.positional_emb(masked.expand(len(z), self.places, -1))
        z = getattr(decoder, "positional_latent", decoder.positional_emb)(z)
        for layer in decoder.layers:
            states = states + layer.attn_scale(layer.latent_attn(states, z))
            states = states + layer.ffn_scale(layer.ffn_latent.ffd(states))
        return states


def _statistic(weights: Weights, name: str, width: int) -> nn.Parameter:
    values = weights.content.get(name)
    if not isinstance(values, Tensor) or values.numel() != width:
        raise InputError(
            f"{weights.path} lacks {name}, with which training standardised BERT's {width} components.",
            "Use the complete file that training saved.",
        )
    require_finite(weights.path, name, values)
    return nn.Parameter(values.float().flatten())


def detects(source: Source) -> bool:
    return {"encoder.latents", "decoder.scale_embedding.scale_mlp.weight"} <= source.weights.tensors.keys()


def load(source: Source) -> ParallelAdapter:
    from transformers import BertModel

    source.allow_options(["base_model", "head_size", "max_tokens"])
    weights, base = source.weights, Pretrained.find(BASE, source, "base_model")
    config, tokenizer = base.config(), base.tokenizer()
    if config.model_type != "bert" or tokenizer.mask_token_id is None:
        raise InputError(
            f"{base} is not a BERT with a mask token, which Cosmos is built on.",
            "Name the model that training started from with --set base_model=NAME.",
        )
    base.require_size(config, weights, f"{_BERT}embeddings.word_embeddings.weight")
    own = weights.under(_BERT)
    bert = filled(
        lambda: BertModel(config, add_pooling_layer=False), own, ignored=["embeddings.position_ids"]
    )
    places, head_size = _places(source), source.count("head_size")
    with built_for(weights.path):
        network = _Network(weights, bert, tokenizer.mask_token_id, places, head_size)
    slots, latent = network.encoder.latents.shape
    info = replace(
        provenance(source, FAMILY, weights.sha256, base.identity, places, head_size),
        prior=None,
        regularised=False,
        files=[weights.path, *base.files],
        architecture="Cosmos",
        hyperparameters={"slots": slots, "d": latent},
        notes=[*weights.notes, f"The config and the tokenizer are those of {base}."],
    )
    return ParallelAdapter(network, tokenizer, info)


def _places(source: Source) -> int:
    """How many places the decoder writes. Its table has a row for each, or for each slot if those are more."""
    rows = source.weights.shape("decoder.positional_emb.emb.weight")[0]
    if rows > source.weights.shape("encoder.latents")[0]:
        return rows
    filled = source.folder.absolute().name.endswith(f"-final-{rows}")  # the length of training's texts
    places = source.count("max_tokens") or (rows if filled else 0)
    if not 2 < places <= rows:
        raise InputError(
            f"{source.name} has {rows} slots, so its weights do not show how many places its decoder writes.",
            f"Give training's max_position_embeddings, which is at most {rows}, with --set max_tokens=N.",
        )
    return places
