"""The named columns of a file of saved outputs: NumPy arrays, JSON, JSON Lines, or a table with a header."""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.lib import format as npy
from torch import Tensor

from vaeprobe.adapters.loading.locating import WEIGHT_SUFFIXES
from vaeprobe.adapters.loading.size_limits import check_unpacked_size
from vaeprobe.adapters.loading.source import Source
from vaeprobe.corpus.decoding import decode, read_bytes
from vaeprobe.corpus.lines import read_lines
from vaeprobe.corpus.records import json_lines
from vaeprobe.corpus.table import Choice, Origin
from vaeprobe.utils.errors import CheckFailedError, InputError, ProbeError

_DUMPED_TEXT = "target_sents"  # in Sentence-VAE's dump of sampled latents, each with its end token
NAMES = {
    "mean": ("mean", "mu", "z_mean", "latent", "embedding", "z"),
    "logvar": ("logvar", "log_var", "log_variance", "z_log_var", "z_logvar", "logv"),
    "label": ("label", "y", "class"),
    "text": ("text", "source", "sentence", "input", "original", _DUMPED_TEXT),
    "reconstruction": ("reconstruction", "reconstructed", "output", "prediction", "decoded"),
    "split": ("split",),
}
_SPREAD = re.compile(
    r"(?<![a-z])(log)?(std(dev)?|sd|sigma|var(iance)?|cov|scale|precision|kappa)s?(?![a-z])", re.I
)
_NUMBERED = re.compile(r"(.*?[^\W\d_])[ _.-]?(\d{1,9})")
_EXPORTED = ("token_nll", "token_offsets", "z")
_SHAPE = "Save an .npz with `mean` (and `logvar`, `label`), or `text` and `reconstruction`: see docs/checkpoints.md."


def read_columns(source: Source, origin: Origin) -> tuple[dict[str, Any], bool]:
    """The columns by their usual names, all of one length, and whether `mean` holds samples of z instead."""
    path = source.path
    if origin.suffix in (".npz", ".npy"):
        saved = _by_document(_arrays(path, source.allow_pickle, origin), origin)
    elif origin.suffix in WEIGHT_SUFFIXES:
        saved = tensor_columns(source.weights.content)
    else:
        text = decode(read_bytes(path, origin), origin)
        if not text.strip():
            raise origin.error("it is empty", _SHAPE)
        saved = _joined({".jsonl": _records, ".json": _lists}.get(origin.suffix, _table)(text, origin))
    chosen = {usual: name for usual, names in NAMES.items() if (name := _match(saved, names))}
    columns = {usual: saved[name] for usual, name in chosen.items()}
    if "mean" not in columns and not {"text", "reconstruction"} <= columns.keys():
        raise InputError(
            f"{path} holds neither latents nor reconstructions (found: "
            f"{', '.join(list(saved)[:8]) or 'no names'}).",
            f"{_SHAPE} A corpus goes after --data.",
        )
    if unused := [name for name in saved if name not in (*chosen.values(), *_EXPORTED)]:
        origin.notes.append(f"Not used: {', '.join(unused[:8])}.")
    for name in unused if "mean" in columns and "logvar" not in columns else ():
        if _SPREAD.search(name) or _has_shape_of(saved[name], columns["mean"], origin):
            raise InputError(
                f"{path} has {name!r} but no `logvar`, so z would be taken for its mean.",
                f"Save the log of the variance as `logvar`. If the encoder is deterministic, leave out {name!r}.",
            )
    sizes = {
        chosen[usual]: len(column) if getattr(column, "ndim", 1) else 0 for usual, column in columns.items()
    }
    if len(set(sizes.values())) > 1 or not all(sizes.values()):
        found = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
        raise InputError(f"The columns of {path} need one entry per document; they have: {found}.", _SHAPE)
    return columns, chosen.get("text") == _DUMPED_TEXT


def tensor_columns(content: Any) -> dict[str, Any]:
    """What `torch.save` wrote, if that is a flat dictionary with latents, and so no network's weights."""
    if not isinstance(content, Mapping) or not all(
        isinstance(name, str) and "." not in name and not isinstance(value, Mapping)
        for name, value in content.items()
    ):
        return {}
    columns = {
        name: value.detach().to(torch.float32 if value.is_floating_point() else torch.int64).numpy()
        if isinstance(value, Tensor)
        else value
        for name, value in content.items()
        if isinstance(value, Tensor | list)
    }
    return columns if _match(columns, NAMES["mean"]) else {}


def slot_counts(column: Any) -> list[int] | None:
    """For latents [slots, size] that are listed one by one, where the number of slots varies."""
    if not isinstance(column, list) or not all(
        isinstance(row, list | np.ndarray) and len(row) for row in column
    ):
        return None
    counts = list(map(len, column))
    return counts if isinstance(column[0][0], list | np.ndarray) and len(set(counts)) > 1 else None


def as_latents(name: str, column: Any, origin: Origin) -> Tensor:
    """[documents, *latent] in float32. Missing slots are filled up with copies of the first."""
    try:
        if counts := slot_counts(column):
            most = max(counts)
            column = [[*row, *[row[0]] * (most - len(row))] for row in column]
        if isinstance(column, list) and isinstance(column[0], str):  # a list in a table's cell
            column = [re.findall(r"[^\s,;\[\]]+", cell) for cell in column]
        with np.errstate(over="ignore"):
            values = torch.from_numpy(np.array(column, dtype=np.float32))
    except (TypeError, ValueError) as error:
        raise origin.error(
            f"`{name}` is not the same count of numbers for every document, each written like -0.5", _SHAPE
        ) from error
    values = values[:, None] if values.dim() == 1 else values
    finite = values.isfinite().flatten(1).all(1)
    if not finite.all():
        raise CheckFailedError(
            f"In {origin.name}, `{name}` is missing, NaN or infinite in row "
            f"{int((~finite).nonzero()[0]) + 1}.",
            "Training may have diverged: use an earlier checkpoint.",
        )
    return values


def _has_shape_of(column: Any, mean: Any, origin: Origin) -> bool:
    """A spread has, whatever its name. A column of single numbers is more likely an id or a score."""
    try:
        first, first_mean = (as_latents("", each[:1], origin) for each in (column, mean))
    except (ProbeError, IndexError):
        return False
    return first.shape == first_mean.shape and first.numel() > 1


def as_strings(name: str, column: Any, origin: Origin) -> list[str]:
    if isinstance(column, np.ndarray):
        column = (column[:, 0] if column.shape[1:] == (1,) else column).tolist()
    if any(isinstance(value, list | dict) for value in column):
        raise origin.error(f"`{name}` has several values per document", "Save one string or number for each.")
    return [_string(value).strip() for value in column]


def _string(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None or value != value else str(value)  # NaN marks a missing value


def _match(saved: Iterable[str], names: Sequence[str]) -> str | None:
    keys = {re.sub(r"[ -]", "_", name.strip().lower()): name for name in saved}
    return next((keys[key] for name in names for key in (name, f"{name}s") if key in keys), None)


def _arrays(path: Path, allow_pickle: bool, origin: Origin) -> dict[str, Any]:
    check_unpacked_size(path)
    try:
        origin.check_size(rows=_claimed_rows(path))
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=allow_pickle)
            return {"mean": content} if isinstance(content, np.ndarray) else dict(content)
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"The arrays that {path} lists do not fit in memory.", "Save fewer rows.") from None
    except Exception as error:  # damaged bytes surface as almost any exception type
        if "Object arrays" in str(error):
            raise InputError(
                f"{path} holds arrays of Python objects (dtype object), which only unpickling can read.",
                "Save texts as np.array(texts, dtype=str). Or, if you trust the file, add --allow-pickle.",
            ) from error
        raise InputError(f"{path} cannot be read as NumPy arrays.", "Save it again with np.savez.") from error


def _by_document(arrays: dict[str, Any], origin: Origin) -> dict[str, Any]:
    """An export lists the slots of all documents in one array, and where each document's start."""
    if (offsets := arrays.pop("slot_offsets", None)) is None:
        return arrays
    latents = [name for name in ("mean", "logvar") if name in arrays]
    is_sound = (
        offsets.ndim == 1 and offsets.size > 1 and offsets.dtype.kind == "i" and (np.diff(offsets) > 0).all()
    )
    if not is_sound or any([offsets[0], offsets[-1]] != [0, *arrays[name].shape[:1]] for name in latents):
        raise origin.error("`slot_offsets` does not divide its latents", "Export it again.")
    return arrays | {name: np.split(arrays[name], offsets[1:-1]) for name in latents}


def _joined(columns: dict[str, Any]) -> dict[str, Any]:
    """With columns of numbers such as z0, z1, ... as one, named z."""
    groups: defaultdict[str, dict[int, str]] = defaultdict(dict)
    strings = [name for usual, names in NAMES.items() if usual not in ("mean", "logvar") for name in names]
    for name in columns:
        if (parts := _NUMBERED.fullmatch(name)) and not _match([parts[1]], strings):
            groups[parts[1]][int(parts[2])] = name
    for stem, names in groups.items():
        if len(names) > 1 and stem not in columns:
            columns[stem] = list(zip(*(columns.pop(name) for _, name in sorted(names.items())), strict=False))
    return columns


def _claimed_rows(path: Path) -> int:
    """From the arrays' headers. A row may take one byte or none, and hundreds once it is a document."""
    with path.open("rb") as file:
        head = file.read(npy.MAGIC_LEN)
        file.seek(0)
        if not head.startswith(b"PK"):
            return _rows(file) if head.startswith(npy.MAGIC_PREFIX) else 0
        with zipfile.ZipFile(file) as archive:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            used = filter(None, (_match(members, names) for names in NAMES.values()))
            return max((_rows(archive.open(members[name])) for name in used), default=0)


def _rows(file: IO[bytes]) -> int:
    first_version = npy.read_magic(file) == (1, 0)
    shape = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(file)[0]
    return int(shape[0]) if shape else 0


def _records(text: str, origin: Origin) -> dict[str, Any]:
    records, places = json_lines(text, origin)
    if odd := [place for place, record in zip(places, records, strict=True) if not isinstance(record, dict)]:
        raise origin.error("this is not a JSON object", _SHAPE, odd[0])
    names = dict.fromkeys(name for record in records for name, value in record.items() if value is not None)
    origin.check_size(rows=len(records), columns=len(names))
    columns = {name: [record.get(name) for record in records] for name in names}
    if (name := _match(columns, NAMES["reconstruction"])) and None in columns[name]:
        raise origin.error(f"record {columns[name].index(None) + 1} has no `{name}`", 'An empty one is "".')
    return columns


def _lists(text: str, origin: Origin) -> dict[str, Any]:
    try:
        saved = {name: value for name, value in json.loads(text).items() if isinstance(value, list)}
    except (ValueError, RecursionError, AttributeError) as error:
        fix = "Write one list for each column, or one object a line in a .jsonl file."
        raise origin.error("it is not one JSON object", fix) from error
    if _DUMPED_TEXT in saved:
        saved[_DUMPED_TEXT] = [str(text).removesuffix("<eos>") for text in saved[_DUMPED_TEXT]]
    return saved


def _table(text: str, origin: Origin) -> dict[str, Any]:
    # The corpus reader finds a header below a title, and the separator, most surely when told the names.
    words = re.findall(r"\w+", text[:5000])
    wanted = (_match(words[::-1], NAMES[usual]) for usual in ("text", "reconstruction"))
    table = read_lines(text, Choice(*wanted), origin)
    for index, cells in table.ragged.items():
        if cells > table.width or cells < table.width - 1:  # an empty last cell is often trimmed away
            problem = f"it has {cells} cells, the header {table.width}"
            raise origin.error(
                problem, "Put quotation marks around a text that holds the separator.", table.places[index]
            )
    return {column.name: list(column.cells) for column in table.columns if column.name}
