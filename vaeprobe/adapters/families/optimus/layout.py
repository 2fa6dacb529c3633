"""Finding the files of one Optimus step: two half folders, or the full file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vaeprobe.adapters.loading.source import Source, read_json
from vaeprobe.adapters.loading.tensor_files import read_object
from vaeprobe.adapters.loading.weights import Weights, as_arguments, some
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import digest

HALVES = ("encoder", "decoder")
PART = re.compile(r"checkpoint-(encoder|decoder|full)-(\d+)")
_WEIGHT_FILES = ("pytorch_model.bin", "model.safetensors")


@dataclass(frozen=True)
class Half:
    weights: Weights
    folder: Path | None
    config: dict[str, Any]  # empty without a config.json


@dataclass(frozen=True)
class Saved:
    encoder: Half
    decoder: Half
    arguments: dict[str, Any]
    sha256: str
    files: list[Path]
    notes: list[str]


def steps_in(folder: Path) -> list[str]:
    matches = (PART.fullmatch(path.name) for path in folder.glob("checkpoint-*-*"))
    return sorted({match[2] for match in matches if match}, key=int)


def read_step(source: Source) -> Saved:
    path = source.path.absolute()
    folder = path if path.is_dir() else path.parent
    if part := PART.fullmatch(folder.name):
        root, kind, step = folder.parent, part[1], part[2]
    elif path.is_dir():
        root, kind, step = folder, "", _only_step(source, folder)
    else:  # a full file that was moved or renamed
        root, kind, step = folder, "full", ""
    folders = {half: root / f"checkpoint-{half}-{step}" for half in HALVES}
    full = path if kind == "full" and path.is_file() else root / f"checkpoint-full-{step}" / "training.bin"
    halves = {half: _weights_file(folder) for half, folder in folders.items()}

    if kind == "full" or (not all(halves.values()) and full.is_file()):
        whole = source.weights if full == path else source.read(full)
        if stray := whole.without("encoder.").without("decoder.").tensors:
            raise InputError(
                f"{full} has keys that this family does not have: {some(stray)}.",
                "Ignoring them could change the numbers. Wrap the model yourself and pass --adapter.",
            )
        weights = {half: whole.under(f"{half}.") for half in HALVES}
        files, arguments = [full], whole.arguments
    elif absent := [folders[half] / _WEIGHT_FILES[0] for half in HALVES if not halves[half]]:
        raise InputError(
            f"{source.name} is part of an Optimus model: {absent[0]} is missing.",
            "Keep the encoder's and the decoder's folder side by side, or give "
            "checkpoint-full-N/training.bin.",
        )
    else:
        weights = {half: source.read(file) for half, file in halves.items() if file}
        files, arguments = [item.path for item in weights.values()], {}
    notes = [
        f"Weights: {', '.join(map(str, files))}.",
        *dict.fromkeys(n for w in weights.values() for n in w.notes),
    ]
    saved = [file for folder in folders.values() for file in sorted(folder.glob("training*args.bin"))]
    if not arguments and saved:
        arguments = as_arguments(read_object(saved[0], source.allow_pickle))
        files.append(saved[0])
        notes.append(f"Settings: {saved[0]}.")
    configs = {half: file for half in HALVES if (file := folders[half] / "config.json").is_file()}
    encoder, decoder = (
        Half(weights[half], folders[half], read_json(configs[half]))
        if half in configs
        else Half(weights[half], None, {})
        for half in HALVES
    )
    hashes = list(dict.fromkeys(item.sha256 for item in weights.values()))
    sha256 = hashes[0] if len(hashes) == 1 else digest(*hashes)
    return Saved(encoder, decoder, arguments, sha256, [*files, *configs.values()], notes)


def _only_step(source: Source, folder: Path) -> str:
    steps = steps_in(folder)
    if len(steps) != 1:
        raise InputError(
            f"{source.name} does not hold exactly one Optimus step (found: {', '.join(steps) or 'none'}).",
            f"Name one, such as {source.path / f'checkpoint-decoder-{steps[-1] if steps else 1000}'}.",
        )
    return steps[0]


def _weights_file(folder: Path) -> Path | None:
    return next((folder / name for name in _WEIGHT_FILES if (folder / name).is_file()), None)
