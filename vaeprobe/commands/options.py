"""The options that commands share, each defined once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

Command = Callable[..., None]


class Option(NamedTuple):
    type: Any
    metavar: str | None
    help: str
    panel: str


OPTIONS = {
    "data": Option(
        str, "PATH", "A folder with train, valid and test files, or one file to evaluate on.", "Data"
    ),
    "split": Option(str, "test|valid", "The split that is evaluated (default: test).", "Data"),
    "train": Option(
        str, "FILE", "Labelled rows for classifiers and baselines, when --data is one file.", "Data"
    ),
    "text_column": Option(
        str, "NAME", "The text's column, by name or number, when a table is ambiguous.", "Data"
    ),
    "label_column": Option(str, "NAME", "The label's column, by name or number, or `none`.", "Data"),
    "limit": Option(int, "N", "Evaluate this many rows, the same ones for any seed.", "Data"),
    "full": Option(bool, None, "Every row, with the papers' sample counts.", "Data"),
    "vocab": Option(str, "FILE", "The vocabulary, or the training file to rebuild it from.", "Model"),
    "adapter": Option(str, "NAME", "A family's name, or your own MODULE:FACTORY.", "Model"),
    "set": Option(list[str], "NAME=VALUE", "What the files do not show, such as pooling=max.", "Model"),
    "device": Option(str, "auto|cpu|cuda|mps", "Where the model runs (default: auto).", "Model"),
    "precision": Option(
        str, "float32|bf16|int8", "Round the output layer for speed; this moves the numbers.", "Model"
    ),
    "allow_pickle": Option(bool, None, "Unpickle the checkpoint, which can run its code.", "Model"),
    "trust_remote_code": Option(bool, None, "Run the code that comes with a Hub model.", "Model"),
    "use": Option(
        str, "z|mu", "A sample or the mean (default: z; ssl also takes both, its default).", "Method"
    ),
    "decode": Option(str, "beam|greedy|sample", "How text is decoded (default: beam).", "Method"),
    "beam_width": Option(int, "N", "The width of the beam (default: 5).", "Method"),
    "baseline": Option(
        str, "CHECKPOINT", "A language model, or `self` for the own marginal (default).", "Method"
    ),
    "length": Option(
        int, "N", "Draw the curve for documents of N words (default: a common length).", "Method"
    ),
    "samples": Option(
        int, "N", "Importance samples a row (default: 64 for gains, 500 for the bound).", "Method"
    ),
    "per_class": Option(str, "5,50,all", "Labels a class (default: 5,50,500,5000,all).", "Method"),
    "group": Option(list[str], "MODEL[/VARIANT]", "Once per checkpoint; equal names are seeds.", "Method"),
    "classifier": Option(str, "NAME", "A Hugging Face classifier (default: a bag of words).", "Method"),
    "label_map": Option(list[str], "ITS=OURS", "Map a classifier's label to the corpus's.", "Method"),
    "text": Option(
        list[str], "TEXT", "A sentence of your own in place of the corpus; repeat for more.", "Data"
    ),
    "seed": Option(int, "N", "The seed of all sampling (default: 0).", "Method"),
    "no_cache": Option(bool, None, "Neither read nor write the cache.", "Method"),
    "config": Option(Path, "FILE", "The config (default: probe.toml or pyproject.toml here).", "Data"),
}

COMMON = (
    *("data", "split", "train", "text_column", "label_column", "limit", "full", "config"),
    *(
        "vocab",
        "adapter",
        "set",
        "device",
        "precision",
        "allow_pickle",
        "trust_remote_code",
        "seed",
        "no_cache",
    ),
)
DECODING = ("use", "decode", "beam_width")

Checkpoints = Annotated[
    list[str] | None,
    typer.Argument(metavar="[CHECKPOINT]...", help="Files, run folders or ref:PRESET.", show_default=False),
]


def with_options(*names: str, table: dict[str, Option] = OPTIONS) -> Callable[[Command], Command]:
    """Give a command the named options. It receives them in `**options`: None, or False, where not typed."""

    def decorate(command: Command) -> Command:
        parameters = list(inspect.signature(command).parameters.values())
        *own, rest = parameters
        added = [_parameter(name, table[name]) for name in names]
        command.__signature__ = inspect.Signature([*own, *added, rest])  # type: ignore[attr-defined]
        return command

    return decorate


def add_command(
    app: typer.Typer, name: str, command: Command, panel: str, summary: str | None = None
) -> None:
    """Register a command that takes `**options`, which typer must not see."""
    *parameters, _ = inspect.signature(command).parameters.values()

    def visible(**arguments: Any) -> None:
        command(**arguments)

    visible.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    visible.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(name, help=summary or command.__doc__, rich_help_panel=panel)(visible)


def _parameter(name: str, option: Option) -> inspect.Parameter:
    flag = option.type is bool
    described = typer.Option(
        f"--{name.replace('_', '-')}",
        metavar=option.metavar,
        help=option.help,
        rich_help_panel=option.panel,
        show_default=False,
    )
    annotation = Annotated[bool if flag else option.type | None, described]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=False if flag else None, annotation=annotation
    )
