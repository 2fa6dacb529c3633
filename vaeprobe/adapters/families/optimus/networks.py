"""Optimus's two halves as stock `transformers` models, with the matrices that it adds."""

import re
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from vaeprobe.adapters.families.optimus.layout import Half
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.loading.weights import Weights, load_strictly
from vaeprobe.adapters.transformer.decoder import KeysAndValues
from vaeprobe.utils.errors import InputError

_BUFFER = re.compile(r".*\.attn\.(masked_)?bias|embeddings\.position_ids")  # not attn.c_attn.bias
_HEAD_SIZE = 64  # in every released BERT and GPT-2
_STOCK_WIDTHS = (768, 1024, 1280, 1600)
_BERT_SETTINGS = ("hidden_act", "layer_norm_eps")
_GPT2_SETTINGS = ("layer_norm_epsilon",)  # its GPT-2 has one activation, whatever the config names


class LayerMemory(nn.Module):
    """One extra position in each layer, whose key and value are the same block of a projection of z."""

    def __init__(self, projection: nn.Linear, layers: int, heads: int) -> None:
        super().__init__()
        self.projection, self.layers, self.heads = projection, layers, heads

    def forward(self, z: Tensor) -> KeysAndValues:
        blocks = self.projection(z).view(len(z), self.layers, self.heads, 1, -1)
        return [(block, block) for block in blocks.unbind(1)]


def build_encoder(half: Half, source: Source) -> tuple[Any, nn.Linear]:
    from transformers import BertConfig, BertModel

    weights = half.weights
    words, width = weights.shape("embeddings.word_embeddings.weight")
    config = BertConfig(
        vocab_size=words,
        hidden_size=width,
        num_hidden_layers=weights.count("encoder.layer.{}.output.dense.weight"),
        num_attention_heads=_heads(half, "num_attention_heads", width, source, "encoder_heads"),
        intermediate_size=weights.shape("encoder.layer.0.intermediate.dense.weight")[0],
        max_position_embeddings=weights.shape("embeddings.position_embeddings.weight")[0],
        type_vocab_size=weights.shape("embeddings.token_type_embeddings.weight")[0],
        **{name: half.config[name] for name in _BERT_SETTINGS if name in half.config},
    )
    model = BertModel(config)
    head = nn.Linear(width, weights.shape("linear.weight")[0] // 2 * 2, bias=False)
    _fill(nn.ModuleDict({"model": model, "linear": head}), weights, {"model.": ""})
    return model, head


def build_decoder(half: Half, source: Source, latent_size: int) -> tuple[Any, nn.Linear, LayerMemory]:
    from transformers import GPT2Config, GPT2LMHeadModel

    weights = half.weights
    words, width = weights.shape("transformer.wte.weight")
    layers = weights.count("transformer.h.{}.ln_1.weight")
    heads = _heads(half, "n_head", width, source, "decoder_heads")
    output = weights.tensors.get("lm_head.weight")  # safetensors files keep only one of a tied pair
    tied = output is None or output.equal(weights.tensors["transformer.wte.weight"])
    config = GPT2Config(
        vocab_size=words,
        n_embd=width,
        n_layer=layers,
        n_head=heads,
        n_positions=weights.shape("transformer.wpe.weight")[0],
        tie_word_embeddings=tied,
        bos_token_id=None,
        eos_token_id=None,
        **{name: half.config[name] for name in _GPT2_SETTINGS if name in half.config},
    )
    model = GPT2LMHeadModel(config)
    added, memory = (nn.Linear(latent_size, size, bias=False) for size in (width, layers * width))
    renames = {"model.": "", "added.": "transformer.linear_emb.", "memory.": "transformer.linear."}
    if output is None:
        renames["model.lm_head."] = "transformer.wte."
    _fill(nn.ModuleDict({"model": model, "added": added, "memory": memory}), weights, renames)
    return model, added, LayerMemory(memory, layers, heads)


def _fill(network: nn.Module, weights: Weights, renames: dict[str, str]) -> None:
    learned = {key: tensor for key, tensor in weights.tensors.items() if not _BUFFER.fullmatch(key)}
    load_strictly(network, replace(weights, tensors=learned), renames)


def _heads(half: Half, field: str, width: int, source: Source, option: str) -> int:
    stock = width // _HEAD_SIZE if width in _STOCK_WIDTHS else None
    heads = source.count(option) or half.config.get(field, stock)
    if not isinstance(heads, int) or heads < 1 or width % heads:
        raise InputError(
            f"The weights of {source.name} do not show the number of attention heads, and no config.json "
            f"gives one that divides {width}.",
            f"Keep the two half folders beside the file, or add --set {option}=N.",
        )
    return heads
