import re
from dataclasses import replace

import pytest

import vaeprobe
from tests.integrations.model import WORDS, Vae
from tests.wrap import styles
from vaeprobe import Design
from vaeprobe.planted import planted
from vaeprobe.probe.verdict.advice import against_collapse, against_memorising
from vaeprobe.reference_models.presets import PRESETS


def presets_in(advice):
    return re.findall(r"probe train ([\w-]+)", " ".join(advice))


@pytest.mark.parametrize(
    ("name", "advised"),
    [
        ("LSTM-last-LSTM-PreAE", ["LSTM-max-LSTM-PreUni", "BoW-max-LSTM", "LSTM-avg-LSTM-PreLM"]),
        ("LSTM-avg-LSTM-PreLM", ["LSTM-max-LSTM-PreUni", "BoW-max-LSTM"]),
        ("BoW-max-LSTM", ["BoW-max-LSTM-PreUni"]),
        ("LSTM-max-LSTM-PreUni", ["BoW-max-LSTM-PreUni"]),
        ("BoW-max-LSTM-PreUni", []),
    ],
)
def test_a_reference_model_is_advised_the_presets_that_add_a_remedy(name, advised):
    advice = against_memorising(vaeprobe.load(f"ref:{name}").info.design)
    assert advice and presets_in(advice) == advised and set(advised) <= set(PRESETS)


@pytest.mark.parametrize("design", [Design(), Design("transformer", "first"), Design("recurrent", "last")])
def test_other_models_hear_of_no_preset(design):
    advice = " ".join([*against_memorising(design), *against_collapse(design, rate=0.0)])
    assert "probe train" not in advice and "LSTM" not in advice
    assert ("language model" in advice) == ("pretrain" in advice) == (design.network == "recurrent")


def test_advice_starts_from_how_the_model_pools():
    assert (
        "in place of taking the first token's state" in against_memorising(Design("transformer", "first"))[0]
    )
    assert against_memorising(Design("transformer", "max"))[0].startswith("Train the encoder")


def test_a_wrapped_model_shows_its_design():
    assert vaeprobe.wrap(styles.Recurrent(), styles.WORDS).info.design == Design("recurrent")
    assert vaeprobe.wrap(styles.MaxPooled(), styles.WORDS, pad_to=False).info.design.pooling == "max"
    assert vaeprobe.wrap(styles.Transformer(), styles.WORDS).info.design == Design("transformer")
    assert vaeprobe.wrap(Vae(), WORDS).info.design == Design(remedies=("bag of words",))


def test_a_verdict_gives_the_advice_for_its_model():
    model = planted("nothing")
    model.info = replace(model.info, design=Design("recurrent", has_presets=True))
    run = vaeprobe.run_probe(
        "verdict", model, data="generated:reviews", limit=60, samples=8, per_class=5
    ).runs[0]
    assert run.verdict == "collapsed" and presets_in(run.advice) == ["LSTM-max-LSTM-PreUni"]
