"""A first config, with limits from a checkpoint known to be good."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from vaeprobe.api.catalogue import VERDICT, installed, own_options
from vaeprobe.api.comparing import as_report
from vaeprobe.api.job import Job
from vaeprobe.api.loading import open_model, recorded_corpus
from vaeprobe.api.runner import run
from vaeprobe.gate import starter
from vaeprobe.results import Run
from vaeprobe.settings import NAMES, PATHS, Settings, running_code, with_code_moved
from vaeprobe.utils.errors import InputError

_OF_THIS_RUN = ("device", "cache", "group", "text")


class Starter(NamedTuple):
    text: str
    warnings: list[str]
    consented: bool = True  # not if it runs code that only a saved report, which anyone may write, named


def starter_config(job: Job, place: Path, split_given: bool) -> Starter:
    """A config for `place`. A job without a checkpoint gets a template."""
    if not job.checkpoints:
        settings = job.settings if split_given else _on_valid(job)
        return Starter(starter.config_text(_lines(None, settings.as_dict(), place), None, installed()), [])
    source = job.checkpoints[0]
    if (report := as_report(source, job)) is not None:
        if len(report.runs) > 1:
            raise InputError(f"{source} holds {len(report.runs)} runs.", "Give a report of one checkpoint.")
        good: Run = report.standalone_runs()[0]
        source = good.checkpoint.path
    else:
        job = job if split_given else replace(job, settings=_on_valid(job))
        guarding = [
            probe.name for probe in installed() if any(each.example for each in probe.metrics.values())
        ]
        good = run(job, [*guarding, VERDICT]).standalone_runs()[0]
    return Starter(
        starter.config_text(_lines(source, good.settings, place), good, installed()),
        list(starter.doubts(good, installed())),
        running_code(good.settings).items() <= running_code(job.settings.as_dict()).items(),
    )


def _on_valid(job: Job) -> Settings:
    """The validation split, unless the data is known to have none."""
    settings = replace(job.settings, split="valid")
    corpus = replace(job, settings=settings).corpus
    if corpus is None and job.checkpoints:
        corpus = recorded_corpus(open_model(job.checkpoints[0], settings, None), settings)
        return settings if corpus and "valid" in corpus else job.settings
    return settings if corpus is None or "valid" in corpus else job.settings


def _lines(checkpoint: str | None, settings: dict[str, Any], place: Path) -> dict[str, Any]:
    """What differs from the defaults, with paths as seen from the config."""
    defaults = Settings()
    lines: dict[str, Any] = {"checkpoint": checkpoint} if checkpoint else {}
    for name in (name for name in NAMES if name in settings and name not in _OF_THIS_RUN):
        if name == "split" or (settings[name] and settings[name] != getattr(defaults, name)):
            lines[name] = settings[name]
    lines |= {name: settings[name] for name in own_options() if name in settings}

    def moved(path: str) -> str:
        return path if Path(path).is_absolute() else Path(os.path.relpath(path, place.parent)).as_posix()

    for name in lines.keys() & {"checkpoint", *PATHS}:
        if Path(lines[name]).exists():
            lines[name] = moved(lines[name])
    return with_code_moved(lines, moved)
