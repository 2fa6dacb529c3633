"""`probe init`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from vaeprobe.api.catalogue import own_options
from vaeprobe.api.init_config import starter_config
from vaeprobe.api.job import Job, plan
from vaeprobe.commands.gate import NOT_FOR_RULES, PANEL
from vaeprobe.commands.jobs import given_options
from vaeprobe.commands.options import add_command
from vaeprobe.commands.probes import with_probe_options
from vaeprobe.gate.starter import workflow_text
from vaeprobe.reporting.terminal import print_notes
from vaeprobe.settings.config import Config, config_in, consent_mark
from vaeprobe.utils import consent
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
        texts[config], warnings, consented = starter_config(job, config, "split" in given)
        notes = [*job.notes, *warnings, *_shadowed(config)]
        if consented:
            consent.give(consent_mark(config, texts[config]))
        else:
            notes.append(f"The report names code to run. If you trust it, add --config {config} once.")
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
    with suppress(InputError):
        if config == Path("probe.toml") and config_in(Path("pyproject.toml"), own_options()):
            return [
                "From now on, probe.toml is read in place of [tool.probe] in pyproject.toml. Move any rules over."
            ]
    return []
