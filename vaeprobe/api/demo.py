"""A first run that needs nothing: three bundled checkpoints, probed like anyone's."""

from vaeprobe.api.job import plan
from vaeprobe.api.reports import Report
from vaeprobe.api.runner import run

CHECKPOINTS = ("ref:LSTM-last-LSTM-ELBO", "ref:LSTM-max-LSTM-PreAE", "ref:BoW-max-LSTM-PreUni")
PROBES = ("budget", "position", "memorization", "ssl", "likelihood", "samples", "verdict")
# Fewer rows and samples than a report's defaults, to take seconds. Nothing is cached, so nothing is written.
SETTINGS = {"limit": 500, "samples": 32, "per_class": "500", "device": "cpu", "cache": False}


def demo() -> Report:
    return run(plan("demo", CHECKPOINTS, SETTINGS), PROBES)
