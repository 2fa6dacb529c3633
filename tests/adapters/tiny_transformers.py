"""Tiny random `transformers` models, with tokenizers trained on a few sentences."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer, Tokenizer, decoders, models, pre_tokenizers, processors

from tests.adapters.builders import TEXTS, WORDS

WIDTH = 16


@cache
def _merges():
    trainer = ByteLevelBPETokenizer(add_prefix_space=True)
    trainer.train_from_iterator(TEXTS, 280, 1, show_progress=False, special_tokens=["<|endoftext|>"])
    model = json.loads(trainer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def tokenizer_from(kind, files, **settings):
    """Through files, since the constructors of transformers 4 and 5 differ."""
    with TemporaryDirectory() as folder:
        config = json.dumps({"tokenizer_class": kind, **settings})
        for name, content in {**files, "tokenizer_config.json": config}.items():
            (Path(folder) / name).write_text(content, encoding="utf-8")
        tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    tokenizer.vocab_file = None  # it is gone, so saving must not copy it
    return tokenizer


def in_pieces(kind, model, scheme="always", template=None, **settings):
    """A tokenizer in SentencePiece's manner."""
    backend = Tokenizer(model)
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    backend.decoder = decoders.Metaspace(prepend_scheme=scheme)
    if template:
        backend.post_processor = processors.TemplateProcessing(template, special_tokens=[("</s>", 1)])
    return tokenizer_from(kind, {"tokenizer.json": backend.to_str()}, **settings)


def _byte_level(kind, vocab, **settings):
    merges = "".join(f"{' '.join(pair)}\n" for pair in _merges()[1])
    files = {"vocab.json": json.dumps(vocab), "merges.txt": f"#version: 0.2\n{merges}"}
    return tokenizer_from(kind, files, **settings)


def gpt2_tokenizer(adds_bos=False):
    tokenizer = _byte_level("GPT2Tokenizer", _merges()[0], add_bos_token=adds_bos)
    if adds_bos:
        tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
            single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)]
        )
    return tokenizer


def qwen_tokenizer():
    return _byte_level("Qwen2Tokenizer", _merges()[0])


def bart_tokenizer():
    vocab = _merges()[0]
    names = ["<s>", "<pad>", "</s>", "<unk>", *sorted(vocab, key=vocab.get), "<mask>"]
    return _byte_level("RobertaTokenizer", {name: i for i, name in enumerate(names)})


def t5_tokenizer():
    pieces = [
        "<pad>",
        "</s>",
        "<unk>",
        "▁",
        *(f"▁{word}" for word in WORDS[:12]),
        *"abcdefghijklmnopqrstuvwxyz.,",
    ]
    model = models.Unigram([(piece, -1.0) for piece in pieces], unk_id=2)
    return in_pieces("T5Tokenizer", model, template="$A </s>", extra_ids=0)


def bert_tokenizer():
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "##s", "The"]
    return tokenizer_from("BertTokenizer", {"vocab.txt": "\n".join(names) + "\n"})


def _randomised(model):
    """Default weights are so small that a wiring fault would hide inside the tolerance."""
    torch.manual_seed(0)
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.normal_(weight, std=0.3)
    return model.eval()


def bert():
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    config = hf.BertConfig(vocab_size=len(bert_tokenizer()), max_position_embeddings=64, **sizes)
    return _randomised(hf.BertModel(config))


def gpt2(extra_tokens=0, **settings):
    sizes = {
        "n_embd": WIDTH,
        "n_layer": 2,
        "n_head": 2,
        "n_positions": 64,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    config = hf.GPT2Config(vocab_size=len(gpt2_tokenizer()) + extra_tokens, **sizes, **settings)
    return _randomised(hf.GPT2LMHeadModel(config))


def llama(config_type=hf.LlamaConfig):
    sizes = {"hidden_size": WIDTH, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = config_type(vocab_size=len(gpt2_tokenizer()), num_key_value_heads=2, **sizes)
    return _randomised(hf.AutoModelForCausalLM.from_config(config))


def qwen():
    return llama(hf.Qwen2Config)


def t5(config_type=hf.T5Config):
    sizes = {"d_model": WIDTH, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2}
    config = config_type(vocab_size=len(t5_tokenizer()) + 3, decoder_start_token_id=0, **sizes)
    return _randomised(hf.AutoModelForSeq2SeqLM.from_config(config))


def bart(config_type=hf.BartConfig, **settings):
    halves = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    sizes = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in halves.items()}
    config = config_type(
        vocab_size=len(bart_tokenizer()), d_model=WIDTH, max_position_embeddings=64, **sizes, **settings
    )
    return _randomised(hf.AutoModelForSeq2SeqLM.from_config(config))


def amend(path, **fields):
    """Change a JSON file's fields; None removes one."""
    content = json.loads(path.read_text()) | fields
    path.write_text(json.dumps({k: v for k, v in content.items() if k not in fields or v is not None}))


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder
