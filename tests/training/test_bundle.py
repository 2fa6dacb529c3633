import json

import pytest

import vaeprobe
from tests.training.toy import content
from vaeprobe import cli
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.reference_models import bundled_path
from vaeprobe.reference_models.families import BUNDLE
from vaeprobe.reference_models.presets import PRESETS
from vaeprobe.results import thresholds
from vaeprobe.training.data import training_data
from vaeprobe.utils.errors import InputError

VERDICTS = ["collapsed", "local", "global"]


def test_every_preset_ships_weights_trained_on_todays_generated_corpus(tmp_path):
    expected = training_data(generated_corpus(), tmp_path).sha256
    for preset in PRESETS:
        saved = content(bundled_path(preset.lower()))
        assert (saved["preset"], saved["settings"]["data"]) == (preset, expected)
        assert saved["devices"] and saved["data"]["test"] == {"name": "generated:reviews"}
        assert vaeprobe.load(f"ref:{preset}").info.architecture == preset
    assert sum(path.stat().st_size for path in BUNDLE.iterdir()) < 8_000_000
    with pytest.raises(InputError, match="Did you mean 'ref:LSTM-LM'"):
        bundled_path("LSTM-LN")


def test_free_bits_held_the_rate_that_the_plain_elbo_gave_up():
    held, plain = (content(bundled_path(name)) for name in ("LSTM-last-LSTM", "LSTM-last-LSTM-ELBO"))
    assert held["history"][-1]["valid"]["rate"] == pytest.approx(held["settings"]["rate"], abs=0.5)
    assert plain["history"][-1]["valid"]["rate"] < 0.01


def test_the_autoencoder_uses_its_code_and_every_first_phase_narrowed_its_posterior():
    ae, lm = (content(bundled_path(name))["history"][-1]["valid"] for name in ("AE", "LSTM-LM"))
    assert ae["loss"] < lm["loss"] - 5
    assert vaeprobe.verdict("ref:AE").runs[0].verdict != "collapsed"
    for name in ("AE", "LSTM-last-LSTM-PreAE", "LSTM-max-LSTM-PreAE"):
        first = [entry for entry in content(bundled_path(name))["history"] if entry["phase"].startswith("AE")]
        assert first[-1]["valid"]["sigma"] < 0.01


@pytest.mark.slow
def test_the_demo_reaches_three_verdicts_with_room_to_spare(tmp_path, capsys):
    assert cli.run(["demo", "--json", str(tmp_path / "demo.json")]) == 0
    runs = json.loads((tmp_path / "demo.json").read_text())["runs"]
    assert [run["verdict"] for run in runs] == VERDICTS
    collapsed, local, whole = (run["metrics"] for run in runs)
    assert collapsed["likelihood.rate"]["high"] < thresholds.COLLAPSED_NATS / 10
    assert local["verdict.local_share"]["low"] > thresholds.LOCAL_SHARE + 0.05
    assert whole["verdict.local_share"]["high"] < thresholds.GLOBAL_SHARE - 0.05
    shown = capsys.readouterr().out
    assert len(shown.splitlines()) <= 50 and "█ the length" in shown
    assert all(word in shown for word in [*VERDICTS, "generated", "probe train"])
