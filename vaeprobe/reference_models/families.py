"""The model families that `probe train` knows, and the weights that ship for their presets."""

from pathlib import Path

from vaeprobe.reference_models import presets
from vaeprobe.reference_models.paraphrase import presets as paraphrase_presets
from vaeprobe.utils.errors import InputError, suggest

BUNDLE = Path(__file__).with_name("weights")
TEXT_VAE, PARAPHRASER = FAMILIES = ("text-vae", "paraphraser")  # written into checkpoints, so never changed


def preset_families() -> dict[str, str]:
    """Every preset's name, with its family's."""
    return dict.fromkeys(presets.PRESETS, TEXT_VAE) | dict.fromkeys(paraphrase_presets.PRESETS, PARAPHRASER)


def find_preset(name: str) -> str:
    """The preset's own spelling of a name given in any letter case."""
    known = {preset.lower(): preset for preset in preset_families()}
    if name.lower() not in known:
        raise InputError(f"There is no preset named {name!r}.", suggest(name, known.values()))
    return known[name.lower()]


def bundled_path(preset: str) -> Path:
    """The file behind `ref:PRESET`."""
    files = {path.stem.lower(): path for path in BUNDLE.glob("*.pt")}
    if preset.lower() not in files:
        names = [f"ref:{path.stem}" for path in files.values()]
        raise InputError(f"There are no bundled weights named {preset!r}.", suggest(f"ref:{preset}", names))
    return files[preset.lower()]
