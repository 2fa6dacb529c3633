"""`probe cache`."""

from typing import Annotated

import typer

from vaeprobe.utils import cache


def register(app: typer.Typer) -> None:
    app.command("cache", rich_help_panel="Setup")(show_cache)


def show_cache(clear: Annotated[bool, typer.Option("--clear", help="Delete every entry.")] = False) -> None:
    """Show the size of the cache, or clear it."""
    entries, size = cache.size()
    if clear:
        cache.clear()
    print(f"{'Deleted ' if clear else ''}{entries:,} entries, {size / 1e6:,.1f} MB, in {cache.folder()}")
