import math
from contextlib import nullcontext

import pytest
import torch

from tests.adapters.builders import TEXTS, WORDS, assert_same, he, load
from vaeprobe.utils.errors import InputError

FLOOR = 1 / (2 * math.pi * math.e)


def posterior(folder, **options):
    found = load(folder, options=options).encode(TEXTS)
    return found.mean, found.logvar


def test_bn_vae_normalises_the_mean(tmp_path):
    network, plain = he(tmp_path, batch_norm=True, gamma=0.6, delta=0.15, fb=0)
    mean, logvar = plain(TEXTS)
    assert_same(posterior(tmp_path), [network.encoder.mu_bn(mean), logvar])
    assert load(tmp_path).info.architecture.endswith("BN-VAE")


def test_du_vae_rescales_the_gain_and_floors_the_variance(tmp_path):
    network, plain = he(tmp_path, batch_norm=True, gamma=0.6, delta_rate=2)
    norm = network.encoder.mu_bn
    norm.weight.data *= 0.6 * math.sqrt(3) / norm.weight.data.norm()
    mean, logvar = plain(TEXTS)
    assert_same(posterior(tmp_path), [norm(mean), (logvar.exp() + 2 * FLOOR).log()])


def test_du_vae_with_the_plain_keys_still_floors_the_variance(tmp_path):
    mean, logvar = he(tmp_path, gamma=0.0, delta_rate=1)[1](TEXTS)
    assert_same(posterior(tmp_path), [mean, (logvar.exp() + FLOOR).log()])
    assert load(tmp_path).info.fingerprint != load(tmp_path, options={"delta_rate": "0"}).info.fingerprint


@pytest.mark.parametrize(
    "run",
    [
        {"batch_norm": True, "gamma": 0.0, "delta": 0.15},
        {"batch_norm": "unused"},
        {"fb": 3, "target_kl": 4.0},  # Li's own fb=3
    ],
)
def test_look_alikes_with_the_plain_posterior(tmp_path, run):
    plain = he(tmp_path, **run)[1]
    assert_same(posterior(tmp_path, pooling="last"), plain(TEXTS))


def test_a_batch_norm_without_its_log_asks_for_the_floor(tmp_path):
    network, plain = he(tmp_path, batch_norm=True)
    with pytest.raises(InputError, match="--set delta_rate"):
        load(tmp_path)
    mean, logvar = plain(TEXTS)
    assert_same(posterior(tmp_path, delta_rate="0"), [network.encoder.mu_bn(mean), logvar])


@pytest.mark.parametrize(
    ("logged", "message"),
    [
        ({"fb": 3, "gamma": 0.0, "delta": 0.15}, "is bn-vae's delta-VAE"),
        ({"fb": 3, "gamma": 0.0}, "may be bn-vae's delta-VAE"),
        ({"fb": 4}, "von Mises-Fisher"),
    ],
)
def test_posteriors_that_only_the_log_shows_are_refused(tmp_path, logged, message):
    plain = he(tmp_path, **logged)[1]
    with pytest.raises(InputError, match=message):
        load(tmp_path)
    assert_same(posterior(tmp_path, posterior="gaussian"), plain(TEXTS))


def test_a_folder_named_like_du_vae_is_not_taken_for_plain(tmp_path):
    folder = tmp_path / "yelp_KL0.00_dr1.00_nz32_0_0_1_lr1.0"
    he(folder)
    with pytest.raises(InputError, match="named like a DU-VAE"):
        load(folder, options={"pooling": "last"})


@pytest.mark.parametrize(
    ("logged", "regularised"),
    [
        ({"beta": 0.0, "kl_start": 1.0, "warm_up": 10}, False),  # Li's text_beta.py
        ({"beta": 0.5, "kl_start": 0.0, "warm_up": 0}, True),
        ({"kl_start": 0.0, "warm_up": 0}, False),  # text_anneal_fb.py
        ({"kl_start": 0.0, "warm_up": -1}, False),
        ({"kl_start": 0.0, "warm_up": 10}, True),
        ({"kl_start": 0.0, "warm_up": 0, "delta_rate": 0.0, "gamma": 0.0}, True),  # DU-VAE
    ],
)
def test_each_script_weights_the_kl_in_its_own_way(tmp_path, logged, regularised):
    he(tmp_path, **logged)
    assert load(tmp_path).info.regularised == regularised


@pytest.mark.parametrize("change", [{"beta": 0.5}, {"fix_var": 0.1}, {"cycle": 10}, {"p_drop": 0.5}])
def test_runs_with_another_objective_are_not_seeds_of_one_model(tmp_path, change):
    off = {"fix_var": -1, "cycle": 0, "p_drop": 0}
    he(tmp_path, **off)
    plain = load(tmp_path).info.hyperparameters
    he(tmp_path, **off | change)
    assert plain == {"d": 3, "hidden": 8} and load(tmp_path).info.hyperparameters == plain | change


@pytest.mark.parametrize(
    ("logged", "labels_are_words"),
    [({"label": True}, False), ({"label": False}, True), ({"label": True, "decay_epoch": 2}, True)],
)
def test_the_log_says_whether_labels_were_read_as_words(tmp_path, logged, labels_are_words):
    he(tmp_path, **logged)
    (tmp_path / "train.txt").write_text(f"{WORDS[1]}\t{' '.join(WORDS)}\n")  # one size either way
    model = load(tmp_path, vocab=tmp_path / "train.txt", options={"label_in_text": "true"})
    assert model.tokenize(" ".join(WORDS[:2])).ids == ([5, 4, 2] if labels_are_words else [4, 5, 2])
    with pytest.raises(InputError, match="first word") if labels_are_words else nullcontext():
        load(tmp_path, vocab=tmp_path / "train.txt")


def test_a_flow_is_refused_by_name(tmp_path):
    network, _ = he(tmp_path)
    torch.save(network.state_dict() | {"encoder.q_z_flow.0.bias": torch.ones(3)}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="flow posterior"):
        load(tmp_path)
