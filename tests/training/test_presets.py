import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

import vaeprobe
from tests.training.toy import CORPUS, content, load, options, same_weights, trained
from vaeprobe.engine.scoring import score
from vaeprobe.reference_models.presets import PRESETS
from vaeprobe.reference_models.products import has_fast_bf16
from vaeprobe.training.objective import Objective, kl_to_prior
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.run import train
from vaeprobe.training.vae import plan
from vaeprobe.utils.errors import InputError

ROWS = CORPUS["train"].rows
PAPER_NAMES = """LSTM-LM AE LSTM-last-LSTM LSTM-max-LSTM LSTM-last-LSTM-PreAE LSTM-max-LSTM-PreAE BoW-max-LSTM
LSTM-last-Uni LSTM-max-Uni BoW-max-Uni LSTM-avg-LSTM-PreLM LSTM-max-LSTM-PreUni BoW-max-LSTM-PreUni"""


def first_phase(folder):
    (path,) = (folder / "pretraining").glob("*.pt")
    return content(path)


def test_the_presets_are_the_papers_in_any_case():
    assert set(PRESETS) == set(PAPER_NAMES.split())
    assert options("bow-MAX-lstm-preuni").preset == "BoW-max-LSTM-PreUni"
    with pytest.raises(InputError, match="Did you mean 'LSTM-LM'"):
        options("LSTM-LN")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_trains_reloads_and_is_probed(preset, tmp_path):
    history = trained(tmp_path / "m.pt", preset)["history"]
    assert [entry["phase"] == preset for entry in history] == [False] * ("Pre" in preset) + [True, True]
    assert history[-1]["train"]["loss"] < history[-2]["train"]["loss"]

    (run,) = vaeprobe.likelihood(tmp_path / "m.pt", data=CORPUS, split="valid", samples=8).runs
    valid = history[-1]["valid"]
    if PRESETS[preset].variational:
        assert run.metrics["likelihood.rate"].value == pytest.approx(valid["rate"], rel=1e-3, abs=1e-5)
    measured = run.metrics["likelihood.reconstruction"].value
    assert measured == pytest.approx(valid.get("reconstruction", valid["loss"]), rel=0.02)


@pytest.mark.parametrize("preset", ["LSTM-LM", "LSTM-max-LSTM", "BoW-max-Uni", "LSTM-avg-LSTM-PreLM"])
def test_the_loss_of_a_padded_batch_is_that_of_each_text_alone(preset, tmp_path, monkeypatch):
    saved = trained(tmp_path / "m.pt", preset)
    tasks = plan(options(preset), CORPUS["train"].shuffled)
    network = tasks[-1].build(first_phase(tmp_path)["weights"] if len(tasks) > 1 else None).eval()
    network.load_state_dict(saved["weights"])
    examples = tasks[-1].examples(ROWS[:12], network, "cpu")
    ((batch, _),) = examples.batches(examples.groups(12, seed=1))
    assert batch["ids_lengths"].unique().numel() > 3
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    losses = tasks[-1].losses(network, batch, 0)

    model = load(tmp_path / "m.pt")
    alone = [
        score(model, [model.tokenize(text)], [text], model.encode([text]).mean[:, None]).sum().item()
        for text in (row.text for row in ROWS[:12])
    ]
    assert losses.get("reconstruction", losses["loss"]).item() == pytest.approx(sum(alone) / 12, rel=1e-5)


@pytest.mark.parametrize("preset", ["LSTM-max-LSTM-PreUni", "BoW-max-LSTM-PreUni"])
def test_preuni_freezes_the_whole_encoder(preset, tmp_path):
    weights = trained(tmp_path / "m.pt", preset)["weights"]
    before = first_phase(tmp_path)
    assert before["preset"] == preset.replace("LSTM-PreUni", "Uni")
    names = [name for name in weights if name.startswith("encoder.")]
    assert "encoder.posterior.weight" in names
    assert all(torch.equal(weights[name], before["weights"][name]) for name in names)


def test_prelm_trains_only_the_posterior_of_the_encoder(tmp_path):
    weights = trained(tmp_path / "m.pt", "LSTM-avg-LSTM-PreLM")["weights"]
    before = first_phase(tmp_path)["weights"]
    names = [name for name in weights if name.startswith(("encoder.embed", "encoder.lstm"))]
    assert len(names) == 5
    assert all(torch.equal(weights[name], before[name.replace("encoder", "decoder")]) for name in names)
    longer = trained(tmp_path / "longer.pt", "LSTM-avg-LSTM-PreLM", epochs=3)["weights"]
    assert not torch.equal(weights["encoder.posterior.weight"], longer["encoder.posterior.weight"])


@pytest.mark.parametrize("reset", [True, False])
def test_preae_keeps_the_encoder_and_resets_the_decoder_unless_told_not_to(reset):
    first, second = plan(options("LSTM-max-LSTM-PreAE", reset_decoder=reset), ROWS)
    assert first.config.deterministic and first.config.pooling == "max"
    before = first.build(None).state_dict()
    network = second.build(before)
    for name, weight in network.named_parameters():
        assert torch.equal(weight, before[name]) == (name.startswith("encoder.") or not reset)
        assert weight.requires_grad


def test_the_first_phase_of_preae_narrows_the_posterior_and_pays_no_kl(tmp_path):
    trained(tmp_path / "m.pt", "LSTM-max-LSTM-PreAE", hidden_size=24, pretrain_epochs=40, learning_rate=0.02)
    first, second = plan(options("LSTM-max-LSTM-PreAE", hidden_size=24), CORPUS["train"].shuffled)
    network = second.build(first_phase(tmp_path)["weights"]).eval()
    examples = second.examples(ROWS, network, "cpu")
    ((batch, _),) = examples.batches(examples.groups(len(ROWS)))
    assert (network.encoder(batch["ids"], batch["ids_lengths"])[1] / 2).exp().mean() < 0.1
    losses = [torch.manual_seed(0) and task.losses(network, batch, 0) for task in (first, second)]
    assert losses[0]["loss"] == losses[1]["reconstruction"] < losses[1]["loss"]


@pytest.mark.parametrize(
    ("size", "chosen", "biases"),
    [("small", None, [True, False]), ("paper", None, [True, True]), ("paper", False, [False, False])],
)
def test_which_decoders_have_an_output_bias(size, chosen, biases):
    tasks = plan(options("BoW-max-LSTM-PreUni", size=size, output_bias=chosen), ROWS)
    assert [task.build(None).decoder.output.bias is not None for task in tasks] == biases


def test_the_paper_size_is_appendix_c():
    (task,) = plan(TrainOptions(preset="LSTM-last-LSTM", size="paper"), ROWS)
    config, recipe = task.config, task.recipe
    assert (config.embedding_size, config.encoder_size, config.decoder_size) == (200, 512, 512)
    assert (config.dropout, config.latent_size, task.objective.rate) == (0.5, 16, 8)
    assert (recipe.optimizer, recipe.learning_rate, recipe.clip_norm, recipe.batch_size) == (
        "sgd",
        0.5,
        5,
        64,
    )
    for name, weight in task.build(None).named_parameters():
        assert weight.abs().max().item() == pytest.approx(0.1 if "embed" in name else 0.01, rel=0.02)


def test_the_kl_is_that_of_torch_distributions():
    mean, logvar = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0))
    expected = kl_divergence(Normal(mean, (logvar / 2).exp()), Normal(0, 1))
    torch.testing.assert_close(kl_to_prior(mean, logvar), expected)


@pytest.mark.parametrize(
    ("settings", "epoch", "penalty", "gradient"),
    [
        ({}, 0, [3.5, 6], [[1, 1], [1, 1]]),
        ({"rate": 4, "free_bits": "delta"}, 0, [4, 6], [[0, 0], [1, 1]]),
        ({"rate": 4, "free_bits": "component"}, 0, [5, 7], [[1, 0], [1, 0]]),
        ({"anneal_epochs": 10}, 2.5, [0.875, 1.5], [[0.25, 0.25], [0.25, 0.25]]),
        ({"anneal_epochs": 10}, math.inf, [3.5, 6], [[1, 1], [1, 1]]),
    ],
)
def test_free_bits_and_annealing(settings, epoch, penalty, gradient):
    kl = torch.tensor([[3, 0.5], [5, 1]], requires_grad=True)
    found = Objective(weight_range=0, embedding_range=0, max_words=1, **settings).penalty(kl, epoch)
    found.sum().backward()
    assert (found.tolist(), kl.grad.tolist()) == (penalty, gradient)


def test_a_seed_reproduces_whatever_the_order_of_rows_and_leaves_the_callers_generator(tmp_path):
    state = torch.get_rng_state()
    first = trained(tmp_path / "a.pt")
    assert torch.equal(state, torch.get_rng_state())
    backwards = vaeprobe.Corpus.of(**{name: CORPUS[name].documents[::-1] for name in ("train", "valid")})
    assert same_weights(first["weights"], trained(tmp_path / "b.pt", corpus=backwards)["weights"])
    assert not same_weights(first["weights"], trained(tmp_path / "c.pt", seed=1)["weights"])


def test_bf16_is_used_only_where_it_is_fast_and_follows_float32(tmp_path, monkeypatch):
    full = trained(tmp_path / "full.pt", "AE", dropout=0)
    monkeypatch.setattr("vaeprobe.training.run.has_fast_bf16", lambda device: False)
    asked = trained(tmp_path / "asked.pt", "AE", dropout=0, bf16=True)
    assert same_weights(full["weights"], asked["weights"]) and not asked["settings"]["bf16"]

    monkeypatch.setattr("vaeprobe.training.run.has_fast_bf16", lambda device: True)
    assert not train(options("AE"), CORPUS, tmp_path / "begun.pt", max_seconds=0).finished
    with pytest.raises(vaeprobe.InputError, match="Leave out --bf16"):
        trained(tmp_path / "begun.pt", "AE", bf16=True)
    assert not trained(tmp_path / "begun.pt", "AE")["settings"]["bf16"]
    if has_fast_bf16("cpu"):
        rounded = trained(tmp_path / "rounded.pt", "AE", dropout=0, bf16=True)
        assert rounded["settings"]["bf16"] and not same_weights(full["weights"], rounded["weights"])
        assert rounded["history"][-1]["valid"] == pytest.approx(full["history"][-1]["valid"], rel=0.02)


@pytest.mark.parametrize(
    "wrong",
    [
        {"rate": -1},
        {"rate": math.nan},
        {"epochs": 0},
        {"epochs": 2.5},
        {"rate": "8"},
        {"dropout": 1},
        {"learning_rate": 0},
        {"size": "huge"},
        {"free_bits": "none", "rate": 8},
        {"extra": {"copy": "true"}},
    ],
)
def test_bad_options_are_named(wrong):
    name = next(iter(wrong)).replace("extra", "set").replace("_", "-")
    with pytest.raises(InputError, match=f"--{name}"):
        plan(options(**wrong), ROWS)
