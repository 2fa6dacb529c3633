"""Per-document numbers, for analyses of the user's own."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vaeprobe.api.describing import fitness_warnings, model_warnings, run_notes
from vaeprobe.api.job import Job
from vaeprobe.api.runner import refused, studies
from vaeprobe.corpus import Row
from vaeprobe.engine.devices import true_float32
from vaeprobe.engine.importance import expected_losses
from vaeprobe.protocols import needs, why_not
from vaeprobe.protocols.slots import filled
from vaeprobe.study import Study
from vaeprobe.study.effort import Purpose
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import CannotRunError, InputError
from vaeprobe.utils.files import STANDARD_STREAM, atomic_write, write_text

Latents = NDArray[Any] | list[NDArray[Any]]
_LATENT_FIELDS = ("mean", "logvar", "z", "kappa", "codes")


@dataclass(frozen=True)
class Export:
    """One entry per document, in the order of the input. What the model cannot give is None.

    Where the number of slots varies, each of the latent's fields is a list, with each document's own slots.
    """

    text: list[str]
    label: list[str] | None
    mean: Latents | None
    logvar: Latents | None
    z: Latents | None  # the sample behind the losses and the reconstruction, with use="z"
    token_nll: list[NDArray[np.float32]] | None
    reconstruction: list[str] | None
    notes: list[str]
    kappa: Latents | None = None
    codes: Latents | None = None

    def records(self) -> Iterator[dict[str, Any]]:
        columns = self._columns()
        for index in range(len(self.text)):
            cells = {name: column[index] for name, column in columns.items()}
            yield {
                name: cell.tolist() if isinstance(cell, np.ndarray) else cell for name, cell in cells.items()
            }

    @checked
    def save(self, path: str | Path) -> None:
        """JSON Lines, or arrays for a name that ends in .npz. `-` is standard output."""
        path = Path(path)
        lines = (json.dumps(record, allow_nan=False) + "\n" for record in self.records())
        if str(path) == STANDARD_STREAM:
            for line in lines:
                write_text(path, line)
            return
        with atomic_write(path) as file:
            if path.suffix.lower() == ".npz":
                np.savez_compressed(file, allow_pickle=False, **self._arrays())
            else:
                file.writelines(line.encode() for line in lines)

    def _columns(self) -> dict[str, Any]:
        return {name: column for name, column in vars(self).items() if column is not None and name != "notes"}

    def _arrays(self) -> dict[str, Any]:
        arrays = self._columns()
        if self.token_nll is not None:  # row i is token_nll[token_offsets[i]:token_offsets[i + 1]]
            arrays["token_offsets"] = np.cumsum([0, *map(len, self.token_nll)])
            arrays["token_nll"] = np.concatenate(self.token_nll)
        if isinstance(self.mean, list):  # likewise, by slot_offsets
            arrays |= {name: np.concatenate(arrays[name]) for name in _LATENT_FIELDS if name in arrays}
            arrays["slot_offsets"] = np.cumsum([0, *map(len, self.mean)])
        return arrays


@true_float32()
def export_job(job: Job) -> Export:
    if len(job.checkpoints) > 1:
        raise InputError("An export holds the numbers of one checkpoint.", "Name one.")
    job.locate(job.checkpoints)
    study = next(studies(job, Purpose()))
    try:
        return _collect(
            study, [*model_warnings(study), *fitness_warnings(study), *job.notes, *run_notes(study, job)]
        )
    except CannotRunError as refusal:
        raise refused(job, refusal.cause, refusal.fix) from None


def _collect(study: Study, notes: list[str]) -> Export:
    if study.settings.decode:
        needs.require(study.model, needs.texts, needs.decoder)
    chosen = {row.key for row in study.rows()}
    rows = [row for row in study.read().rows if row.key in chosen]
    encodes = study.info.has_latent and why_not(study.model, "encode") is None
    latents = _latents(study, rows) if encodes else {}
    return Export(
        text=[row.text for row in rows],
        label=[str(row.label) for row in rows] if study.read().labelled else None,
        **{name: latents.get(name) for name in _LATENT_FIELDS},
        token_nll=None if why_not(study.model, "score") else _token_losses(study, rows),
        reconstruction=study.reconstructions(rows) if study.settings.decode else None,
        notes=notes,
    )


def _latents(study: Study, rows: list[Row]) -> dict[str, Latents]:
    posterior = study.posterior(rows)
    tensors, counts = posterior.units.tensors, posterior.slot_counts
    if "codes" in tensors:
        tensors["codes"] = tensors["codes"].long()
    if study.use == "z":
        z = study.latents(rows)
        tensors["z"] = z[filled(z)] if counts else z
    return {
        name: [part.numpy() for part in tensor.split(counts)] if counts else tensor.numpy()
        for name, tensor in tensors.items()
    }


def _token_losses(study: Study, rows: list[Row]) -> list[NDArray[np.float32]]:
    losses = {}
    for indices, chunk in study.documents(rows).chunks("Scoring", 1):
        scored = expected_losses(study.model, chunk, 1 if study.use == "z" else None).float().numpy()
        for index, tokens, values in zip(indices, chunk.tokens, scored, strict=True):
            losses[index] = values[: len(tokens.ids)]
    return [losses[index] for index in range(len(rows))]
