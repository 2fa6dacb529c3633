"""From what the user names to one weights file, or the folder of a model that is saved as several."""

import re
from dataclasses import replace
from pathlib import Path

from vaeprobe.adapters.loading.hub import REPOSITORY, download, full_name, refuse_remote_lora
from vaeprobe.adapters.loading.other_formats import refuse_lora, refuse_other_formats
from vaeprobe.adapters.loading.source import Source, read_json
from vaeprobe.reference_models import bundled_path
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import expanded

WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".pytorch", ".safetensors")
SAVED_OUTPUT_SUFFIXES = (".npz", ".npy", ".json", ".jsonl", ".tsv", ".csv")
LANGVAE_FILES = ("encoder_cfg.json", "decoder_cfg.json", "encoder.pt", "decoder.pt")
BUNDLED_PREFIX = "ref:"
HUB_PREFIX = "hf:"
MAX_DEPTH = 3
MAX_FOLDERS = 2000  # looked into per level, so that naming a home folder fails quickly
_WHOLE_FOLDER_MARKS = (
    "encoder_cfg.json",
    "encoder.pkl",
    *(f"checkpoint-{part}-*" for part in ("decoder", "encoder", "full")),
)
# Where a project saves its autoencoder, among base models and generators that look like checkpoints too.
_PROJECT_PLACES = (
    "cola_dlm/cola_vae",
    "cola_vae",
    "saved_latent_models/*/*/model.pt",
    "checkpoints/autoencoder-*/*.pth",
)
_FINAL_NAMES = ("model.pt", "vae_model.pt")  # beside earlier epochs
_COMPANIONS = ("config.pt", "vocab.pt")  # how the names of MOSES's other files end
_TRANSFORMERS_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_GIVE = "Give the path of a weights file or a run folder."


def checkpoints_in(folder: Path) -> list[Path]:
    """The checkpoints directly in a folder. A model saved as several files is listed by one of them."""
    if _is_whole_model(folder):
        marks = (
            sorted(folder.glob(mark), key=_natural_order) for mark in (*_WHOLE_FOLDER_MARKS, "config.json")
        )
        return next(filter(None, marks))
    files = (
        path for path in folder.glob("*") if path.suffix in WEIGHT_SUFFIXES or path.name == "training.bin"
    )
    files = (path for path in files if path.is_file() and not path.name.endswith(_COMPANIONS))
    return sorted(files, key=_natural_order)


def is_sonar_encoder(folder: Path) -> bool:
    config = folder / "config.json"
    return config.is_file() and read_json(config).get("architectures") == ["M2M100Encoder"]


def resolve(source: Source) -> Source:
    path = expanded(source.path)
    try:
        exists = path.exists()
        if path.is_dir():
            next(path.iterdir(), None)  # `glob` would take a folder that may not be read for an empty one
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", _GIVE) from error
    if exists:
        refuse_other_formats(path)
        path = _only_checkpoint(path) if path.is_dir() else path
        if source.model is None:  # the user's class may have a place for LoRA weights
            refuse_lora(path if path.is_dir() else path.parent)
        return replace(source, path=path)
    if source.name.startswith(BUNDLED_PREFIX):
        return replace(source, path=bundled_path(source.name.removeprefix(BUNDLED_PREFIX)))
    if repository := _repository(source.name, path):
        return replace(source, path=_fetch(repository), repository=repository)
    raise InputError(f"The checkpoint {path} does not exist.", _GIVE)


def _is_whole_model(folder: Path) -> bool:
    def holds(patterns: tuple[str, ...]) -> bool:
        return any(any(folder.glob(pattern)) for pattern in patterns)

    return holds(_WHOLE_FOLDER_MARKS) or (holds(("config.json",)) and holds(_TRANSFORMERS_WEIGHTS))


def _only_checkpoint(folder: Path) -> Path:
    """The nearest level that holds any checkpoint decides."""
    level, found = [folder], list[Path]()
    if not checkpoints_in(folder):
        found = [path for pattern in _PROJECT_PLACES for path in sorted(folder.glob(pattern))]
    for _ in range(0 if found else MAX_DEPTH + 1):
        for place in level:
            here = [place] if _is_whole_model(place) else checkpoints_in(place)
            found += [path for path in here if path.name in _FINAL_NAMES][:1] or here
        if found:
            break
        below = (path for place in level for path in place.glob("[!.]*") if path.is_dir())
        level = sorted(below, key=_natural_order)[:MAX_FOLDERS]
    final = [path for path in found if path.name == "final_model"]  # LangVAE's, beside its epochs
    if len(final) == 1 and all(path.parent == final[0].parent for path in found):
        return final[0]
    if len(found) == 2:  # SONAR's two halves are named by the encoder
        found = list(filter(is_sonar_encoder, found)) or found
    for path in [] if found else sorted(folder.glob("[!.]*")):
        refuse_other_formats(path)
    if len(found) != 1:
        names = ", ".join(str(path.relative_to(folder)) for path in found[:6]) or "none"
        more = f" and {len(found) - 6} more" if len(found) > 6 else ""
        raise InputError(
            f"{folder} does not hold exactly one checkpoint (found: {names}{more}).",
            "Name the file, or several to get a row for each." if found else _GIVE,
        )
    return found[0]


def _natural_order(path: Path) -> list[object]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def _repository(name: str, path: Path) -> str | None:
    """The Hub name, unless it looks more like a mistyped path."""
    if name.startswith(HUB_PREFIX):
        return full_name(name.removeprefix(HUB_PREFIX))
    name = full_name(name)
    is_file_name = path.suffix in (*WEIGHT_SUFFIXES, *SAVED_OUTPUT_SUFFIXES, ".bin")
    owner, slash, _ = name.partition("/")
    return (
        name
        if slash and REPOSITORY.fullmatch(name) and not is_file_name and not Path(owner).exists()
        else None
    )


def _fetch(repository: str) -> Path:
    """The cached folder. `transformers` fetches a plain model's other files itself."""
    from huggingface_hub import errors, try_to_load_from_cache

    marks = ["config.json", LANGVAE_FILES[0], "cola_dlm/cola_vae/config.json"]
    try:  # a cached one comes first, so that this works offline
        marks.sort(key=lambda name: not isinstance(try_to_load_from_cache(repository, name), str))
    except errors.HFValidationError as error:
        raise InputError(
            f"{repository} is not the name of a Hub repository.",
            "Write hf:OWNER/NAME. For another revision, download it and name its folder.",
        ) from error
    for mark in marks:
        if file := download(repository, mark):
            for name in LANGVAE_FILES[1:] if mark in LANGVAE_FILES else ():
                download(repository, name, revision=file.parent.name)
            return file.parent
    refuse_remote_lora(repository)
    raise InputError(
        f"The Hub repository {repository} holds neither a LangVAE nor a transformers model.",
        "Download it and name its weights file.",
    )
