"""The containers and wrappers around a state dict."""

import argparse
import gzip
import zipfile
from collections import UserDict
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tests.adapters.builders import TEXTS, assert_same, he, load, outputs, shen
from vaeprobe.adapters import checkpoints_in
from vaeprobe.utils.errors import CheckFailedError, InputError


def prefixed(state, prefix):
    return {prefix + key: tensor for key, tensor in state.items()}


WRAPPERS = {
    "data parallel": lambda state: prefixed(state, "module."),
    "compiled and parallel": lambda state: prefixed(state, "_orig_mod.module."),
    "one half compiled": lambda state: {key.replace("G.", "G._orig_mod."): t for key, t in state.items()},
    "state_dict": lambda state: {"state_dict": state, "epoch": 3, "optimizer": {"state": {}, "lr": 0.1}},
    "lightning": lambda state: {"state_dict": prefixed(state, "model."), "hyper_parameters": {"lr": 0.1}},
    "any one entry": lambda state: {"vae": state, "step": 1},
    "beside an equal copy": lambda state: {"model": state, "best": {key: t + 0 for key, t in state.items()}},
    "averaged": lambda state: {"n_averaged": torch.tensor(3), **prefixed(state, "module.")},
    "namespace and numpy": lambda state: {
        "model": state,
        "args": argparse.Namespace(beta=np.float64(1), n=np.int64(2), device=torch.device("cpu")),
        "loss": np.float32(2),
    },
    "double precision": lambda state: {key: tensor.double() for key, tensor in state.items()},
}


@pytest.fixture
def run(tmp_path):
    expected = shen(tmp_path)
    return tmp_path / "model.pt", expected.network.state_dict(), expected


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers_change_no_number(run, wrapper, zipped):
    path, state, expected = run
    torch.save(WRAPPERS[wrapper](state), path, _use_new_zipfile_serialization=zipped)
    assert_same(outputs(load(path)), map(expected, TEXTS))


def test_a_removed_prefix_is_reported_and_loading_stays_strict(run):
    path, state, _ = run
    torch.save(prefixed(state, "module."), path)
    assert any("Removed from the keys: module." in note for note in load(path).info.notes)
    torch.save(prefixed(state | {"extra.weight": torch.ones(1)}, "module."), path)
    with pytest.raises(InputError, match=r"does not have: extra\.weight"):
        load(path)


def test_halves_and_arguments_saved_beside_each_other(tmp_path):
    network, plain = he(tmp_path)
    halves = {name: half.state_dict() for name, half in network.items()}
    torch.save(
        halves | {"args": argparse.Namespace(nz=3, enc_type="lstm", fix_var=1.0)}, tmp_path / "model.pt"
    )
    found = load(tmp_path).encode(TEXTS)
    assert_same([found.mean, found.logvar], [plain(TEXTS)[0], torch.zeros(5, 3)])


@pytest.mark.parametrize("name", ["weights.safetensors", "weights.bin"])
def test_safetensors_whatever_the_name(run, name):
    path, state, expected = run
    save_file(dict(state), path.with_name(name))
    assert_same(outputs(load(path.with_name(name))), map(expected, TEXTS))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(run, dtype):
    path, _, expected = run
    torch.save(expected.network.to(dtype).state_dict(), path)
    expected.network.float()
    assert_same(outputs(load(path)), map(expected, TEXTS))


def test_tensors_saved_on_a_gpu(run, monkeypatch):
    path, state, expected = run
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
    torch.save(state, path)
    assert b"cuda:7" in path.read_bytes()
    assert_same(outputs(load(path)), map(expected, TEXTS))


def test_a_scalar_saved_by_numpy_1(run):
    path, state, expected = run
    torch.save({"model": state, "beta": np.float64(1)}, path, _use_new_zipfile_serialization=False)
    assert b"numpy._core.multiarray" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"numpy._core.multiarray", b"numpy.core.multiarray"))
    assert_same(outputs(load(path)), map(expected, TEXTS))


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.mkdir, (self.path,)


@pytest.mark.parametrize("zipped", [True, False])
def test_code_in_a_file_runs_only_when_asked(run, zipped):
    path, state, expected = run
    mark = path.with_name("ran")
    torch.save({"model": state, "hook": MakesAFolder(mark)}, path, _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match="--allow-pickle"):
        load(path)
    assert not mark.exists()
    assert_same(outputs(load(path, allow_pickle=True)), map(expected, TEXTS))
    assert mark.exists()


def test_a_refused_type_is_named(run):
    path, state, expected = run
    torch.save({"model": state, "config": UserDict()}, path)
    with pytest.raises(InputError, match=r"collections\.UserDict"):
        load(path)
    for content, protocol, need in [(expected.network, 2, "ModuleDict"), (state, 4, "protocol 4")]:
        torch.save(content, path, pickle_protocol=protocol)
        with pytest.raises(InputError, match=need):
            load(path)
        assert_same(outputs(load(path, allow_pickle=True)), map(expected, TEXTS))


def test_the_callers_allow_list_is_left_as_it_was(run):
    with torch.serialization.safe_globals([argparse.Namespace]):
        before = set(torch.serialization.get_safe_globals())
        load(run[0])
        assert set(torch.serialization.get_safe_globals()) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "truncated"),
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: b"some words of text\n", "not a PyTorch file"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda content: b"<!DOCTYPE html><html></html>", "web page"),
        (gzip.compress, "archive"),
    ],
)
def test_files_that_are_not_weights(run, damage, message):
    path = run[0]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load(path)


def test_a_zipped_run_is_not_taken_for_weights(run):
    with zipfile.ZipFile(run[0].with_name("run.zip"), "w") as archive:
        archive.write(run[0], "model.pt")
    with pytest.raises(InputError, match="Unpack it"):
        load(run[0].with_name("run.zip"))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_the_first_non_finite_tensor_is_named(run, value):
    path, state, _ = run
    state["z2emb.bias"][1] = value
    torch.save(state, path)
    with pytest.raises(CheckFailedError, match=r"z2emb\.bias holds NaN"):
        load(path)


@pytest.mark.parametrize("content", [{"head.weight": torch.ones(1)}, {"epoch": 1}, [1], torch.ones(2), {}])
def test_an_unknown_family_points_to_adapters(tmp_path, content):
    torch.save(content, tmp_path / "model.pt")
    with pytest.raises(InputError, match=r"no known family.*--model FILE.py:CLASS"):
        load(tmp_path)


def test_a_mistyped_path_is_not_looked_up_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for name in ("runs/best", "best", "gone/model.pt", "a/b/c"):
        with pytest.raises(InputError, match="does not exist"):
            load(name)
    assert checkpoints_in(tmp_path) == []
