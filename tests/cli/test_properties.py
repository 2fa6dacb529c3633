"""Whatever a log or a config holds, it is read rightly or refused with a message."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import vaeprobe
from vaeprobe.adapters.families.lineage.log import parse_log
from vaeprobe.api.catalogue import installed, read_config
from vaeprobe.gate.rules import parse_rules
from vaeprobe.settings import NAMES
from vaeprobe.training.words import read_vocabulary

quick = settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
LITERALS = st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=20)
TOML = [
    "1",
    "-1",
    "0.5",
    "nan",
    "true",
    '""',
    '"x"',
    '"~no one"',
    "[]",
    "[1]",
    '["a=b"]',
    "{}",
    "{max = 1}",
    "2020-01-01",
]


@quick
@given(st.dictionaries(st.from_regex(r"arg_[a-z]{1,5}", fullmatch=True), LITERALS, min_size=1), st.text())
def test_a_log_gives_back_the_arguments_that_were_printed(arguments, noise):
    assert parse_log(f"{noise}\nINFO {Namespace(**arguments)}\r\n{noise}", Path("log.txt")) == arguments


@quick
@given(st.text("ab=,()[]{}'\"*-1. \\\0", max_size=30))
def test_any_log_gives_arguments_or_a_message(text):
    with suppress(vaeprobe.InputError):
        assert isinstance(parse_log(f"Namespace({text}", Path("log.txt")), dict)


@quick
@given(
    st.sampled_from([*NAMES, "checkpoint", "gate", "gate.verdict", 'gate."ssl.z.f1_5"']),
    st.sampled_from(TOML),
)
def test_any_config_gives_settings_or_a_message(tmp_path, name, value):
    (tmp_path / "probe.toml").write_text(f"{name} = {value}")
    try:
        config = read_config(tmp_path / "probe.toml")
        assert config.settings({}) and parse_rules(config.gate, installed())
    except vaeprobe.InputError as error:
        assert "probe.toml" in error.cause or "the rules" in error.cause


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_vocabulary_as_windows_saves_it(trained, tmp_path, encoding):
    saved = trained.save(tmp_path)
    words = vaeprobe.load(saved).vocabulary.words
    (tmp_path / "words.txt").write_text("\n".join(words), encoding=encoding, newline="\r\n")
    assert vaeprobe.load(saved, vocab=tmp_path / "words.txt").vocabulary.words == words


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_training_vocabulary_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "words.txt").write_text("the 9\ncafé 2\n", encoding=encoding, newline="\r\n")
    assert read_vocabulary(tmp_path / "words.txt").words[-2:] == ["the", "café"]
