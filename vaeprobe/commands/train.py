"""`probe train`."""

import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vaeprobe.api import training
from vaeprobe.api.catalogue import read_config
from vaeprobe.commands.options import OPTIONS, Option, add_command, options_of, with_options
from vaeprobe.reference_models.families import find_preset, preset_families
from vaeprobe.reporting import blocks, terminal
from vaeprobe.reporting.terminal import make_console, text
from vaeprobe.training.options import TrainOptions
from vaeprobe.utils.errors import InputError

if TYPE_CHECKING:
    from vaeprobe.training.phase import Progress, Watcher

LOG_EVERY_SECONDS = 15

_OPTIONS = {
    "data": Option(str, "PATH", "A folder of splits, one file, hf:OWNER/NAME or generated:reviews.", "Data"),
    "text_column": OPTIONS["text_column"],
    "label_column": OPTIONS["label_column"],
    "vocab": Option(str, "FILE", "One word a line. With --like, that checkpoint's vocabulary.", "Data"),
    "config": OPTIONS["config"],
    **options_of(TrainOptions),
    "no_output_bias": Option(bool, None, "No decoder has one, as the authors train on Yelp.", "Model"),
    "like": Option(str, "CHECKPOINT", "Take its vocabulary, sizes and data, for a baseline.", "Model"),
    "set": Option(list[str], "NAME=VALUE", "A preset's own option; with --like, the checkpoint's.", "Model"),
    "model": Option(str, "FILE.py:CLASS", "The class of the --like checkpoint.", "Model"),
    "tokenizer": Option(str, "PATH_OR_NAME", "The word list of --model.", "Model"),
    "adapter": Option(str, "NAME", "The family of the --like checkpoint.", "Model"),
    "allow_pickle": Option(bool, None, "Unpickle the --like checkpoint, which can run its code.", "Model"),
    "trust_checkpoint": OPTIONS["trust_checkpoint"],
    "device": Option(str, "auto|cpu|cuda|mps", "Where it trains (default: auto).", "Run"),
    "phases": Option(Path, "FOLDER", "Where first phases are kept (default: pretraining/ by --out).", "Run"),
    "max_minutes": Option(float, "N", "Stop after this long; the same command goes on.", "Run"),
    "overwrite": Option(bool, None, "Replace what a run with other settings left at --out.", "Run"),
}


def register(app: typer.Typer) -> None:
    add_command(app, "train", train, "Reference models")


@with_options(*_OPTIONS, table=_OPTIONS)
def train(
    preset: Annotated[str, typer.Argument(help=f"In any letter case: {', '.join(preset_families())}.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The checkpoint (default: PRESET.pt).")
    ] = None,
    **options: Any,
) -> None:
    """Train a reference model. If it is interrupted, the same command resumes it."""
    preset = find_preset(preset)
    options["reset_decoder"] = not options.pop("no_reset_decoder")
    if options["output_bias"] and options["no_output_bias"]:
        raise InputError(
            "--output-bias and --no-output-bias contradict each other.", "Give only one of them."
        )
    options["output_bias"] = False if options.pop("no_output_bias") else options["output_bias"] or None
    options = _with_config(options)
    with _display() as watch:
        result = training.train(preset, out=out or f"{preset}.pt", watch=watch, **options)
    if result.finished:
        path, like = shlex.quote(str(result.path)), options["like"]
        then = (
            f"position {shlex.quote(like)} --baseline {path}"
            if like and preset == "LSTM-LM"
            else f"report {path}"
        )
        terminal.draw([blocks.Paragraph(f"Trained {result.path}."), blocks.Paragraph(f"Next: probe {then}")])


def _with_config(options: dict[str, Any]) -> dict[str, Any]:
    """A config's one data file is there to be evaluated on, so only its `train` or a folder is trained on."""
    configured = read_config(options.pop("config")).values
    options["device"] = options["device"] or configured.get("device")
    options["trust_checkpoint"] |= configured.get("trust_checkpoint", False)
    options["unit"] = options["unit"] or configured.get("unit")
    data = configured.get("train") or configured.get("data")
    if options["data"] or options["like"] or not data or ("train" not in configured and Path(data).is_file()):
        return options
    columns = {name: options[name] or configured.get(name) for name in ("text_column", "label_column")}
    return options | columns | {"data": data}


@contextmanager
def _display() -> Iterator["Watcher"]:
    """On standard error: notes, a line an epoch, and a live bar, or in a log a line now and then."""
    from rich import progress as bars

    console = make_console(stderr=True)
    columns = ("{task.description}", bars.BarColumn(20), "{task.fields[losses]}", bars.TimeRemainingColumn())
    bar = bars.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    tasks: dict[str, bars.TaskID] = {}
    logged = time.monotonic()

    def watch(event: "Progress | str") -> None:
        nonlocal logged
        if isinstance(event, str):
            console.print(text(event, "note"), soft_wrap=True)
            return
        title = f"{event.phase} epoch {event.epoch}/{event.epochs}"
        recent = {name: event.losses[name] for name in ("loss", "rate") if name in event.losses}
        if console.is_terminal:
            if event.phase not in tasks:
                bar.start()  # only now, since loading shows bars of its own
                for earlier in tasks.values():
                    bar.update(earlier, visible=False)
                tasks[event.phase] = bar.add_task(title, completed=event.step, losses="")
            state = {"completed": event.step, "total": event.steps, "losses": _listed(recent)}
            bar.update(tasks[event.phase], description=title, **state)  # type: ignore[arg-type]
        if event.ended:
            loss, valid = event.ended["train"]["loss"], _listed(event.ended["valid"])
            line = f"{title}: train loss {loss:.2f}; valid {valid}"
        elif not console.is_terminal and time.monotonic() - logged > LOG_EVERY_SECONDS:
            line = f"{title}, step {event.step:,}/{event.steps:,}: {_listed(recent)}"
        else:
            return
        console.print(line, soft_wrap=True)
        logged = time.monotonic()

    try:
        yield watch
    finally:
        if tasks:
            bar.stop()


def _listed(losses: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in losses.items())
