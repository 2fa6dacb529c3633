"""Tiny random `transformers` models, with tokenizers trained on a few sentences."""

import json
from functools import cache

import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer, processors

from tests.adapters.builders import TEXTS, WORDS

WIDTH = 16


@cache
def _merges():
    trainer = ByteLevelBPETokenizer(add_prefix_space=True)
    trainer.train_from_iterator(TEXTS, 280, 1, show_progress=False, special_tokens=["<|endoftext|>"])
    model = json.loads(trainer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def gpt2_tokenizer(adds_bos=False):
    vocab, merges = _merges()
    tokenizer = hf.GPT2Tokenizer(vocab=dict(vocab), merges=list(merges), add_bos_token=adds_bos)
    if adds_bos:
        tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
            single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)]
        )
    return tokenizer


def qwen_tokenizer():
    vocab, merges = _merges()
    return hf.Qwen2Tokenizer(vocab=dict(vocab), merges=list(merges))


def bart_tokenizer():
    vocab, merges = _merges()
    names = ["<s>", "<pad>", "</s>", "<unk>", *sorted(vocab, key=vocab.get), "<mask>"]
    return hf.RobertaTokenizer(vocab={name: i for i, name in enumerate(names)}, merges=list(merges))


def t5_tokenizer():
    pieces = [
        "<pad>",
        "</s>",
        "<unk>",
        "▁",
        *(f"▁{word}" for word in WORDS[:12]),
        *"abcdefghijklmnopqrstuvwxyz.,",
    ]
    return hf.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)


def bert_tokenizer():
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "##s", "The"]
    return hf.BertTokenizer(vocab={name: i for i, name in enumerate(names)})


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
