"""From what was typed to a job."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vaeprobe.api.catalogue import installed, read_config
from vaeprobe.api.job import Job, plan
from vaeprobe.utils.errors import InputError


def job_from(command: str, checkpoints: Any, options: dict[str, Any], outputs: Sequence[Path] = ()) -> Job:
    """What the options leave out comes from the config."""
    given = given_options(options)
    takers = [probe.name for probe in installed() if probe.defaults.get("use") == "both"]
    if given.get("use") == "both" and command not in takers:
        raise InputError(
            f"Only `probe {'`, `probe '.join(takers)}` takes --use both.", "Give --use z or --use mu."
        )
    return plan(command, checkpoints, given, config=read_config(given.pop("config", None)), outputs=outputs)


def given_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that were typed, with --no-NAME as NAME=False."""
    given = {name: value for name, value in options.items() if value not in (None, []) and value is not False}
    return dict(
        (name[3:], False) if name.startswith("no_") else (name, value) for name, value in given.items()
    )
