import numpy as np
import pytest

import vaeprobe
from tests.support.toys import CoinModel


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_rounding_is_small_named_and_never_taken_for_float32(tmp_path, trained, precision):
    saved = trained.save(tmp_path)
    exact, rounded = (vaeprobe.likelihood(saved, precision=p, samples=8) for p in ("float32", precision))
    assert (
        0
        < abs(rounded.flat()["likelihood.reconstruction"] - exact.flat()["likelihood.reconstruction"])
        < 0.05
    )
    assert rounded.settings["precision"] == precision
    assert any(f"rounded to {precision}" in warning for warning in rounded.runs[0].warnings)
    assert not any("rounded" in warning for warning in exact.runs[0].warnings)


def test_int8_does_not_depend_on_batch_mates(tmp_path, trained):
    saved = trained.save(tmp_path)
    alone, together = (
        vaeprobe.export(saved, data=texts, use="mu", precision="int8").token_nll[0]
        for texts in (["w1 w2"], ["w1 w2", "w9 w3 w3 w3 w0 w5"])
    )
    np.testing.assert_allclose(alone, together, atol=1e-5)


def test_a_model_that_cannot_round_is_refused():
    with pytest.raises(vaeprobe.InputError, match="--precision"):
        vaeprobe.likelihood(CoinModel(), data=["heads"], precision="int8")
