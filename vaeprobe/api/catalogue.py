"""The list of probes: the folders under `probe/`, and the packages that an entry point names."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Literal

from vaeprobe import probe as own_probes
from vaeprobe.probe import Probe
from vaeprobe.results.catalogue import Catalogue
from vaeprobe.settings import NAMES, config
from vaeprobe.settings.options import annotations_of
from vaeprobe.utils.errors import InputError

ENTRY_POINTS = "vaeprobe.probes"
VERDICT = "verdict"
COMMANDS = (
    "report",
    "export",
    "doctor",
    "cache",
    "compare",
    "gate",
    "init",
    "show",
    "demo",
    "sweep",
    "train",
)


@cache
def installed() -> Catalogue[Probe]:
    packages = [f"{own_probes.__name__}.{folder.name}" for folder in iter_modules(own_probes.__path__)]
    packages += dict.fromkeys(entry.module for entry in entry_points(group=ENTRY_POINTS))
    probes: dict[str, Probe] = {}
    for package in packages:
        fix = "Correct its declaration (see docs/writing-a-probe.md), or uninstall it."
        try:
            probe = import_module(package).PROBE
        except Exception as error:  # anyone's code
            raise InputError(f"The probe {package} cannot be loaded: {error!r}.", fix) from error
        if not isinstance(probe, Probe) or not probe.name.isidentifier() or not hasattr(probe, "question"):
            raise InputError(f"{package}.PROBE is not a Probe with a name and a question.", fix)
        if probes.setdefault(probe.name, probe) is not probe:
            raise InputError(f"{package} declares a second probe named {probe.name!r}.", fix)
        if probe.name in COMMANDS:
            raise InputError(f"The probe {package} has the name of a command.", fix)
        if taken := annotations_of(probe.options).keys() & NAMES:
            raise InputError(f"The option `{min(taken)}` of {package} has the name of a common one.", fix)
    return Catalogue(sorted(probes.values(), key=lambda probe: probe.rank))


def module_of(probe: Probe, part: Literal["measure", "view"]) -> ModuleType | None:
    """A file of the probe's folder. It is imported only now, since a measurement needs torch."""
    name = f"{type(probe).__module__}.{part}"
    return import_module(name) if part == "measure" or find_spec(name) else None


def with_foundations(names: Sequence[str]) -> list[Probe]:
    """The named probes, each after those that it rests on."""
    found: dict[str, Probe] = {}
    for probe in (installed()[name] for name in names):
        found |= {each.name: each for each in [*with_foundations(probe.rests_on), probe]}
    return list(found.values())


def probe_names(probes: Sequence[str] | str | None) -> list[str] | None:
    """Checked names of probes, from a list or from text with commas."""
    return [installed()[name].name for name in _listed(probes)] or None


def metric_names(metrics: Sequence[str] | str | None) -> tuple[str, ...]:
    """Likewise, of metrics."""
    return tuple(name for name in _listed(metrics) if installed().meaning(name))


def _listed(names: Sequence[str] | str | None) -> list[str]:
    items = [names] if isinstance(names, str) else names or []
    return list(dict.fromkeys(name.strip() for item in items for name in str(item).split(",")))


def own_options() -> list[str]:
    return [name for probe in installed() for name in annotations_of(probe.options)]


def read_config(path: str | Path | None = None) -> config.Config:
    return config.read_config(path, own_options())
