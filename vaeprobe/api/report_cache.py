"""Whole reports kept on disk, so that asking again parses no corpus and loads neither a model nor torch.

An entry lists the files that were read. It stands while their bytes, and the names in their folders, are the
same: a file that has appeared beside them, such as a vocabulary or a split, could change what is read.
So could one in a place that loading searched in vain, and the entry lists those places too.
"""

import json
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vaeprobe import probe as own_probes
from vaeprobe.api.job import Job
from vaeprobe.api.reports import Report
from vaeprobe.corpus import hub
from vaeprobe.probe import Probe
from vaeprobe.settings.options import validator_of
from vaeprobe.utils import cache
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import STANDARD_STREAM, digest, file_sha256, is_file

# Other families name base models, which may change on the Hub.
SELF_CONTAINED = ("native", "he-li-bosc", "sentence-vae", "shen", "moses", "saved-outputs")


def fetch(job: Job, probes: Sequence[Probe], request: object, compute: Callable[[], Report]) -> Report:
    if not _is_repeatable(job, probes):
        return compute()
    key = (
        "report",
        request,
        job.command,
        job.checkpoints,
        job.settings.as_dict(),
        job.notes,
        str(Path.cwd()),
    )
    if stored := cache.read(key):
        state, text, names = cache.unpack_texts(stored["texts"])
        inputs, searched = (list(map(Path, group)) for group in json.loads(names))
        if state == _state(inputs, searched, job.outputs):
            job.protect(inputs)
            saved: Report = validator_of(Report).validate_python(json.loads(text))
            return replace(saved, settings=job.settings.as_dict())  # JSON has no tuples
    started = time.time_ns()
    report = compute()
    inputs, searched = sorted(job.inputs), sorted(job.searched)
    if all(run.checkpoint.family in (None, *SELF_CONTAINED) for run in report.runs):
        with suppress(OSError):
            steady = all(path.stat().st_mtime_ns < started for path in filter(is_file, inputs + searched))
            if steady and (found := _state(inputs, searched, job.outputs)):
                names = json.dumps([inputs, searched], default=str)
                cache.write(key, {"texts": cache.pack_texts([found, report.as_text("json"), names])})
    return report


def _is_repeatable(job: Job, probes: Sequence[Probe]) -> bool:
    """Whether files on this machine decide the report, and no object and no other code."""
    settings = job.settings
    given = (job.given_corpus, job.given_baseline, job.earlier, settings.model, settings.classifier)
    return (
        settings.cache
        and all(item is None for item in given)
        and settings.adapter in (None, *SELF_CONTAINED)
        and not settings.allow_pickle
        and all(isinstance(name, str) for name in job.checkpoints)
        and all(type(probe).__module__.startswith(own_probes.__name__ + ".") for probe in probes)
    )


def _state(inputs: Sequence[Path], searched: Sequence[Path], outputs: Collection[Path]) -> str | None:
    """None if an input is a pipe or a download, which only reading would show to be the same."""
    if any(str(path) == STANDARD_STREAM or str(path).startswith(hub.PREFIX) for path in inputs):
        return None
    inputs = [*inputs, *filter(os.path.exists, searched)]
    ours = {Path(os.path.realpath(path)) for path in (*outputs, cache.folder())}
    try:
        if any(path.exists() and not (path.is_file() or path.is_dir()) for path in inputs):
            return None
        files = [path for path in inputs if path.is_file()]
        folders = {
            path.resolve() for path in (*filter(Path.is_dir, inputs), *(file.parent for file in files))
        }
        names = [
            str(path)
            for folder in sorted(folders)
            for path in sorted(folder.glob("[!.]*"))
            if path not in ours
        ]
        return digest(names, [(str(path.resolve()), file_sha256(path)) for path in files])
    except (OSError, ValueError, InputError):
        return None
