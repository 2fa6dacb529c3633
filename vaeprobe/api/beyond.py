"""`content`, `saliency` and the `explore` module. They take their arguments as the other probes do."""

from typing import Any

from vaeprobe.api import explore
from vaeprobe.api.job import Job, plan
from vaeprobe.api.runner import run
from vaeprobe.api.sentences import SentenceJob
from vaeprobe.results import Report

__all__ = ["content", "explore", "saliency"]


def content(checkpoints: Any = None, **settings: Any) -> Report:
    """How much does z tell about the first word, the length, the other words and the label?"""
    return run(plan("content", checkpoints, settings), ["content"])


def saliency(checkpoints: Any = None, **settings: Any) -> Report:
    """Which words move the posterior, and which does z move? `text` shows sentences of your own."""
    return run_saliency(plan("saliency", checkpoints, settings))


def run_saliency(job: Job) -> Report:
    return run(SentenceJob.of(job), ["saliency"])
