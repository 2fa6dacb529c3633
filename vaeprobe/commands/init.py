"""`probe init`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from vaeprobe.api.catalogue import own_options, read_config
from vaeprobe.api.job import Job, plan
from vaeprobe.api.starting import starter_config
from vaeprobe.commands.gate import NOT_FOR_RULES, PANEL
from vaeprobe.commands.jobs import given_options
from vaeprobe.commands.options import add_command
from vaeprobe.commands.probes import with_probe_options
from vaeprobe.gate.starter import workflow_text
from vaeprobe.reporting.terminal import print_notes
from vaeprobe.settings.config import Config
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import check_writable, write_text

WORKFLOW = Path(".github/workflows/probe.yml")


def register(app: typer.Typer) -> None:
    add_command(app, "init", init, PANEL)


@with_probe_options(without=("config", *NOT_FOR_RULES))
def init(
    checkpoint: Annotated[
        str | None,
        typer.Argument(metavar="[CHECKPOINT]", help="One known to be good, or its saved report."),
    ] = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The config to write.")] = Path("probe.toml"),
    github: Annotated[bool, typer.Option("--github", help=f"Also write {WORKFLOW}.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    **options: Any,
) -> None:
    """Write a commented probe.toml, with limits proposed from a good checkpoint."""
    given = given_options(options)
    only_workflow = github and config.is_file() and not checkpoint and not given
    targets = [config] * (not only_workflow) + [WORKFLOW] * github
    for path in targets:
        if os.path.lexists(path) and not force:
            raise InputError(f"{path} already exists.", "Edit it, or add --force to replace it.")
        check_writable(path)
    if config.name == "pyproject.toml" and not only_workflow:
        raise InputError(
            "`probe init` writes a whole file.", "Write probe.toml, and copy it under [tool.probe]."
        )

    texts = {WORKFLOW: workflow_text(config.as_posix())}
    notes: list[str] = []
    if not only_workflow:
        job = _job(checkpoint, given, targets)
        texts[config], notes = starter_config(job, config, "split" in given)
        notes = [*job.notes, *notes, *_shadowed(config)]
    for path in targets:
        write_text(path, texts[path])
    print_notes([*notes, *(f"Wrote {path}." for path in targets), "Read it over, then run `probe gate`."])


def _job(checkpoint: str | None, given: dict[str, Any], outputs: list[Path]) -> Job:
    """No config is read: the one that is there is being replaced."""
    try:
        return plan("init", checkpoint, given, outputs=outputs)
    except InputError:
        if checkpoint:
            raise
        return Job(
            "init",
            [],
            Config().settings(given, own_options()),
            notes=["No checkpoint was named, so no limit is set."],
        )


def _shadowed(config: Path) -> list[str]:
    if config != Path("probe.toml"):
        return []
    try:
        read_config("pyproject.toml")
    except InputError:
        return []
    return [
        "From now on, probe.toml is read in place of [tool.probe] in pyproject.toml. Move any rules over."
    ]
