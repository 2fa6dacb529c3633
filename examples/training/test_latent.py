"""Gate a model in your own test suite: pytest examples/training"""

import runpy
from pathlib import Path

import vaeprobe

LOOP = runpy.run_path(str(Path(__file__).with_name("plain_loop.py")))


def test_the_latent_has_not_collapsed():
    rules = {"likelihood.rate": {"min": 2.0}}
    gate = vaeprobe.run_gate(LOOP["train"](log=None).eval(), rules, data=LOOP["CORPUS"], limit=200)
    assert gate.passed, gate
