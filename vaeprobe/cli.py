"""The `probe` command: find the subcommands, run one, and choose the exit code."""

import io
import os
import sys
import traceback
from typing import Annotated, TextIO

import typer

from vaeprobe.reporting.bars import ProgressBars
from vaeprobe.reporting.terminal import print_error
from vaeprobe.utils.errors import InputError, ProbeError, is_out_of_memory, refused_by_system
from vaeprobe.utils.files import Outlet
from vaeprobe.utils.process import prepare_process
from vaeprobe.utils.progress import shown_by
from vaeprobe.utils.version import __version__

INTERNAL_ERROR = 3
INTERRUPTED = 130


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vaeprobe {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find out what a text VAE has learned. New here? Run `probe demo`, then `probe report CHECKPOINT`."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    # Imported here, so that a probe that cannot be loaded is an error like any other.
    from vaeprobe.commands import cache, compare, demo, doctor, gate, init, probes, show, sweep, train

    for commands in (probes, cache, compare, demo, doctor, gate, init, show, sweep, train):
        commands.register(app)
    return app


def run(arguments: list[str] | None = None) -> int:
    try:
        with shown_by(ProgressBars().stage):
            build_app()(arguments, prog_name="probe")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("VAEPROBE_DEBUG"):
            traceback.print_exc()
        if known := _explained(error):
            print_error(known.cause, known.fix)
            return known.exit_code
        place = traceback.extract_tb(error.__traceback__)[-1]
        print_error(
            f"Internal error: {type(error).__name__}: {error} (at {place.filename}:{place.lineno}).",
            "Unless that is your own adapter's code, please report it. VAEPROBE_DEBUG=1 shows the traceback.",
        )
        return INTERNAL_ERROR
    return 0


def _explained(error: Exception) -> ProbeError | None:
    """The machine can refuse a file or memory at any step, and that is no fault of the program."""
    if isinstance(error, ProbeError):
        return error
    if is_out_of_memory(error):
        return InputError("The memory ran out.", "Lower --limit, --samples or --beam-width, or free some.")
    return refused_by_system(error)


def _sturdy(stream: TextIO | None) -> TextIO:
    """Neither a narrow encoding nor a closed pipe may lose the report or change the exit code."""
    if stream is None:  # closed before we started
        return io.StringIO()
    if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
        outlet = io.BufferedWriter(Outlet(stream.fileno(), "w", closefd=False))
        stream = io.TextIOWrapper(outlet, stream.encoding, line_buffering=True)
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return stream


def main() -> None:
    sys.stdout, sys.stderr = _sturdy(sys.stdout), _sturdy(sys.stderr)
    prepare_process()
    sys.exit(run())
