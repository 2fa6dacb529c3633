"""Checkpoints as trainers leave them. What would change a number is used, or named in an error."""

import json
import sys
from collections import defaultdict
from types import ModuleType
from typing import Any

import numpy as np
import pytest
import torch
from safetensors.torch import save_model

import vaeprobe
from tests.adapters.builders import TEXTS, assert_same, load, outputs, sentence_vae, shen
from vaeprobe.adapters.loading.hub import Pretrained
from vaeprobe.adapters.loading.weights import read_weights
from vaeprobe.utils.errors import InputError


@pytest.fixture
def run(tmp_path):
    expected = shen(tmp_path)
    return tmp_path / "model.pt", expected.network.state_dict(), expected


def halved(state):
    return {key: tensor / 2 for key, tensor in state.items()}


def under(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


LAYOUTS = {
    "ema": lambda raw, mean: {"model": raw, "ema": mean},
    "smooth": lambda raw, mean: {"plain": raw, "smooth": mean},
    "swa": lambda raw, mean: {"model": raw, "swa": {"n_averaged": torch.tensor(2), **under("module.", mean)}},
    "hooks.0.shadow": lambda raw, mean: {"state_dict": raw, "hooks": {0: {"shadow": mean, "decay": 0.9}}},
    "ema.shadow_params": lambda raw, mean: {"model": raw, "ema": {"shadow_params": [*mean.values()]}},
    "slow": lambda raw, mean: {"state_dict": under("fast.", raw) | under("slow.", mean)},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_averaged_weights_beside_the_raw_ones_are_asked_about_and_picked(run, name):
    path, state, expected = run
    torch.save(LAYOUTS[name](halved(state), state), path)
    with pytest.raises(InputError, match=rf"{name}.*--set weight_set=NAME"):
        load(path)
    assert_same(outputs(load(path, options={"weight_set": name})), map(expected, TEXTS))


def test_two_sets_of_one_file_share_no_cached_result(run):
    path, state, _ = run
    torch.save({"model": state, "ema": halved(state)}, path)
    assert len({load(path, options={"weight_set": name}).info.fingerprint for name in ("model", "ema")}) == 2
    with pytest.raises(InputError, match="no set of weights named 'emma'"):
        load(path, options={"weight_set": "emma"})


def test_an_optimiser_is_no_second_set(run):
    path, state, expected = run
    optimiser = torch.optim.Adam(expected.network.parameters(), lr=0, amsgrad=True)
    sum(weight.sum() for weight in expected.network.parameters()).backward()
    optimiser.step()
    torch.save({"model": state, "optimizer": optimiser.state_dict()}, path)
    assert_same(outputs(load(path)), map(expected, TEXTS))


def test_a_set_cannot_be_picked_where_there_are_no_weights(tmp_path):
    np.savez(tmp_path / "rows.npz", mean=np.eye(2))
    with pytest.raises(InputError, match="no sets of weights"):
        load(tmp_path / "rows.npz", options={"weight_set": "ema"})


def test_tied_weights_in_safetensors(tmp_path):
    network = torch.nn.ModuleDict({"first": torch.nn.Linear(2, 2), "second": torch.nn.Linear(2, 2)})
    network.second.weight = network.first.weight
    save_model(network, tmp_path / "model.safetensors")
    torch.testing.assert_close(read_weights(tmp_path / "model.safetensors").tensors, network.state_dict())


def test_hydra_settings_are_read_without_omegaconf(run, monkeypatch):
    path, state, expected = run

    def node(module, name, **fields):
        owner = sys.modules.get(f"omegaconf.{module}") or ModuleType(f"omegaconf.{module}")
        patch.setitem(sys.modules, owner.__name__, owner)
        kind = vars(owner).setdefault(name, type(name, (), {"__module__": owner.__name__}))
        vars(made := kind()).update(fields)
        return made

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "omegaconf", ModuleType("omegaconf"))
        kinds = node("base", "ContainerMetadata", ref_type=Any, object_type=dict, cache=defaultdict(dict))
        sizes = node("listconfig", "ListConfig", _content=[node("nodes", "AnyNode", _val=4)])
        settings = node("dictconfig", "DictConfig", _metadata=kinds, _content={"sizes": sizes})
        sizes._parent = settings
        torch.save({"state_dict": state, "hyper_parameters": settings}, path)
    assert read_weights(path).arguments == {"sizes": [4]}
    assert_same(outputs(load(path)), map(expected, TEXTS))


@pytest.mark.parametrize("named", ["", "model.pt", "adapter_model.safetensors"])
def test_a_lora_is_never_passed_over(run, named):
    folder = run[0].parent
    (folder / "adapter_model.safetensors").touch()
    with pytest.raises(InputError, match=r"LoRA.*merge_and_unload"):
        load(folder / named)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("__0_0.distcp", "FSDP.*dcp_to_torch"),
        ("bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt", "DeepSpeed.*zero_to_fp32"),
        ("vae.h5", "Keras"),
        ("model.ckpt.data-00000-of-00001", "TensorFlow"),
        ("flax_model.msgpack", "Flax"),
    ],
)
def test_other_formats_are_named_with_the_next_step(tmp_path, file, message):
    (tmp_path / "step").mkdir()
    (tmp_path / "step" / file).write_bytes(b"\0" * 20)
    for path in (tmp_path / "step", tmp_path / "step" / file):
        with pytest.raises(InputError, match=message):
            load(path)


@pytest.mark.parametrize(
    ("word", "text", "words"),
    [("N", "at N, cat", ["at", "N", ",", "cat"]), ("u.s.", "the u.s.", ["the", "u.s."])],
)
def test_text_is_split_so_that_the_vocabulary_can_be_reached(tmp_path, word, text, words):
    sentence_vae(tmp_path)
    path = tmp_path / "data" / "ptb.vocab.json"
    path.write_text(path.read_text().replace('"dog"', json.dumps(word)))
    model = load(tmp_path)
    assert model.tokenize(text).words == words and word in model.detokenize(model.tokenize(text).ids).split()
    assert any(word in warning for warning in load(tmp_path, options={"tokenization": "tweet"}).info.warnings)


@pytest.mark.parametrize(("name", "shape"), [("z_log_std", (3, 2)), ("width", (3, 2)), ("post_sigma", (3,))])
def test_a_spread_under_any_name_is_not_passed_over(tmp_path, name, shape):
    np.savez(tmp_path / "rows.npz", z_mean=np.ones((3, 2)), **{name: np.ones(shape)})
    with pytest.raises(InputError, match=f"'{name}' but no `logvar`"):
        load(tmp_path / "rows.npz")


def test_a_dump_of_latents_in_json(tmp_path):
    dump = {"target_sents": ["a cat <eos>", "a dog <eos>"], "z": [[1, 2], [3, 4]], "id": [7, 8]}
    (tmp_path / "valid_E9.json").write_text(json.dumps(dump))
    assert load(tmp_path / "valid_E9.json").encode(["a dog"]).mean.tolist() == [[3, 4]]


def test_a_lora_in_a_hub_repository_is_named(tmp_path, monkeypatch):
    def download(repository, name, revision=None):
        return tmp_path / name if name == "adapter_config.json" else None

    for module in ("hub", "locating"):
        monkeypatch.setattr(f"vaeprobe.adapters.loading.{module}.download", download)
    with pytest.raises(InputError, match="owner/tuned is a LoRA"):
        vaeprobe.load("hf:owner/tuned")
    with pytest.raises(InputError, match="owner/tuned is a LoRA"):
        Pretrained("owner/tuned", tmp_path, "0" * 40).model("AutoModel")
