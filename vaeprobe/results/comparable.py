"""Whether a metric means the same in two runs. Each carries its settings (`Results.standalone_runs`)."""

from collections.abc import Mapping
from typing import Any

from vaeprobe.results.catalogue import Catalogue, Declaration, Fields
from vaeprobe.results.report import Run
from vaeprobe.utils.errors import InputError


def require_same_settings(name: str, sides: Mapping[str, Mapping[str, Any]], probes: Catalogue) -> None:
    """The part that can be checked before a model runs. `sides` names the two sets of settings."""
    _refuse(name, list(sides), _settings(probes.owner(name), *sides.values()))


def require_comparable(name: str, before: Run, after: Run, probes: Catalogue) -> None:
    sides, probe = [before.checkpoint.name, after.checkpoint.name], probes.owner(name)
    _refuse(name, sides, _settings(probe, before.settings, after.settings))
    _refuse(name, sides, _data(probe, name, before, after))
    _refuse(name, sides, probe.compared_methods(name, before, after))


def vocabularies_differ(before: Run, after: Run) -> bool:
    return len({run.checkpoint.vocabulary_sha256 for run in (before, after)} - {None}) > 1


def _refuse(name: str, sides: list[str], fields: Fields) -> None:
    for field, first, second in fields:
        if first != second:
            shown = ["not set" if value is None else str(value) for value in (first, second)]
            if "sha256" in field:
                shown = [value[:12] for value in shown]
            raise InputError(
                f"{name} cannot be compared: `{field}` is {shown[0]} for {sides[0]} "
                f"and {shown[1]} for {sides[1]}.",
                "Measure both with the same data and settings, or give the checkpoints themselves.",
            )


def _settings(probe: Declaration, *sides: Mapping[str, Any]) -> Fields:
    one, other = (_effective(probe, settings) for settings in sides)
    return [(field, one[field], other[field]) for field in one]


def _effective(probe: Declaration, given: Mapping[str, Any]) -> dict[str, Any]:
    """A default that was typed is the same as one that was not."""
    usual = {"unit": "word", "precision": "float32", "full": False, "use": "z", "decode": "beam"}
    defaults = {**usual, **probe.defaults}
    settings = {**given, **{name: given.get(name) or default for name, default in defaults.items()}}
    settings |= {
        "use": "mu" if settings["use"] == "mu" else "z",
        "beam_width": settings.get("beam_width") if settings["decode"] == "beam" else None,
        "label_map": settings.get("label_map") or None,
    }
    common = {name: settings.get(name) for name in ("split", "full", "limit", "unit", "precision")}
    return common | probe.compared_settings(settings)


def _data(probe: Declaration, name: str, before: Run, after: Run) -> Fields:
    for run in (before, after):
        if run.data is None or run.data.split not in run.data.sha256:
            raise InputError(
                f"{name} cannot be compared: {run.checkpoint.name} does not record its `data`.",
                "Write that report again.",
            )
    assert before.data and after.data
    yield "split", before.data.split, after.data.split
    for split in (before.data.split, *probe.compared_splits(name, before, after)):
        yield f"data.sha256.{split}", before.data.sha256.get(split), after.data.sha256.get(split)
