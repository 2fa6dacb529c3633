"""Trained checkpoints, against the numbers that the original code gives."""

import json
import random
import shutil
from dataclasses import replace

import pytest

import vaeprobe

pytestmark = pytest.mark.shared

DECODING = ["ae", "bow-max", "collapsed", "last-preae", "max-preuni"]
ENCODING = [*DECODING, "max-uni"]


@pytest.fixture(scope="module")
def bosc(shared):
    return shared / "checkpoints" / "bosc"


@pytest.fixture(scope="module")
def module_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def one_cache(private_cache, module_cache, monkeypatch):
    monkeypatch.setenv("VAEPROBE_CACHE", str(module_cache))


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_every_folder_matches_document_by_document(bosc):
    folders = [path.parent for path in bosc.glob("*/expected.json")]
    assert len(folders) >= 7
    for folder in folders:
        documents = expected(folder)["documents"]
        model, texts = vaeprobe.load(folder), [document["text"] for document in documents]
        for row, wanted in zip(
            vaeprobe.export(model, data=texts, use="mu").records(), documents, strict=True
        ):
            assert row["token_nll"] == pytest.approx(
                wanted.get("token_nll_at_mean") or wanted["token_nll"], abs=1e-3
            )
            for name in {"mean", "logvar"} & wanted.keys():
                assert row[name] == pytest.approx(wanted[name], abs=1e-3)
        for method, key in {"greedy": "greedy_at_mean", "beam": "beam5_at_mean"}.items():
            if key in documents[0]:
                outputs = vaeprobe.export(model, data=texts, use="mu", decode=method).reconstruction
                assert outputs == [document[key] for document in documents]


@pytest.mark.parametrize(
    ("name", "first_word", "length"), [("last-preae", 0.48, 0.51), ("max-preuni", 0.31, 0.16)]
)
def test_memorization_as_typed(probe, bosc, name, first_word, length):
    metrics = probe("memorization", bosc / name / "model.pt", "--json", "-").json["runs"][0]["metrics"]
    values = [
        metrics[f"memorization.{key}{kind}"]["value"]
        for kind in ("", "_label_only")
        for key in ("first_word", "length")
    ]
    assert values[:2] == pytest.approx([first_word, length], abs=0.03)
    assert values[2:] == pytest.approx([0.142, 0.095], abs=0.001)


@pytest.mark.parametrize("name", DECODING)
def test_greedy_decoding_from_the_mean(bosc, name):
    wanted, options = (
        expected(bosc / name)["summary"]["greedy_mu"],
        {"use": "mu", "decode": "greedy", "full": True},
    )
    found = (
        vaeprobe.memorization(bosc / name, **options).flat()
        | vaeprobe.agreement(bosc / name, **options).flat()
    )
    assert found["memorization.first_word"] == pytest.approx(wanted["first_word"], abs=0.002)
    assert found["memorization.length"] == pytest.approx(wanted["length"], abs=0.002)
    assert found["agreement.f1"] == pytest.approx(wanted["agreement_f1"], abs=0.02)
    assert found["agreement.classifier_f1"] == pytest.approx(0.964, abs=0.005)


@pytest.mark.parametrize("name", ENCODING)
def test_likelihood(bosc, shared, name):
    summary = expected(bosc / name)["summary"]
    found = vaeprobe.likelihood(bosc / name, samples=8).flat()
    assert found["likelihood.rate"] == pytest.approx(summary["rate"], abs=1e-3)
    assert found["likelihood.active_units"] == summary["active_units"]
    assert found["likelihood.reconstruction"] == pytest.approx(summary["reconstruction"], abs=0.12)
    if name in ("ae", "last-preae", "max-preuni"):
        first = vaeprobe.read_corpus(shared / "data/yelp")["test"].documents[:200]
        bound = vaeprobe.likelihood(bosc / name, data=first).flat()["likelihood.iw_nll"]
        assert bound == pytest.approx(summary["iw_nll_500_first_200"], abs=0.5 if name == "ae" else 0.1)


@pytest.mark.parametrize("name", ENCODING)
def test_ssl(bosc, name):
    summary, run = expected(bosc / name)["summary"], vaeprobe.ssl(bosc / name, per_class="500").runs[0]
    for use in ("z", "mu"):
        assert run.value(f"ssl.{use}.f1_500") == pytest.approx(summary[f"ssl_{use}_f1_500"], abs=0.02)
    assert any("μ knows" in warning for warning in run.warnings) == (name == "collapsed")


@pytest.mark.parametrize(("name", "counts"), [("bow-max", [8, 0, 8]), ("max-preuni", [0, 0, 10])])
def test_pooling(bosc, name, counts):
    found = vaeprobe.pooling(bosc / name).flat()
    assert [
        found[f"pooling.{key}"] for key in ("start_token_components", "fixed_components", "fixed_from_end")
    ] == counts


def test_dataset_is_near_table_9(shared):
    found = vaeprobe.dataset(shared / "data/yelp").flat()
    assert [found["dataset.f1_all_words"], found["dataset.f1_first_three"]] == pytest.approx(
        [0.965, 0.824], abs=0.02
    )
    assert found["dataset.label_entropy"] == pytest.approx(0.67, abs=0.005)


@pytest.mark.parametrize("baseline", ["self", "lm"])
def test_the_first_word_takes_the_gain(bosc, baseline):
    baseline = baseline if baseline == "self" else bosc / baseline
    run = vaeprobe.position(bosc / "last-preae", length=10, baseline=baseline, limit=600).runs[0]
    assert len(run.series["position.gain"]) == 11
    assert 2.1 < run.series["position.gain"][0] < 2.7
    assert 2.1 < run.value("position.first_word_gain") < 2.7
    assert run.series["position.relative_improvement"][-1] is None
    losses = expected(bosc / "last-preae")["summary"]["loss_by_position_10_words"]
    assert run.series["position.loss"] == pytest.approx(losses, abs=0.2)


def test_a_collapsed_model_gains_nothing(bosc):
    run = vaeprobe.position(bosc / "collapsed", length=10, limit=300).runs[0]
    assert max(map(abs, run.series["position.gain"])) < 0.1


def test_the_autoencoder_gets_a_fitted_baseline_with_or_without_its_log(bosc, shared, tmp_path):
    shutil.copy(bosc / "ae/model.pt", tmp_path)
    for path in (bosc / "ae", tmp_path):
        run = vaeprobe.position(path, vocab=bosc / "vocab.txt", data=shared / "data/yelp", limit=300).runs[0]
        assert run.details["position"]["baseline"] == "fitted"
        # Its decoder is a poorer language model than `lm`, so it owes more to z than that baseline shows.
        assert 3.3 < run.value("position.total_gain") < 6
    assert vaeprobe.position(bosc / "ae", baseline=bosc / "lm").flat()[
        "position.total_gain"
    ] == pytest.approx(3.3, abs=0.3)


@pytest.mark.parametrize("name", ["last-preae", "max-preuni"])
def test_the_fitted_baseline_agrees_with_the_own_marginal(bosc, shared, name):
    model, data = vaeprobe.load(bosc / name), shared / "data/yelp"
    own = vaeprobe.position(model, data=data, limit=150).flat()
    model.info = replace(model.info, prior=None)
    fitted = vaeprobe.position(model, data=data, limit=150).flat()
    for gain in ("position.total_gain", "position.first_word_gain"):
        assert fitted[gain] == pytest.approx(own[gain], rel=0.06)


@pytest.mark.parametrize(
    ("name", "verdicts"),
    [("collapsed", ["collapsed"]), ("last-preae", ["local"]), ("ae", ["local", "mixed", "global"])],
)
def test_verdicts(bosc, name, verdicts):
    assert vaeprobe.run_gate(bosc / name, limit=400, per_class="500").runs[0].verdict in verdicts


@pytest.mark.parametrize(
    ("name", "pooling"),
    [
        ("last-preae", "last"),
        ("max-preuni", "max"),
        ("bow-max", "max"),
        ("max-uni", "max"),
        ("collapsed", None),
    ],
)
def test_the_pooling_is_recovered_without_the_log(bosc, shared, tmp_path, name, pooling):
    shutil.copy(bosc / name / "model.pt", tmp_path)
    options = {"vocab": bosc / "vocab.txt", "data": shared / "data/yelp"}
    if pooling:
        assert vaeprobe.load(tmp_path, **options).network.config.pooling == pooling
    else:
        with pytest.raises(vaeprobe.InputError, match="--set pooling"):
            vaeprobe.load(tmp_path, **options)


@pytest.mark.parametrize("name", ["last-preae", "lm", "max-uni"])
def test_a_shuffled_vocabulary_is_refused(probe, bosc, tmp_path, name):
    words = (bosc / "vocab.txt").read_text().splitlines()
    (tmp_path / "vocab.txt").write_text(
        "\n".join(words[:4] + random.Random(0).sample(words[4:], len(words) - 4))
    )
    probe("position", bosc / name, "--vocab", tmp_path / "vocab.txt").refused("wrong order")
