"""Text that does not fit the model, and machines that fail half-way."""

import os
import resource
import subprocess
import sys

import pytest
import torch

import vaeprobe
from tests.training.toy import content
from vaeprobe.reference_models import bundled_path

WORDS = "w1 w2 w3 w4 w5 w6 w7 w8"


def warnings(saved, texts):
    return " ".join(vaeprobe.likelihood(saved, data=texts, samples=8).runs[0].warnings)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (f"{WORDS.upper()} w9", "Lower-case the corpus"),
        (f"{WORDS} w9.", "unknown to the model"),
        ("это совсем другой язык", "100.0% of the corpus's words are unknown"),
    ],
)
def test_text_of_another_kind_brings_the_unknown_word_rate(trained, tmp_path, text, phrase):
    saved = trained.save(tmp_path)
    vocabulary = vaeprobe.load(saved).vocabulary
    assert "w9" in vocabulary.words and "unknown" not in warnings(saved, [WORDS, "w9 w9 w2"])
    assert phrase in warnings(saved, [text, "W9, w9, w2." if "." in text else text])


def test_punctuation_that_sticks_to_words_is_named():
    adapter = vaeprobe.load("ref:LSTM-max-LSTM")
    raw = [f"well, we loved the {item} and its plot, quite moving" for item in ("film", "movie")]
    assert "punctuation split off" in warnings(adapter, raw)


def test_evaluating_on_the_training_file_is_pointed_out(trained, tmp_path):
    saved = trained.save(tmp_path)
    assert "100% of the evaluated rows are also training rows" in warnings(
        saved, tmp_path / "corpus/train.tsv"
    )
    assert "training rows" not in warnings("ref:LSTM-max-LSTM", ["okay we found the laptop faulty and poor"])


def limited(limit, amount, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "vaeprobe", *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(limit, (amount, amount)),
        env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path):
    out = tmp_path / "report.json"
    out.write_text("earlier")
    ended = limited(resource.RLIMIT_FSIZE, 2000, "likelihood", "ref:LSTM-LM", "--limit", 200, "--json", out)
    assert ended.returncode == 2 and "Cannot write" in ended.stderr and "Traceback" not in ended.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("name", ["ref:LSTM-max-LSTM", "ref:LBOW-TopK"])
def test_sizes_that_a_checkpoint_only_claims_are_refused_under_a_memory_cap(tmp_path, name):
    saved = content(bundled_path(name.removeprefix("ref:")))
    saved["config"] |= {key: 10**6 for key in saved["config"] if key in ("decoder_size", "hidden_size")}
    torch.save(saved, tmp_path / "huge.pt")
    ended = limited(resource.RLIMIT_DATA, 4 * 2**30, "memorization", tmp_path / "huge.pt")
    assert ended.returncode == 2 and "huge.pt" in ended.stderr, ended.stderr


def test_shell_completion_lists_commands(tmp_path):
    environment = {"_PROBE_COMPLETE": "complete_bash", "COMP_WORDS": "probe me", "COMP_CWORD": "1"}
    command = [sys.executable, "-m", "vaeprobe"]
    assert subprocess.check_output(command, env=os.environ | environment, text=True).split() == [
        "memorization"
    ]
