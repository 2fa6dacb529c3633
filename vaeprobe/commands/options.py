"""Typer's options, made from the annotations of `Settings` and of the probes' own dataclasses."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import typer

from vaeprobe.settings import Settings
from vaeprobe.settings.options import Help

Command = Callable[..., None]


class Option(NamedTuple):
    type: Any
    metavar: str | None
    help: str
    panel: str


def options_of(kind: type, defaults: Mapping[str, str] | None = None) -> dict[str, Option]:
    """`defaults` are a probe's own. A switch that is on unless typed becomes --no-NAME."""
    options = {}
    for item in fields(kind):
        for shown in (part for part in get_args(item.type) if isinstance(part, Help)):
            plain = str(item.default) if type(item.default) in (str, int, float) else None
            default = (defaults or {}).get(item.name) or shown.default or plain
            text = shown.text if default is None else f"{shown.text.rstrip('.')} (default: {default})."
            name = f"no_{item.name}" if item.default is True else item.name
            options[name] = Option(_as_typed(item.type), shown.metavar, text, shown.panel)
    return options


def _as_typed(annotation: Any) -> Any:
    """What the command line hands over. The dataclass checks and converts it."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        return _as_typed(get_args(annotation)[0])
    if origin in (tuple, Mapping):
        return list[int] if _as_typed(get_args(annotation)[0]) is int else list[str]
    return annotation if annotation in (bool, int, float) else str


OPTIONS = {
    **options_of(Settings),
    "config": Option(Path, "FILE", "The config (default: probe.toml or pyproject.toml here).", "Data"),
}
COMMON = (
    *(name for name, option in OPTIONS.items() if option.panel != "Method" and name != "text"),
    "seed",
    "no_cache",
)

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
