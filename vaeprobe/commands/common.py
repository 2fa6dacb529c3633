"""From typed options to a job."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vaeprobe.settings.config import read_config
from vaeprobe.utils.errors import InputError

if TYPE_CHECKING:
    from vaeprobe.api.job import Job


def job_from(command: str, checkpoints: Any, options: dict[str, Any], outputs: Sequence[Path] = ()) -> "Job":
    """`options` are those of `commands.options.OPTIONS`. What they leave out comes from the config."""
    from vaeprobe.api.job import plan

    given = {
        name: value
        for name, value in options.items()
        if value is not None and value is not False and value != []
    }
    if given.pop("no_cache", False):
        given["cache"] = False
    if given.get("use") == "both" and command != "ssl":
        raise InputError("Only `probe ssl` takes --use both.", "Give --use z or --use mu.")
    config = read_config(given.pop("config", None))
    return plan(command, checkpoints, given, config=config, outputs=outputs)
