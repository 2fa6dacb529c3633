"""A model that the caller holds is measured as it is now."""

from copy import deepcopy
from pathlib import Path

import pytest
import torch

import vaeprobe
from tests.support.toys import Vectors

GOOD = "ref:BoW-max-LSTM-PreUni"
QUICK = {"limit": 50, "samples": 8}


def in_place(weight):
    with torch.no_grad():
        weight.mul_(0.5)


def through_data(weight):
    weight.data.mul_(0.5)


def replaced(weight):
    weight.data = weight.data * 0.5


def test_a_zeroed_encoder_fails_the_gate_that_it_passed():
    model, rules = vaeprobe.load(GOOD), {"likelihood.rate": {"min": 2}}
    assert vaeprobe.run_gate(GOOD, rules, **QUICK) and vaeprobe.run_gate(model, rules, **QUICK)
    for weight in model.network.encoder.parameters():
        weight.data.zero_()
    assert vaeprobe.run_gate(model, rules, **QUICK).failures[0].value == 0


def test_weights_that_turn_nan_fail_the_gate():
    model = vaeprobe.load(GOOD)
    model.network.decoder.embed.weight.data[-1] = torch.nan
    assert not vaeprobe.run_gate(model, {"likelihood.rate": {"min": 2}}, **QUICK)


@pytest.mark.parametrize("change", [in_place, through_data, replaced])
def test_a_changed_model_gives_the_numbers_of_a_file_with_its_weights(trained, tmp_path, change):
    path = trained.save(tmp_path)
    model = vaeprobe.load(path)
    before = vaeprobe.likelihood(model, **QUICK)
    assert before.runs[0].checkpoint.sha256 == vaeprobe.load(path).info.sha256
    for weight in model.network.parameters():
        change(weight)
    after = vaeprobe.likelihood(model, **QUICK)
    torch.save({name: weight * 0.5 for name, weight in trained.state_dict().items()}, path)
    assert after.flat() == pytest.approx(vaeprobe.likelihood(path, **QUICK).flat(), abs=1e-4)
    assert after.flat() != before.flat()
    assert after.runs[0].checkpoint.sha256 != before.runs[0].checkpoint.sha256
    assert any("changed after loading" in note for note in after.runs[0].notes)


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    @property
    def info(self):
        return self.inner.info

    def encode(self, texts):
        return self.inner.encode(texts)


def test_copies_and_wrappers_are_followed(trained, tmp_path):
    original = vaeprobe.load(trained.save(tmp_path))
    wrapper, seen = Wrapper(deepcopy(original)), []
    for _ in range(3):
        run = vaeprobe.likelihood(wrapper, **QUICK).runs[0]
        seen.append((run.checkpoint.sha256, run.value("likelihood.rate")))
        through_data(wrapper.inner.network.encoder.embed.weight)
    hashes, rates = zip(*seen, strict=True)
    assert len(set(hashes)) == len(set(rates)) == 3
    assert hashes[0] == vaeprobe.doctor(original).checkpoint.sha256


def test_a_change_that_is_not_in_the_weights_shows_too(trained, tmp_path):
    model = vaeprobe.load(trained.save(tmp_path))
    before = vaeprobe.export(model, limit=20).mean
    model.split_words = lambda text: text.split()[::-1]
    assert (vaeprobe.export(model, limit=20).mean != before).any()


def test_a_changed_baseline_moves_the_gain_and_is_not_compared_with_the_old_one():
    baseline = vaeprobe.load("ref:LSTM-LM")
    before = vaeprobe.position(GOOD, baseline=baseline, **QUICK)
    through_data(baseline.network.decoder.embed.weight)
    after = vaeprobe.position(GOOD, baseline=baseline, **QUICK)
    assert after.flat()["position.total_gain"] > before.flat()["position.total_gain"] + 0.1
    with pytest.raises(vaeprobe.InputError, match="baseline_sha256"):
        vaeprobe.compare(before, after)


def test_a_live_adapters_own_fingerprint_is_not_trusted():
    model = Vectors(torch.ones(3, 2), torch.zeros(3, 2), fingerprint="mine")
    assert vaeprobe.export(model, data=["1", "2"]).mean.sum() == 4
    model.mean *= 2
    assert vaeprobe.export(model, data=["1", "2"]).mean.sum() == 8


def test_nor_is_one_that_a_factory_will_not_give_up():
    Path("frozen.py").write_text(
        "import torch, vaeprobe\n"
        "class Model:\n"
        "    info = property(lambda self: vaeprobe.ModelInfo(fingerprint='mine'))\n"
        "    def __init__(self, value): self.value = float(value)\n"
        "    def encode(self, texts): return vaeprobe.Posterior(torch.full((len(texts), 1), self.value))\n"
    )
    for value in (1, 2):
        assert vaeprobe.export(adapter="frozen.py:Model", set={"value": value}, data=["a"]).mean == value
