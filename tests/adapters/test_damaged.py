"""Checkpoints whose fields, tensors or sizes do not hold."""

import io
import resource
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch

import vaeprobe
from tests.training.toy import content
from vaeprobe.adapters.loading import size_limits
from vaeprobe.reference_models import bundled_path

GONE = object()
EMBEDDINGS = "encoder.embed.weight"


def changed(folder, preset, **values):
    saved = content(bundled_path(preset))
    saved["config"] = {key: value for key, value in (saved["config"] | values).items() if value is not GONE}
    torch.save(saved, folder / "model.pt")
    return folder / "model.pt"


def with_tensor(trained, folder, key, change):
    path = trained.save(folder)
    weights = torch.load(path)
    torch.save(weights | {key: change(weights[key])}, path)
    return path


@pytest.mark.parametrize(
    ("preset", "field", "value"),
    [
        ("LSTM-max-LSTM", "pooling", GONE),
        ("LSTM-max-LSTM", "pooling", "mean"),
        ("LSTM-max-LSTM", "deterministic", "false"),
        ("LSTM-max-LSTM", "fixed_variance", 0.0),
        ("LSTM-max-LSTM", "latent_size", -1),
        ("LSTM-max-LSTM", "attention", True),
        ("LBOW-TopK", "max_words", float("nan")),
        ("LBOW-TopK", "bag_size", 10**6),
    ],
)
def test_a_native_config_is_never_filled_in_or_coerced(tmp_path, preset, field, value):
    with pytest.raises(vaeprobe.InputError, match=field):
        vaeprobe.load(changed(tmp_path, preset, **{field: value}))


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda tensor: tensor.to("meta"), "no values"),
        (torch.Tensor.to_sparse, "sparse"),
        (lambda tensor: tensor[:, :0], "is empty"),
        (lambda tensor: tensor.double() * 1e200, "infinite"),
    ],
)
def test_a_tensor_without_usable_values_is_named(trained, tmp_path, change, phrase):
    with pytest.raises(vaeprobe.ProbeError, match=f"{EMBEDDINGS} .*{phrase}"):
        vaeprobe.load(with_tensor(trained, tmp_path, EMBEDDINGS, change))


def test_8_bit_floats_are_computed_as_their_values(trained, tmp_path):
    path = with_tensor(trained, tmp_path, EMBEDDINGS, lambda tensor: tensor.to(torch.float8_e4m3fn))
    model = vaeprobe.load(path)
    assert model.network.encoder.embed.weight.equal(torch.load(path)[EMBEDDINGS].float())
    assert "8-bit" in " ".join(model.info.notes)


def test_claimed_sizes_are_refused_under_a_memory_cap(trained, tmp_path):
    folders = [tmp_path / name for name in "abc"]
    for folder in folders:
        folder.mkdir()
    paths = [
        changed(folders[0], "LSTM-max-LSTM", decoder_size=30_000),
        changed(folders[1], "LBOW-TopK", hidden_size=10**6),
        with_tensor(trained, folders[2], EMBEDDINGS, lambda _: torch.zeros(1).expand(10**5, 10**5)),
    ]
    ended = subprocess.run(
        [sys.executable, "-m", "vaeprobe", "doctor", *paths, "--device", "cpu", "--json", "-"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30, 4 * 2**30)),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ended.returncode == 2 and ended.stdout.count("weights or more") == 3, ended.stderr
    assert all(f"{path} has " in ended.stdout for path in paths)


def test_an_archive_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(size_limits, "FREELY_UNPACKED_BYTES", 1000)
    np.savez_compressed(tmp_path / "real.npz", mean=np.random.default_rng(0).normal(size=(1000, 100)))
    assert len(vaeprobe.load(tmp_path / "real.npz").corpus["test"]) == 1000
    np.savez_compressed(tmp_path / "zeros.npz", mean=np.zeros((1000, 100)))
    with zipfile.ZipFile(tmp_path / "zeros.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros/data.pkl", bytes(10**6))
    for name in ("zeros.npz", "zeros.pt"):
        with pytest.raises(vaeprobe.InputError, match="would unpack to"):
            vaeprobe.load(tmp_path / name)


def test_an_array_that_is_only_a_header(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**11)}
    )
    (tmp_path / "rows.npy").write_bytes(header.getvalue())
    with pytest.raises(vaeprobe.InputError, match="do not fit in memory"):
        vaeprobe.load(tmp_path / "rows.npy")


def test_a_transformer_with_a_million_layers_is_not_built(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "t5", "num_layers": 1000000}')
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(vaeprobe.InputError, match="over the limit of 1,000"):
        vaeprobe.load(tmp_path)


def test_samples_that_overflow_never_become_a_score(probe, tmp_path):
    labels, rows = np.arange(200) % 2, tmp_path / "rows.npz"
    mean = labels[:, None] + np.random.default_rng(0).normal(0, 0.01, (200, 3))
    np.savez(rows, mean=mean, logvar=np.full_like(mean, 500), label=labels)
    for command in (["ssl", "--per-class", "5"], ["ssl", "--per-class", "all"], ["export"]):
        probe(*command, rows).refused("cannot run", "samples overflow.", "--use mu")
    assert vaeprobe.ssl(rows, use="mu", per_class="5").flat()["ssl.mu.f1_5"] == 1
    assert "overflow" in vaeprobe.report(rows).runs[0].skipped["ssl"] and not vaeprobe.run_gate(rows)
