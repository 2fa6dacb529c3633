"""From rows to codes and from codes to texts, as every tool does it."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.corpus.documents import hash64
from vaeprobe.protocols import needs
from vaeprobe.protocols.codebook import Quantised
from vaeprobe.protocols.sphere import VonMisesFisher
from vaeprobe.results import Findings
from vaeprobe.study import Study


def use(study: Study) -> str:
    return "z" if study.settings.use == "z" else "mu"


def codes(study: Study, rows: list[Row]) -> Tensor:
    """[rows, size]"""
    return study.features(rows, use(study))


def shifted(study: Study, rows: list[Row], shifts: Tensor) -> Tensor:
    """The rows' latents with their `codes` moved by `shifts` [rows, size]. Slots all move alike."""
    z = study.latents(rows, use(study))
    return z + (shifts[:, None] if study.has_slots else shifts.view_as(z))


def blended(weights: Tensor, z: Tensor) -> Tensor:
    """Weighted sums [groups, sums, *latent] of z [groups, terms, *latent], by `weights` [sums, terms].

    Where a term lacks a slot, the sum has the slot of its heaviest term, or like that one has none.
    """
    flat = z.flatten(2)
    lacking = (weights != 0).float() @ flat.isnan().float() > 0
    sums = torch.where(lacking, flat[:, weights.argmax(1)], weights @ flat.nan_to_num())
    return sums.view(*sums.shape[:2], *z.shape[2:])


def start_decoding(study: Study) -> Findings:
    """Refuses a model whose text would not follow a moved code, and warns of one that only partly would."""
    needs.require(study.model, needs.decoder, needs.movable)
    findings = Findings(warnings=moving_warnings(study))
    if study.info.sees_source or (study.info.told_length and not study.has_slots):
        what = "also sees a source" if study.info.sees_source else "is told a source's length"
        findings.warnings.append(f"The decoder {what}, which stays the same while z moves.")
    return findings


def moving_warnings(study: Study) -> list[str]:
    confined = isinstance(study.first_posterior.units, VonMisesFisher | Quantised)
    return ["A code that is moved leaves the sphere or the codebook that the decoder knows."] * confined


def decoded(study: Study) -> dict[str, Any]:
    """The fields of `Decoding`."""
    return vars(study.decoding_method()) | {"use": use(study)}


def affordable(study: Study, work: str, texts: int = 1) -> int:
    """How many rows may each be decoded into so many texts."""
    return study.effort.rows_for(work, texts * study.settings.beam_width)


def numbered(row: Row, count: int) -> list[Row]:
    """Copies of a row, each with noise of its own."""
    return [row._replace(key=hash64(f"copy {number}")) for number in range(count)]


def bag(study: Study, text: str) -> Counter[str]:
    return Counter(study.words(text))
