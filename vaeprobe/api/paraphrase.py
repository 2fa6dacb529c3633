"""`probe paraphrase`: the probe, and edits of one sentence's bag."""

from collections.abc import Mapping, Sequence
from typing import Any

from vaeprobe.api.job import Job, plan
from vaeprobe.api.runner import run
from vaeprobe.results import Report
from vaeprobe.utils.errors import InputError

Typed = str | Sequence[str] | None


def paraphrase(
    checkpoints: Any = None,
    *,
    add: Typed = None,
    remove: Typed = None,
    replace: Typed | Mapping[str, str] = None,
    **settings: Any,
) -> Report:
    """Quality, bag use and control of a paraphrase model.

    With `text`, shows those sentences alone. `add`, `remove` and `replace` ({old: new}) then edit their bags.
    """
    return run_edited(plan("paraphrase", checkpoints, settings), add, remove, replace)


def run_edited(job: Job, add: Typed, remove: Typed, replace: Typed | Mapping[str, str]) -> Report:
    added, removed, replaced = _words("add", add), _words("remove", remove), _replacements(replace)
    if added or removed or replaced:
        if not job.settings.text:
            raise InputError("An edit needs a sentence whose bag it changes.", 'Give one as --text "...".')
        from vaeprobe.probe.paraphrase.examples import EditSettings

        job.settings = EditSettings(**vars(job.settings), add=added, remove=removed, replace=replaced)
    return run(job, ["paraphrase"])


def _words(option: str, typed: Any) -> tuple[str, ...]:
    items = [] if typed is None else typed if isinstance(typed, list | tuple) else [typed]
    if not all(isinstance(item, str) and item.strip() for item in items):
        raise InputError(f"--{option} cannot be {typed!r}.", "Give one or more words.")
    return tuple(word for item in items for word in item.split())


def _replacements(typed: Typed | Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    if isinstance(typed, Mapping):
        typed = [f"{old}={new}" for old, new in typed.items()]
    pairs = [item.partition("=") for item in _words("replace", typed)]
    for old, equals, new in pairs:
        if not (old and new):
            raise InputError(f"--replace cannot be {old + equals + new!r}.", "Give OLD=NEW, as in dog=cat.")
    return tuple((old, new) for old, _, new in pairs)
