import argparse
import json
import shutil

import numpy as np
import pytest
import torch

from tests.adapters import tiny_transformers as tiny
from tests.adapters.builders import TEXTS, assert_same, load, nll, outputs
from vaeprobe import check_adapter
from vaeprobe.utils.errors import InputError

WIDTH = tiny.WIDTH


class Run:
    """One saved step, and Optimus's maths with the attention written out."""

    def __init__(self, root, **arguments):
        self.bert, self.gpt2 = tiny.bert(), tiny.gpt2(extra_tokens=3)
        self.head, self.added, self.memory = (
            torch.randn(*s) for s in [(6, WIDTH), (WIDTH, 3), (2 * WIDTH, 3)]
        )
        self.arguments = argparse.Namespace(
            encoder_tokenizer_name=str(tiny.saved(root / "bert", tiny.bert_tokenizer())),
            decoder_model_name_or_path=str(tiny.saved(root / "gpt2", tiny.gpt2_tokenizer())),
            **{"beta": np.float64(1), "do_lower_case": False} | arguments,
        )
        masks = {f"transformer.h.{layer}.attn.bias": torch.ones(1, 1, 4, 4) for layer in range(2)}
        own = {"transformer.linear.weight": self.memory, "transformer.linear_emb.weight": self.added}
        halves = {
            "encoder": (self.bert.state_dict() | {"linear.weight": self.head}, {"num_attention_heads": 2}),
            "decoder": (self.gpt2.state_dict() | masks | own, {"n_head": 2}),
        }
        for name, (state, config) in halves.items():
            folder = root / f"checkpoint-{name}-7"
            folder.mkdir()
            torch.save(state, folder / "pytorch_model.bin")
            torch.save(self.arguments, folder / "training_encoder_args.bin")
            (folder / "config.json").write_text(json.dumps(config))
        state = {f"{name}.{key}": t for name, (half, _) in halves.items() for key, t in half.items()}
        (root / "checkpoint-full-7").mkdir()
        torch.save(
            {"model_state_dict": state, "args": self.arguments}, root / "checkpoint-full-7" / "training.bin"
        )

    def expected(self, text, embedding=1, memory=1):
        pooled = self.bert(**tiny.bert_tokenizer()(text, return_tensors="pt")).pooler_output[0]
        z, logvar = (self.head @ pooled).chunk(2)
        size, stack = self.gpt2.config.vocab_size, self.gpt2.transformer
        ids = [size - 2, *tiny.gpt2_tokenizer()(f" {text}").input_ids, size - 1]
        steps = len(ids) - 1
        x = (
            stack.wte(torch.tensor(ids[:-1]))
            + stack.wpe(torch.arange(steps) + memory)
            + embedding * self.added @ z
        )
        for block, slot in zip(stack.h, (self.memory @ z).view(2, 2, 1, -1), strict=True):
            q, k, v = block.attn.c_attn(block.ln_1(x)).view(steps, 3, 2, -1).permute(1, 2, 0, 3)
            if memory:
                k, v = torch.cat([slot, k], 1), torch.cat([slot, v], 1)
            seen = torch.ones(steps, steps + memory).tril(memory).bool()
            mixed = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(~seen, -torch.inf).softmax(-1) @ v
            x = x + block.attn.c_proj(mixed.transpose(0, 1).flatten(1))
            x = x + block.mlp(block.ln_2(x))
        return z, logvar, nll(self.gpt2.lm_head(stack.ln_f(x)), ids[1:])


@pytest.mark.parametrize(("embedding", "memory"), [(1, 1), (1, 0), (0, 1)])
def test_only_the_trained_latent_paths_are_used(tmp_path, embedding, memory):
    run = Run(tmp_path, latent_as_gpt_emb=embedding, latent_as_gpt_memory=memory)
    model = load(tmp_path)
    assert_same(outputs(model), (run.expected(text, embedding, memory) for text in TEXTS))
    assert check_adapter(model, TEXTS)["stepwise"].status == "passed"


@pytest.mark.parametrize(
    "part",
    ["checkpoint-encoder-7", "checkpoint-decoder-7/pytorch_model.bin", "checkpoint-full-7/training.bin"],
)
def test_any_part_names_the_step(tmp_path, part):
    run = Run(tmp_path)
    assert_same(outputs(load(tmp_path / part)), map(run.expected, TEXTS))


def test_the_full_file_alone_asks_for_the_heads(tmp_path):
    run = Run(tmp_path)
    path = shutil.move(tmp_path / "checkpoint-full-7" / "training.bin", tmp_path / "bert" / "optimus.pt")
    with pytest.raises(InputError, match="--set encoder_heads"):
        load(path)
    model = load(path, options={"encoder_heads": "2", "decoder_heads": "2"})
    assert_same(outputs(model), map(run.expected, TEXTS))


def test_saved_settings_shape_the_posterior(tmp_path):
    for name, lowers in [("cased", False), ("lower", True)]:
        Run(tmp_path / name, do_lower_case=lowers, use_deterministic_connect=lowers)
        posterior = load(tmp_path / name).encode(["The cat", "the cat"])
        assert torch.allclose(*posterior.mean) == lowers
        assert (posterior.logvar == 0).all() == lowers


@pytest.mark.parametrize(
    ("arguments", "embedding"),
    [
        ({"use_pretrained_model": True, "latent_as_gpt_emb": 0}, 1),
        ({"use_deterministic_connect": True, "fb_mode": 1}, 1),
        ({"num_s2s_bert_layer": 1, "fb_mode": 2}, 0),
        ({"num_s2s_bert_layer": 1, "use_pretrained_model": True}, 1),
    ],
)
def test_switches_that_the_training_script_ignored(tmp_path, arguments, embedding):
    run = Run(tmp_path, **arguments)
    tiny.amend(tmp_path / "checkpoint-decoder-7" / "config.json", activation_function="relu")
    assert_same(outputs(load(tmp_path)), (run.expected(text, embedding) for text in TEXTS))


def test_a_label_conditional_run_is_refused(tmp_path):
    Run(tmp_path, beta_cls=1.0)
    with pytest.raises(InputError, match="label-conditional"):
        load(tmp_path)


def test_what_is_missing_is_named(tmp_path):
    Run(tmp_path)
    with pytest.raises(InputError, match="entries, the weights"):
        load(
            tmp_path,
            options={"decoder_tokenizer": str(tiny.saved(tmp_path / "other", tiny.bart_tokenizer()))},
        )
    shutil.rmtree(tmp_path / "bert")
    with pytest.raises(InputError, match="--set encoder_tokenizer"):
        load(tmp_path)
    for path in tmp_path.glob("*/training_encoder_args.bin"):
        path.unlink()
    with pytest.raises(InputError, match="--set latent="):
        load(tmp_path)
    shutil.rmtree(tmp_path / "checkpoint-full-7")
    (tmp_path / "checkpoint-decoder-7").rename(tmp_path / "checkpoint-decoder-8")
    with pytest.raises(InputError, match="found: 7, 8"):
        load(tmp_path)
    with pytest.raises(InputError, match=r"checkpoint-decoder-7.pytorch_model\.bin is missing"):
        load(tmp_path / "checkpoint-encoder-7")
