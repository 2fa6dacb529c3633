"""`probe paraphrase`."""

from typing import Any

import typer

from vaeprobe.commands.common import job_from
from vaeprobe.commands.options import (
    COMMON,
    DECODING,
    OPTIONS,
    Checkpoints,
    Option,
    add_command,
    with_options,
)
from vaeprobe.commands.outputs import Outputs, with_outputs
from vaeprobe.commands.probes import PANEL

_EDITING = "Editing the bag of --text"
_EDITS = {
    "add": Option(list[str], "WORD", "Put a word into the bag; repeat for more.", _EDITING),
    "remove": Option(list[str], "WORD", "Take a word out of the bag.", _EDITING),
    "replace": Option(list[str], "OLD=NEW", "Put a word in another's place.", _EDITING),
}
_GREEDY = {"decode": OPTIONS["decode"]._replace(help="How text is decoded (default: greedy).")}


def register(app: typer.Typer) -> None:
    add_command(app, "paraphrase", paraphrase, PANEL)


@with_outputs
@with_options(*COMMON, *DECODING, "text", *_EDITS, table=OPTIONS | _GREEDY | _EDITS)
def paraphrase(checkpoints: Checkpoints = None, **options: Any) -> None:
    """Quality, bag use and control of a paraphrase model."""
    outputs = Outputs.take(options)
    edits = {name: options.pop(name) for name in _EDITS}
    job = job_from("paraphrase", checkpoints, options, outputs.paths)
    from vaeprobe.api.paraphrase import run_edited

    outputs.emit(run_edited(job, **edits))
