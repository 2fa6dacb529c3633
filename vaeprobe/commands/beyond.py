"""`probe content`, `probe saliency` and the subcommands of `probe explore`."""

from pathlib import Path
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

_TEXT = {"text": Option(list[str], "TEXT", "A sentence of your own; repeat for more.", "Data")}
_OWN = {
    "steps": Option(int, "N", "Points on each line, with both ends (default: 7).", "Method"),
    "count": Option(int, "N", "How many to show (default: 5).", "Method"),
    "dimension": Option(
        list[int], "N", "A dimension, from 0; repeat for more (default: the most active).", "Method"
    ),
    "to": Option(str, "LABEL", "The wanted label (default: the one after each row's own).", "Method"),
    "strength": Option(float, "X", "How many times the attribute vector is added (default: 1).", "Method"),
    "method": Option(str, "pca|tsne", "How codes are projected (default: pca).", "Method"),
}
_EXPLORE_OPTIONS = {
    **OPTIONS,
    **_TEXT,
    **_OWN,
    "use": Option(str, "z|mu", "A sample or the mean (default: mu).", "Method"),
    "out": Option(Path, "PATH", "Draw the map as a .png, .svg or .pdf file.", "Output"),
}
TOOLS = {
    "interpolate": (
        "Texts between two sentences, and how smoothly they change.",
        ("text", "steps", *DECODING),
    ),
    "traverse": ("Sweep one dimension at a time.", ("text", "dimension", "count", "steps", *DECODING)),
    "arithmetic": ("Decode A - B + C, or sums of two sentences' codes.", ("text", *DECODING)),
    "neighbours": ("The documents with the nearest codes.", ("text", "count", "use")),
    "sample": ("Texts from the prior.", ("count", "decode", "beam_width")),
    "transfer": ("Change the label by an attribute vector.", ("text", "to", "strength", "count", *DECODING)),
    "map": ("The codes in two dimensions, by label, first word and length.", ("method", "use", "out")),
    "prior": ("How far the aggregate posterior is from the prior.", ()),
    "disentanglement": ("MIG and DCI over the label, the first word and the length.", ("use",)),
}


def register(app: typer.Typer) -> None:
    add_command(app, "content", content, PANEL)
    add_command(app, "saliency", saliency, PANEL)
    explore = typer.Typer(no_args_is_help=True, help="What lies between and around codes?")
    for name, (summary, options) in TOOLS.items():
        _add_tool(explore, name, summary, options)
    app.add_typer(explore, name="explore", rich_help_panel=PANEL)


@with_outputs
@with_options(*COMMON, "use")
def content(checkpoints: Checkpoints = None, **options: Any) -> None:
    """How much does z tell about the first word, the length, the other words and the label?"""
    outputs = Outputs.take(options)
    job = job_from("content", checkpoints, options, outputs.paths)
    from vaeprobe.api.runner import run

    outputs.emit(run(job, ["content"]))


@with_outputs
@with_options(*COMMON, "use", "text", table=OPTIONS | _TEXT)
def saliency(checkpoints: Checkpoints = None, **options: Any) -> None:
    """Which words move the posterior, and which words does z move?"""
    outputs = Outputs.take(options)
    job = job_from("saliency", checkpoints, options, outputs.paths)
    from vaeprobe.api.beyond import run_saliency

    outputs.emit(run_saliency(job))


def _add_tool(app: typer.Typer, name: str, summary: str, own_options: tuple[str, ...]) -> None:
    @with_outputs
    @with_options(*COMMON, *own_options, table=_EXPLORE_OPTIONS)
    def command(checkpoints: Checkpoints = None, **options: Any) -> None:
        from vaeprobe.api.explore import run_request
        from vaeprobe.probe.explore import Request
        from vaeprobe.reporting.latent_map import picture_format, save_picture

        outputs, picture = Outputs.take(options), options.pop("out", None)
        given = {key: value for key in _OWN if (value := options.pop(key, None)) is not None}
        request = Request(name, dimensions=tuple(given.pop("dimension", ())), **given)
        if picture:
            picture_format(picture)
        job = job_from(f"explore {name}", checkpoints, options, [*outputs.paths, *filter(None, [picture])])
        report = run_request(job, request)
        outputs.emit(report)
        if picture:
            save_picture(report, picture)

    add_command(app, name, command, "Tools", summary)
