"""The remedies, against closed forms and against each style's own layers."""

import math
import random
import runpy
import shlex
import warnings
from copy import deepcopy
from itertools import permutations

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

import vaeprobe
from tests.adapters import tiny_transformers as tiny
from tests.adapters.builders import TEXTS
from tests.cli.test_manual import ROOT, fenced
from tests.devices.pretend import pretend
from tests.wrap import objectives, pretrained, styles
from tests.wrap.styles import WORDS
from tests.wrap.test_styles import STYLES, ids_of
from vaeprobe import InputError, remedies
from vaeprobe.probe.verdict.advice import against_memorising

pytestmark = pytest.mark.filterwarnings("ignore:vaeprobe")
# Four topics, each of which is four words of its own in any order.
ROWS = [(" ".join(order), at) for at in range(4) for order in permutations(WORDS[4 + 4 * at : 8 + 4 * at])]
TOPICS = vaeprobe.Corpus.of(train=ROWS)
IDS = torch.stack([ids_of(text) for text, _ in ROWS])


def pretrain(module, tokenizer=WORDS, **options):
    return remedies.pretrain_encoder(module, tokenizer, **{"data": TOPICS, "steps": 2} | options)


def changed(module, before):
    return {name for name, weight in module.state_dict().items() if not weight.equal(before[name])}


def test_free_bits_charge_each_document_for_what_exceeds_the_rate():
    kl = torch.tensor([[1.0, 2.0], [9.0, 3.0]], requires_grad=True)
    (penalty := remedies.free_bits(kl, rate=8)).backward()
    assert penalty == (8 + 12) / 2 and kl.grad.tolist() == [[0, 0], [0.5, 0.5]]
    assert remedies.free_bits(kl.view(2, 2, 1), rate=0) == 7.5
    for wrong in ((kl.sum(1), 8), (kl.sum(), 8), (kl, -1), (kl, math.nan), (kl, "8")):
        with pytest.raises(InputError):
            remedies.free_bits(*wrong)


def test_it_learns_all_that_the_words_tell_at_a_rate_against_the_models_own_prior():
    module = objectives.Learned()
    found = pretrain(module, steps=100, rate=6, learning_rate=0.02, batch_size=48)
    assert (
        0.9 < found.gain / (4 * math.log(4)) <= 1
    )  # the topic leaves each of four words a quarter of the choices
    mean, logvar = module.eval().posterior(IDS)
    kl = kl_divergence(Normal(mean, (logvar / 2).exp()), Normal(module.a, (module.b / 2).exp())).sum(1).mean()
    assert kl.item() == pytest.approx(found.rate, rel=0.05) and 4 < found.rate < 6.5


@pytest.mark.parametrize("name", ["QuietInEvaluation", "Samples", "Layers", "Lightning", "MaskHides"])
def test_exactly_the_weights_that_lead_to_the_posterior_are_trained_and_frozen(name):
    module = getattr(styles, name)()
    twin = deepcopy(module)
    sum(part.sum() for part in twin.posterior(IDS)).backward()
    leading = {name for name, weight in twin.named_parameters() if weight.grad is not None}
    with pytest.warns(UserWarning, match="shares embed.weight"):
        found = pretrain(module, prior=vaeprobe.Prior(), **STYLES[name])
    assert changed(module, twin.state_dict()) == set(found.frozen) == leading
    assert {name for name, weight in module.named_parameters() if not weight.requires_grad} == leading
    assert set(found.shared) == {"embed.weight", "positions.weight"} & leading


@pytest.mark.slow
def test_frozen_weights_stay_and_pretrained_ones_move_slowly():
    module = pretrained.Prefix()
    module.encoder.embeddings.requires_grad_(False)
    before, options = deepcopy(module.state_dict()), {"decoder_tokenizer": module.tokenizer(), "steps": 1}
    found = pretrain(module, tiny.bert_tokenizer(), data=vaeprobe.Corpus.of(train=TEXTS), **options)
    assert not found.shared and not any("embeddings" in name for name in changed(module, before))
    moves = {name: (module.state_dict()[name] - before[name]).abs().max().item() for name in found.frozen}
    # Adam's first step is the learning rate.
    assert moves["to_posterior.weight"] == pytest.approx(0.004, rel=0.01)
    assert moves["encoder.encoder.layer.0.output.dense.weight"] == pytest.approx(0.0002, rel=0.01)


class Detaching(objectives.Standard):
    def summary(self, x, lengths=None):
        return self.encoder(self.embed(x).detach())[0][:, 2]


def test_the_users_loop_leaves_the_posterior_alone():
    """Also with an optimiser that was made before, and an embedding that only the decoder trains."""
    module = Detaching()
    optimizer = torch.optim.AdamW(module.parameters(), 0.1)
    pretrain(module)
    before = deepcopy(module)
    optimizer.zero_grad(set_to_none=False)
    module(IDS).backward()
    optimizer.step()
    assert all(map(torch.equal, module.posterior(IDS), before.posterior(IDS)))
    assert "out.weight" in changed(module, before.state_dict())


def test_only_the_seed_decides_and_no_state_is_touched():
    first = styles.Recurrent()
    first.embed.sparse = True
    second, third = deepcopy(first), deepcopy(first)
    states = lambda: (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist())  # noqa: E731
    before = states()
    pretrain(first)
    assert states() == before and all(part.training for part in first.modules())
    torch.manual_seed(1)
    with torch.inference_mode(), torch.autocast("cpu"):
        pretrain(second)
    pretrain(third, seed=1)
    assert not changed(second, first.state_dict()) and changed(third, first.state_dict())


def test_an_encoder_that_is_given_as_a_function():
    found = pretrain(styles.Recurrent(), encode=lambda model, batch: model.posterior(batch.ids))
    assert {name.partition(".")[0] for name in found.frozen} == {"embed", "encoder", "to_mean", "to_logvar"}


def test_it_runs_on_the_modules_device():
    module = objectives.Learned()
    with pretend() as device:
        assert pretrain(module.to("cuda")).frozen and device.operations


def test_a_conditional_encoder_is_given_each_rows_label():
    module = objectives.ConditionalEncoder()
    before = module.classes.weight.clone()
    pretrain(module, data=vaeprobe.Corpus.of(train=[(text, 2 * (at % 2)) for text, at in ROWS]))
    assert (module.classes.weight != before).any(1).tolist() == [True, False, True]


@pytest.mark.parametrize(("progress", "shown"), [(True, "Pretraining"), (False, "")])
def test_progress_and_doubts_are_shown(progress, shown, monkeypatch, capsys):
    monkeypatch.setattr("vaeprobe.reporting.bars.FIRST_LOG_SECONDS", -1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pretrain(styles.MaxPooled(), pad_to=False, progress=progress)
    assert capsys.readouterr().err.partition(":")[0] == shown
    said = " ".join(str(each.message) for each in caught if each.filename == __file__)
    assert "batch norm" in said and "next to nothing" in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (styles.Deterministic, STYLES["Deterministic"], "needs a Gaussian posterior"),
        (objectives.Flow, {}, "in your own loop"),
        (styles.Lightning, {}, "add prior="),
        (lambda: styles.Recurrent().requires_grad_(False), {}, "nothing to pretrain"),
        (lambda: styles.Recurrent().bfloat16(), {}, "Half precision"),
        (styles.sampling(styles.NOISES["sample"]), {}, "rsample"),
        (styles.Recurrent, {"learning_rate": 1e4}, "diverged"),
        (styles.Recurrent, {"steps": 0}, "steps cannot be 0"),
        (styles.Recurrent, {"data": vaeprobe.Corpus.of(test=ROWS)}, "no train split"),
        (styles.Recurrent, {"epochs": 3}, "epochs"),
    ],
)
def test_what_cannot_be_pretrained_is_refused(build, options, message):
    with pytest.raises(InputError, match=message):
        pretrain(build(), **options)


def test_the_advised_lines_run_as_they_are(tmp_path):
    (tmp_path / "train.txt").write_text("\n".join(text for text, _ in ROWS))
    design = vaeprobe.wrap(model := styles.Layers(), WORDS, pad_to=False).info.design
    lines = against_memorising(design, vaeprobe.read_corpus(tmp_path))[2:4]
    exec("\n".join(lines).removesuffix(")") + ", steps=1)", {"model": model, "tokenizer": WORDS})
    assert not model.to_mean.weight.requires_grad
    assert "data=TRAINING_FILE" in against_memorising(design, vaeprobe.read_corpus(tmp_path / "train.txt"))[3]
    plain = vaeprobe.wrap(styles.Deterministic(), WORDS, latent="to_mean").info.design
    assert "pretrain_encoder" not in " ".join(against_memorising(plain))


@pytest.mark.shared
def test_the_guide_goes_from_local_to_a_green_gate_on_yelp(shared, probe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(shared / "data")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (_, before), (_, cure), (_, gate) = fenced(ROOT / "docs/cure-a-model.md")
    train, verdict, gate = (shlex.split(line)[1:] for line in (before + gate).splitlines())
    monkeypatch.setattr("sys.argv", train)
    runpy.run_path(train[0], run_name="__main__")
    run = probe(*verdict, "--json", "-").json["runs"][0]
    assert run["verdict"] == "local"
    assert "remedies.pretrain_encoder(model, tokenizer, data='data/yelp')" in run["advice"]
    exec(cure, {})
    assert probe(*gate).code == 0
