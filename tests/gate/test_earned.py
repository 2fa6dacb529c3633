"""Exit 0 only when every rule was found, measured on enough distinct rows, and held, on a model that is fit."""

import json
import random
import re
from pathlib import Path

import pytest
import torch

import vaeprobe
from tests.support.routes import altered, encoder_alone
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted

WEIGHTS = Path(vaeprobe.__file__).parent / "reference_models/weights"
GOOD, LOCAL = (WEIGHTS / f"{name}.pt" for name in ("BoW-max-LSTM-PreUni", "LSTM-max-LSTM-PreAE"))
WHOLE = generated_corpus(train=4000, valid=0, test=2100)
QUICK = ("--samples", 16, "--limit", 120)
RATE = '"likelihood.active_units" = { min = 1 }'  # holds for every model here, and needs no decoder


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vaeprobe.study.effort.Effort.bound_rows", 2)


def rows(split, count):
    return [[each.label, each.text] for each in WHOLE[split].documents[:count]]


def write_data(train=None, test=None):
    Path("data").mkdir()
    for name, lines in {"train": train or rows("train", 1000), "test": test or rows("test", 200)}.items():
        Path(f"data/{name}.tsv").write_text("".join(f"{label}\t{text}\n" for label, text in lines))
    return "--data", "data"


def write_rules(*lines):
    Path("probe.toml").write_text("\n".join(["[gate]", *lines]))


def damaged(fault, seed=0):
    """The good checkpoint, with the decoder's weights that start with `fault` drawn afresh, or its words mixed."""
    saved, draw = torch.load(GOOD, weights_only=True), torch.Generator().manual_seed(seed)
    words = saved["vocabulary"]
    if fault == "shuffled words":
        words[4:] = random.Random(seed).sample(words[4:], len(words) - 4)
    elif fault == "shifted words":
        words[4:] = [*words[5:], words[4]]
    elif fault == "other words":
        words[4:] = [f"{word}s" for word in words[4:]]
    else:
        drawn = [weight for name, weight in saved["weights"].items() if name.startswith(f"decoder.{fault}")]
        assert drawn
        for weight in drawn:
            weight.uniform_(-0.08, 0.08, generator=draw)
    torch.save(saved, "model.pt")
    return "model.pt"


FAULTS = ("", "output", "lstm", "embed", "lstm.weight_ih", "shuffled words", "shifted words", "other words")


def outcome_of(probe, *arguments):
    result = probe("gate", *arguments, "--json", "-")
    assert result.code < 2, result.err
    return result.code, json.loads(result.out)


@pytest.mark.parametrize(
    "rules", [[], [RATE], ['verdict = ["unfit", "global"]']], ids=["none", "other", "allowed"]
)
def test_a_random_decoder_fails_whatever_the_rules(probe, rules):
    write_rules(*rules)
    code, gate = outcome_of(probe, damaged(""), *write_data(), *QUICK)
    assert code == 1 and gate["runs"][0]["verdict"] == (None if rules == [RATE] else "unfit")
    assert [each["status"] for each in gate["outcomes"] if each["name"] == "fitness"] == ["failed"]


@pytest.mark.parametrize("fault", FAULTS[1:])
def test_half_a_decoder_or_a_wrong_vocabulary_fails(probe, fault):
    write_rules(RATE.replace("1", "0"))
    result = probe("gate", damaged(fault), *write_data(), *QUICK)
    assert result.code == 1 and "unfit" in result.out


def test_texts_far_longer_than_the_model_knows_fail(probe):
    short = rows("test", 800)
    long = [[short[at][0], " ".join(text for _, text in short[at : at + 8])] for at in range(0, 800, 8)]
    code, gate = outcome_of(probe, LOCAL, *write_data(long, long), "--samples", 8, "--limit", 50)
    assert (code, gate["runs"][0]["verdict"]) == (1, "unfit")
    assert "uniform guess" in gate["runs"][0]["reasons"][0]


def test_a_decoder_that_z_misleads_fails():
    model = vaeprobe.load(GOOD)
    misled = altered(model, score=lambda z, targets: model.score(z.flip(1), targets))
    gate = vaeprobe.run_gate(misled, {"likelihood.rate": {"min": 1}}, data=WHOLE, limit=60)
    assert [each.name for each in gate.failures] == ["fitness"]
    assert "worse with z than without it" in gate.failures[0].message


def test_a_saved_report_of_any_probe_carries_the_check_and_is_no_yardstick():
    broken, good = (
        vaeprobe.ssl(path, data=WHOLE, limit=100, per_class=50) for path in (damaged("lstm"), GOOD)
    )
    assert "does not model this text" in broken.runs[0].warnings[-1]
    broken.save("report.json")
    assert not vaeprobe.run_gate("report.json", {"ssl.z.f1_50": {"min": 0.6}})
    assert vaeprobe.run_gate(good, {"ssl.z.f1_50": {"min": 0.6}})
    with pytest.raises(vaeprobe.InputError, match="is unfit"):
        vaeprobe.run_gate(good, {"ssl.z.f1_50": {"max_drop": 0.1}}, against=broken)


def test_without_a_decoder_the_rules_are_judged_and_the_gate_says_what_it_did_not_check():
    gate = vaeprobe.run_gate(encoder_alone(planted("label")), {"likelihood.rate": {"min": 0.5}}, data=WHOLE)
    assert gate.passed and any("Fitness was not checked" in warning for warning in gate.warnings)


def relabelled(lines, label):
    draw = random.Random(len(lines))
    return [[label(draw), text] for _, text in lines]


def at_random(draw):
    return draw.choice(["negative", "positive"])


@pytest.mark.parametrize(
    ("labels", "typo", "verdict", "said"),
    [
        (at_random, False, "mixed", "does not clearly predict"),
        (at_random, True, "inconclusive", "postive"),
        (lambda draw: f"{1 + 4 * draw.random():.2f}", False, "inconclusive", "continuous"),
        (lambda draw: repr(draw.random()), False, "inconclusive", "continuous"),
    ],
    ids=["random", "one typo", "continuous", "all distinct"],
)
def test_global_needs_the_label_check_to_have_run(probe, labels, typo, verdict, said):
    write_rules('verdict = ["global"]')
    train, test = relabelled(rows("train", 1000), labels), relabelled(rows("test", 120), labels)
    test[0][0] = "postive" if typo else test[0][0]
    code, gate = outcome_of(probe, GOOD, *write_data(train, test), *QUICK)
    assert (code, gate["runs"][0]["verdict"]) == (1, verdict)
    assert said in " ".join(gate["runs"][0]["reasons"])


def test_labels_of_twenty_to_one_leave_a_good_model_global(probe):
    def unbalanced(lines):
        common = [line for line in lines if line[0] == "positive"]
        return common + [line for line in lines if line[0] == "negative"][: len(common) // 20]

    data = write_data(unbalanced(rows("train", 4000)), unbalanced(rows("test", 1300)))
    code, gate = outcome_of(probe, GOOD, *data, "--samples", 16)
    assert (code, gate["runs"][0]["verdict"]) == (0, "global")
    # Even guesses have a recall of 1/2 and the class's share as their precision.
    chance = sum(2 * share * 0.5 / (share + 0.5) for share in (20 / 21, 1 / 21)) / 2
    assert gate["runs"][0]["metrics"]["ssl.chance"]["value"] == pytest.approx(chance, abs=0.01)


def test_six_texts_are_too_few_however_often_they_stand(probe):
    code, gate = outcome_of(probe, GOOD, *write_data(test=rows("test", 6) * 50), "--samples", 16)
    run = gate["runs"][0]
    assert (code, run["verdict"], run["metrics"]["verdict.swap_cost"]["n"]) == (1, "inconclusive", 6)


def test_the_rules_of_init_pass_the_good_model_and_fail_its_random_decoder(probe):
    assert probe("init", GOOD, *write_data(), *QUICK).code == 0
    assert probe("gate").code == 0
    assert probe("gate", damaged("")).code == 1


@pytest.mark.shared
@pytest.mark.parametrize(
    ("model", "data", "rows"),
    [
        ("ref:BoW-max-LSTM-PreUni", "inputs/gate/reviews", 200),
        ("checkpoints/bosc/max-preuni", "data/yelp", 400),
    ],
)
def test_good_models_pass(probe, shared, model, data, rows):
    model = model if model.startswith("ref:") else shared / model
    code, gate = outcome_of(probe, model, "--data", shared / data, "--limit", rows)
    assert (code, gate["runs"][0]["verdict"]) == (0, "global")


LABEL_RULE = '"ssl.mu.f1_50" = { min = 0.75 }'
PLACES = {
    "read": lambda rules: {"probe.toml": f"[gate]\n{rules}"},
    "read in pyproject": lambda rules: {"pyproject.toml": f"[tool.probe.gate]\n{rules}"},
    "misspelt": lambda rules: {"probe.toml": f"[gates]\n{rules}"},
    "no table": lambda rules: {"probe.toml": rules},
    "other tool": lambda rules: {"pyproject.toml": f"[tool.vaeprobe.gate]\n{rules}"},
    "outside the tool": lambda rules: {"pyproject.toml": f"[tool.probe]\nseed = 0\n[gate]\n{rules}"},
    "hidden file": lambda rules: {"probe.toml": "seed = 0", "pyproject.toml": f"[tool.probe.gate]\n{rules}"},
    "other name": lambda rules: {"gate.toml": f"[gate]\n{rules}"},
}
CAUSES = {  # the rule that each break fails, and what it says
    "weights": ("fitness", "is unfit"),
    "labels": ("ssl.mu.f1_50", "under the minimum|only one class|no labels|continuous"),
    "rows": ("ssl.mu.f1_50", "a pass needs 50"),
    "rule": ("ssl.z.f1_50", "over the maximum"),
}
BREAKS = tuple(CAUSES)


@pytest.mark.parametrize("seed", range(40))
def test_a_setup_that_is_broken_at_random_never_passes(probe, seed):
    """Each break alone forbids exit 0. The first two seeds break nothing, so the setup itself is known to pass."""
    draw = random.Random(seed)
    breaks = {BREAKS[seed % 4], draw.choice([BREAKS[seed % 4], *BREAKS])} if seed > 1 else set()
    model = damaged(draw.choice(FAULTS), seed) if "weights" in breaks else GOOD
    train, test = rows("train", 400), draw.sample(rows("test", 2000), 150)
    if "labels" in breaks:
        label = draw.choice([at_random, lambda draw: f"{draw.random():.3f}", lambda draw: "positive"])
        train, test = draw.choice([(relabelled(train, label), test), (train, relabelled(test, label))])
    if "rows" in breaks:
        few = test[: draw.randrange(1, 50)]
        test = [
            [label, text.replace(" ", " " * draw.randint(1, 2))] for label, text in few * draw.randint(1, 9)
        ]
    rules = [LABEL_RULE, *['"ssl.z.f1_50" = { max = 0.1 }'] * ("rule" in breaks)]
    place = draw.choice([*PLACES]) if seed % 3 == 0 and breaks else [*PLACES][seed % 2]
    for name, text in PLACES[place]("\n".join(rules)).items():
        Path(name).write_text(text)
    arguments = (model, *write_data(train, test), "--seed", seed)
    if not place.startswith("read"):
        probe("gate", *arguments).refused("`gates`" if place == "misspelt" else "ssl.mu.f1_50")
        return
    code, gate = outcome_of(probe, *arguments)
    failed = {each["name"]: each["message"] for each in gate["outcomes"] if each["status"] == "failed"}
    assert code == bool(breaks), failed
    for name in breaks:
        rule, cause = CAUSES[name]
        # Broken labels or too few rows stop a rule before its limit is looked at.
        earlier = [CAUSES[other][1] for other in breaks & {"labels", "rows"} if name != "weights"]
        assert re.search("|".join([cause, *earlier]), failed[rule])
