"""The model families that `probe train` knows, and the weights that ship for their presets."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from vaeprobe.utils.errors import InputError, suggest

BUNDLE = Path(__file__).with_name("weights")


@dataclass(frozen=True)
class Family:
    """The names of a family's three modules. Each layer imports the one that is its own."""

    presets: str  # has `PRESETS`, a mapping from names; imports no torch
    training: str  # has `plan(options, rows) -> list[Task]`, one task a phase
    adapter: str  # has `adapt(file, weights, info) -> Encoder`


# The keys are written into checkpoints, so they never change.
FAMILIES = {
    "text-vae": Family(
        presets="vaeprobe.reference_models.presets",
        training="vaeprobe.training.vae",
        adapter="vaeprobe.adapters.native_vae",
    ),
    "paraphraser": Family(
        presets="vaeprobe.reference_models.paraphrase.presets",
        training="vaeprobe.training.paraphrase",
        adapter="vaeprobe.adapters.native_paraphrase",
    ),
}


def preset_families() -> dict[str, str]:
    """Every preset's name, with its family's."""
    return {
        preset: name for name, family in FAMILIES.items() for preset in import_module(family.presets).PRESETS
    }


def find_preset(name: str) -> str:
    """The preset's own spelling of a name given in any letter case."""
    presets = {preset.lower(): preset for preset in preset_families()}
    if name.lower() not in presets:
        raise InputError(f"There is no preset named {name!r}.", suggest(name, presets.values()))
    return presets[name.lower()]


def bundled_path(preset: str) -> Path:
    """The file behind `ref:PRESET`."""
    files = {path.stem.lower(): path for path in BUNDLE.glob("*.pt")}
    if preset.lower() not in files:
        names = [f"ref:{path.stem}" for path in files.values()]
        raise InputError(f"There are no bundled weights named {preset!r}.", suggest(f"ref:{preset}", names))
    return files[preset.lower()]
