"""The keywords that editors complete are those that the library takes. test_install.py runs mypy itself."""

from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np
import pytest

import vaeprobe
from vaeprobe.api import options, training
from vaeprobe.settings import NAMES, Settings
from vaeprobe.settings.options import parse
from vaeprobe.training.options import TrainOptions
from vaeprobe.utils.arguments import checked


def test_the_typed_keywords_are_the_settings():
    assert vaeprobe.Options.__optional_keys__ == set(NAMES)
    assert options.TrainingOptions.__optional_keys__ == {*training._SETTINGS, *training._OPTIONS} - {"preset"}


def test_arguments_may_be_numpys_and_are_never_converted_otherwise():
    @checked
    def echo(value: int | Sequence[int] | Path):
        return value

    given = (np.int64(2), np.arange(2), [np.int32(3)], iter([4]), PurePath("a"))
    assert repr(list(map(echo, given))) == repr([2, [0, 1], [3], [4], Path("a")])
    for wrong in ("2", False, 2.0):
        with pytest.raises(vaeprobe.InputError, match="`value` of `echo` cannot be"):
            echo(wrong)


def test_numbers_become_plain_ones():
    """A NumPy scalar would not load weights-only, and 8 must hash as 8.0 does."""
    given = {"preset": "ae", "rate": 8, "dropout": np.float32(0.5), "anneal_epochs": np.float64(1)}
    chosen = parse(TrainOptions, given | {"epochs": np.int64(2)})
    values = (chosen.preset, chosen.rate, chosen.dropout, chosen.anneal_epochs, chosen.epochs)
    assert repr(values) == "('AE', 8.0, 0.5, 1.0, 2)"
    assert type(Settings.parse({"limit": np.int32(5)}).limit) is int


@pytest.mark.parametrize(
    "wrong",
    [{"limit": True}, {"limit": 2.5}, {"allow_pickle": "no"}, {"data": b"x"}, {"per_class": "0"}],
    ids=str,
)
def test_no_value_is_bent_to_fit(wrong):
    with pytest.raises(vaeprobe.InputError, match="cannot be"):
        Settings.parse(wrong)
