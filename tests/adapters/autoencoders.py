"""Tiny random checkpoints of the newer autoencoders. Each returns its tensors, under the keys of its file."""

import argparse
import json
import sys
import types
from unittest import mock

import torch
import transformers as hf
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import nn

from tests.adapters import tiny_transformers as tiny
from tests.adapters.builders import WORDS

NAMES = ["<s>", "<|endoftext|>", "<|pad|>", "<unk>", *WORDS]
START, END, PAD = range(3)
WIDTH, LATENT = 8, 3


class Tensors(dict):
    def __init__(self):
        torch.manual_seed(0)

    def add(self, name, *shape):
        self[name] = torch.randn(shape) * 0.5

    def layer(self, name, *shape, bias=True):
        self.add(f"{name}.weight", *shape)
        if bias:
            self.add(f"{name}.bias", shape[0])

    def feed_forward(self, name, width):
        self.layer(f"{name}.0", width)
        self.layer(f"{name}.1", 2 * width, width)
        self.layer(f"{name}.4", width, 2 * width)

    def linear(self, name, inputs):
        return nn.functional.linear(inputs, self[f"{name}.weight"], self.get(f"{name}.bias"))


def _words(template="$A"):
    tokenizer = Tokenizer(models.WordLevel({name: index for index, name in enumerate(NAMES)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", START)])
    return tokenizer


def calm(folder, patch_size=3, layers=2, mlp_bias=False):
    tensors = Tensors()
    tensors.add("encoder.embed_tokens.weight", len(NAMES), WIDTH)
    for half in ("encoder", "decoder"):
        tensors.add(f"{half}.norm.weight", WIDTH)
        for layer in (f"{half}.{half}_layers.{index}" for index in range(layers)):
            tensors.add(f"{layer}.layernorm.weight", WIDTH)
            for name, shape in {"gate": (6, WIDTH), "up": (6, WIDTH), "down": (WIDTH, 6)}.items():
                tensors.layer(f"{layer}.mlp.{name}_proj", *shape, bias=mlp_bias)
    tensors.layer("encoder.squeeze_layer", WIDTH, patch_size * WIDTH)
    tensors.layer("encoder.hidden_to_latent", 2 * LATENT, WIDTH)
    tensors.layer("decoder.latent_to_hidden", WIDTH, LATENT)
    tensors.layer("decoder.expand_layer", patch_size * WIDTH, WIDTH)
    specials = {"eos_token": NAMES[END], "pad_token": NAMES[PAD]}
    hf.PreTrainedTokenizerFast(tokenizer_object=_words("<s> $A"), **specials).save_pretrained(folder)
    config = {"vocab_size": len(NAMES), "hidden_size": WIDTH, "intermediate_size": 6, "latent_size": LATENT}
    config |= {"num_encoder_layers": layers, "num_decoder_layers": layers, "kl_clamp": 0.5}
    (folder / "config.json").write_text(json.dumps(config | {"patch_size": patch_size, "mlp_bias": mlp_bias}))
    save_file(tensors, folder / "model.safetensors")
    return tensors


def cola(root, patch_size=1, **switches):
    tensors = Tensors()
    tensors.add("encoder.wte.weight", len(NAMES) + 1, WIDTH)
    tensors.layer("encoder.patch_embedder", WIDTH, WIDTH, patch_size)
    for block in ("encoder.blocks.0", "decoder.blocks.0"):
        tensors.layer(f"{block}.qkv_proj", 3 * WIDTH, WIDTH, bias=switches.get("qk_bias"))
        for norm in ("q_norm", "k_norm", "norm_attn", "norm_ffn"):
            tensors.layer(f"{block}.{norm}", WIDTH)
        tensors.layer(f"{block}.attn_out_proj", WIDTH, WIDTH)
        tensors.layer(f"{block}.ffn_proj", 12, WIDTH)
        tensors.layer(f"{block}.ffn_out", WIDTH, 6)
    tensors.layer("encoder.final_layer", LATENT * (1 + switches.get("use_variation", True)), WIDTH)
    tensors.layer("decoder.in_layer", WIDTH, LATENT)
    tensors.layer("decoder.unpatch_layer", patch_size * WIDTH, WIDTH)
    tensors.layer("decoder.final_norm", WIDTH)
    tensors.layer("decoder.final_layer", len(NAMES), WIDTH)
    config = {
        "model_type": "cola_text_vae",
        "vocab_size": len(NAMES),
        "dim": WIDTH,
        "ffn_dim": 12,
        "num_heads": 2,
    }
    config |= {"latent_dim": LATENT, "encoder_num_blocks": 1, "decoder_num_blocks": 1, "block_size": 2}
    for name, settings in {
        "cola_vae": config | {"patch_size": patch_size} | switches,
        "cola_dit": {},
    }.items():
        (folder := root / "cola_dlm" / name).mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps(settings))
        save_file(tensors, folder / "model.safetensors")
    _words().save(str(root / "tokenizer.json"))
    return tensors


def ld4lg(root, base=None, tokenizer=None, **arguments):
    base = base or tiny.bart()
    tiny.saved(root / "base", base, tokenizer or tiny.bart_tokenizer())
    tensors, width = Tensors(), tiny.WIDTH
    encoder, decoder = (f"perceiver_ae.perceiver_{half}" for half in ("encoder", "decoder"))
    tensors.add(f"{encoder}.latents", 2, LATENT)
    for half, own, positions in ((encoder, LATENT, 48), (decoder, width, 2)):
        tensors.add(f"{half}.pos_emb.emb.weight", positions, width)
        tensors.layer(f"{half}.final_norm", own)
        tensors.layer(f"{half}.layers.0.0.norm", width)
        tensors.add(f"{half}.layers.0.0.query_norm.gamma", 8)
        tensors.add(f"{half}.layers.0.0.key_norm.gamma", 8)
        tensors.add(f"{half}.layers.0.0.to_q.weight", width, own)
        tensors.feed_forward(f"{half}.layers.0.1", own)
    tensors.layer(f"{encoder}.layers.0.0.norm_latents", LATENT)
    tensors.add(f"{encoder}.layers.0.0.to_kv.weight", 2 * width, width)
    tensors.add(f"{encoder}.layers.0.0.latent_to_kv.weight", 2 * width, LATENT)
    tensors.layer(f"{encoder}.layers.0.0.to_out.0", LATENT, width)
    tensors.add(f"{decoder}.layers.0.0.to_k.weight", width, width)
    tensors.add(f"{decoder}.layers.0.0.to_v.weight", width, width)
    tensors.layer(f"{decoder}.layers.0.0.to_out", width, width)
    tensors.layer(f"{decoder}.input_proj", width, LATENT)
    (run := root / "saved_latent_models" / "yelp" / "now").mkdir(parents=True)
    torch.save({"step": 0, "model": base.state_dict() | tensors, "scaler": None}, run / "model.pt")
    (run / "args.json").write_text(
        json.dumps({"enc_dec_model": "base", "l2_normalize_latents": True} | arguments)
    )
    return tensors


def cosmos(root, slots=2, places=20):
    bert, tensors, width = tiny.bert(), Tensors(), tiny.WIDTH
    tiny.saved(root / "bert-base-cased", bert.config, tiny.bert_tokenizer())
    tensors.add("encoder.latents", slots, LATENT)
    tensors.add("encoder.latent_norm.gamma", LATENT)
    tensors.add("encoder.output_norm.gamma", LATENT)
    for half, stack, own, other in (
        ("encoder", "latent_layers", LATENT, width),
        ("decoder", "layers", width, LATENT),
    ):
        tensors.add(f"{half}.positional_emb.emb.weight", max(slots, places), width)
        attention = f"{half}.{stack}.0.latent_attn"
        for name, size in {
            "norm_latents": own,
            "norm_embeddings": other,
            "query_norm": 4,
            "key_norm": 4,
        }.items():
            tensors.add(f"{attention}.{name}.gamma", size)
        shapes = {"latents_to_Q": (8, own), "latents_to_KV": (16, own), "embeddings_to_KV": (16, other)}
        for name, shape in (shapes | {"projector_latents": (own, 8)}).items():
            tensors.add(f"{attention}.{name}.weight", *shape)
        tensors.feed_forward(f"{half}.{stack}.0.ffn_latent.ffd", own)
    for name in ("embedding", "lm_head"):
        tensors.add(f"decoder.{name}.weight", bert.config.vocab_size, width)
    for name in ("scale_embedding", "layers.0.attn_scale", "layers.0.ffn_scale"):
        tensors.layer(f"decoder.{name}.scale_mlp", 1, 1)
    tensors.add("decoder.positional_latent.emb.weight", slots, LATENT)
    tensors.feed_forward("decoder.embedding_ffn.ffd", width)
    tensors |= {
        f"encoder.text_encoder.{key}": value
        for key, value in bert.state_dict().items()
        if "pooler" not in key
    }
    saved = {
        half: {key.removeprefix(f"{half}."): value for key, value in tensors.items() if key.startswith(half)}
        for half in ("encoder", "decoder")
    }
    (run := root / "checkpoints" / "autoencoder-run").mkdir(parents=True)
    torch.save(
        saved | {"encodings_mean": torch.randn(width), "encodings_std": torch.rand(width) + 1}, run / "9.pth"
    )
    return tensors


def sonar(root):
    """Returns the encoder and the decoder."""
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *"abcdefghijklmnopqrstuvwxyz.,"]
    vocab = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = tiny.in_pieces(
        "NllbTokenizer",
        models.BPE(vocab, [], unk_token="<unk>"),
        additional_special_tokens=["eng_Latn", "fra_Latn"],
    )
    encoder, decoder = tiny.bart(hf.M2M100Config).get_encoder(), tiny.bart(hf.M2M100Config)
    nn.init.normal_(encoder.layer_norm.weight)  # unlike the encoder inside the decoder's port
    tiny.saved(root / "text_encoder", encoder, tokenizer)
    tiny.saved(root / "text_decoder", decoder, tokenizer)
    return encoder, decoder


CHARACTERS = [*sorted(set(" ".join(WORDS))), "<bos>", "<eos>", "<pad>", "<unk>"]


def moses(folder, bidirectional=False, **config):
    """Returns the layers. The vocabulary's class exists only while it is saved."""
    torch.manual_seed(0)
    size = len(CHARACTERS)
    layers = nn.ModuleDict(
        {
            "x_emb": nn.Embedding(size, size),
            "encoder_rnn": nn.GRU(size, 5, 2, bidirectional=bidirectional),
            "q_mu": nn.Linear(5 + 5 * bidirectional, LATENT),
            "q_logvar": nn.Linear(5 + 5 * bidirectional, LATENT),
            "decoder_rnn": nn.GRU(size + LATENT, WIDTH, 2),
            "decoder_lat": nn.Linear(LATENT, WIDTH),
            "decoder_fc": nn.Linear(WIDTH, size),
        }
    )
    layers["vae"] = nn.ModuleList(layers.values())
    utils = types.ModuleType("moses.utils")
    for name in ("OneHotVocab", "SpecialTokens"):
        setattr(utils, name, type(name, (), {"__module__": "moses.utils"}))
    vocabulary = utils.OneHotVocab()
    vocabulary.c2i, vocabulary.ss = (
        {name: index for index, name in enumerate(CHARACTERS)},
        utils.SpecialTokens,
    )
    config = {"q_cell": "gru", "model_save": "out/vae_model.pt", "vocab_save": "out/vae_vocab.pt"} | config
    with mock.patch.dict(sys.modules, {"moses": types.ModuleType("moses"), "moses.utils": utils}):
        torch.save(vocabulary, folder / config["vocab_save"].removeprefix("out/"))
    torch.save(argparse.Namespace(**config), folder / "vae_config.pt")
    for name in ("vae_model.pt", "vae_model_000.pt"):
        torch.save(layers.state_dict(), folder / name)
    return layers.eval()


BUILDERS = {build.__name__: build for build in (calm, cola, ld4lg, cosmos, sonar, moses)}
