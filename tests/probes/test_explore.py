import numpy as np
import pytest
import torch

import vaeprobe
from vaeprobe import explore
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted, planted_mix
from vaeprobe.probe.explore import TOOLS
from vaeprobe.probe.explore.factors import concentration

CORPUS = generated_corpus(train=1500, valid=0, test=200)
SETTINGS = {"data": CORPUS, "cache": False}
ONE, OTHER = "okay we found the laptop faulty and poor", "well the soup was very tasty and good"


@pytest.mark.parametrize(
    "command", [["content"], ["saliency"], *(["explore", tool] for tool in TOOLS)], ids=str
)
def test_each_command_draws_within_80_columns_and_again_from_its_report(probe, trained, tmp_path, command):
    outcome = probe(*command, trained.save(tmp_path), "--limit", 40, "--json", tmp_path / "r.json")
    assert outcome.code == 0, outcome.err
    assert max(map(len, outcome.out.splitlines())) <= 80
    assert probe("show", tmp_path / "r.json").out == outcome.out


def test_a_path_starts_and_ends_at_its_sentences():
    report = explore.interpolate(planted("first_word"), text=[ONE, OTHER], decode="greedy", **SETTINGS)
    texts = report.runs[0].details["explore"]["interpolate"]["paths"][0]["texts"]
    assert (texts[0].split()[0], texts[-1].split()[0]) == ("okay", "well")


def test_only_the_used_dimension_changes_the_text():
    run = explore.traverse(planted("first_word"), text=[ONE], decode="greedy", **SETTINGS).runs[0]
    used, *unused = (len(set(sweep["texts"])) for sweep in run.details["explore"]["traverse"]["sweeps"])
    assert used > 4 and set(unused) == {1}


def test_arithmetic_cancels():
    run = explore.arithmetic(planted("first_word"), text=[ONE, ONE, OTHER], **SETTINGS).runs[0]
    assert run.details["explore"]["arithmetic"]["results"]["A - B + C"].startswith("well ")


def test_neighbours_share_what_is_planted():
    found = explore.neighbours(planted("first_word"), **SETTINGS).flat()
    assert found["explore.neighbour_first_word"] > 0.98
    assert found["explore.neighbour_label"] == pytest.approx(found["explore.random_label"], abs=0.15)


@pytest.mark.parametrize(("name", "works"), [("label", True), ("first_word", False)])
def test_transfer_needs_the_label_in_z(name, works):
    accuracy = explore.transfer(planted(name), decode="greedy", **SETTINGS).flat()[
        "explore.transfer_accuracy"
    ]
    assert accuracy > 0.95 if works else accuracy < 0.65


def test_the_distance_from_the_prior_has_its_closed_form():
    class Shifted:
        def encode(self, texts):
            return vaeprobe.Posterior(torch.ones(len(texts), 2), torch.zeros(len(texts), 2))

    found = explore.prior(Shifted(), data=CORPUS["train"].documents, cache=False).flat()
    assert found["explore.prior_kl"] == pytest.approx(1, abs=0.1) and found["explore.prior_kl_floor"] < 0.01
    # With d = 2, E k = exp(-|shift|² / 6) / 3.
    assert found["explore.prior_mmd"] == pytest.approx(2 / 3 * (1 - np.exp(-1 / 3)), abs=0.02)


def test_one_factor_a_dimension_is_disentangled():
    assert concentration(np.eye(3)) == 1 and concentration(np.ones((3, 3))) == pytest.approx(0)
    model = planted_mix(first_word=2.0, length=1.5, label=0.5)
    found = explore.disentanglement(model, **SETTINGS).flat()
    assert found["explore.dci_disentanglement"] > 0.8 and found["explore.mig"] > 0.6


def test_the_map_is_drawn(probe, tmp_path):
    assert probe("explore", "map", "ref:LSTM-max-LSTM", "--limit", 50, "--out", tmp_path / "m.png").code == 0
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
