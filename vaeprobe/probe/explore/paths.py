"""Texts along straight lines in the latent space."""

from collections import Counter
from itertools import pairwise

import numpy as np
import torch

from vaeprobe.corpus import Row
from vaeprobe.probe.explore import Request
from vaeprobe.probe.explore.codes import (
    affordable,
    bag,
    blended,
    codes,
    decoded,
    shifted,
    start_decoding,
    use,
)
from vaeprobe.probe.explore.details import Arithmetic, Interpolation, Line, Sweep, Traversal
from vaeprobe.protocols.distributions import DiagonalGaussian
from vaeprobe.results import Findings, statistics
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.utils.errors import CannotRunError, InputError

SHOWN_PATHS = 2
REACH = 2.0  # standard deviations to either side
MIN_SPREAD_ROWS = 20


def interpolate(study: Study, request: Request) -> Findings[Interpolation]:
    """Between each typed sentence and the next, or between pairs of rows."""
    findings, typed, steps = start_decoding(study), study.given_rows(), request.steps
    if len(typed) == 1:
        raise InputError("An interpolation needs two sentences.", "Give --text twice, or not at all.")
    rows = typed or study.rows(2 * affordable(study, "interpolation", steps))
    if len(rows) < 2:
        raise CannotRunError("an interpolation needs two rows", "Give more rows, or --text twice.")
    starts, ends = (rows[:-1], rows[1:]) if typed else (rows[:-1:2], rows[1::2])
    pairs = study.latents([row for pair in zip(starts, ends, strict=True) for row in pair], use(study))
    along = torch.linspace(0, 1, steps)
    z = blended(torch.stack([1 - along, along], 1), pairs.unflatten(0, (-1, 2)))
    texts = study.decode(z.flatten(0, 1), [row for row in starts for _ in range(steps)])
    paths = [texts[first : first + steps] for first in range(0, len(texts), steps)]
    lines = [Line(start.text, end.text, path) for start, end, path in zip(starts, ends, paths, strict=True)]
    findings.details = Interpolation(**decoded(study), paths=lines[: None if typed else SHOWN_PATHS])

    findings.add("explore.path_distinct", statistics.mean([len(set(path)) for path in paths]), starts)
    bags = [[bag(study, text) for text in path] for path in paths]
    direct, moves = np.array([_apart(path[0], path[-1]) for path in bags]), _moves(bags)
    if not direct.any():
        reason = "the two ends of every path decode to the same words"
        findings.skip(("explore.smoothness", "explore.largest_step"), reason)
        return findings
    findings.add("explore.smoothness", statistics.ratio(direct, moves.sum(1)).within(0, 1), starts)
    findings.add("explore.largest_step", statistics.ratio(moves.max(1), moves.sum(1)).within(0, 1), starts)
    if len(bags) >= steps:
        unrelated = [
            [path[0], *(bags[(index + step) % len(bags)][step] for step in range(1, steps - 1)), path[-1]]
            for index, path in enumerate(bags)
        ]
        floor = statistics.ratio(direct, _moves(unrelated).sum(1))
        findings.add("explore.smoothness_unrelated", floor.within(0, 1), starts)
    return findings


def traverse(study: Study, request: Request) -> Findings[Traversal]:
    """One sentence's code, with one dimension at a time swept over the range that the corpus uses."""
    findings, typed = start_decoding(study), study.given_rows()
    if len(typed) > 1:
        raise InputError("A traversal starts from one sentence.", "Give --text once, or not at all.")
    row = (typed or study.rows(1))[0]
    code = codes(study, [row])[0]
    centres, spreads, activity = _ranges(study, row)
    if beyond := [dimension for dimension in request.dimension if dimension >= len(code)]:
        raise InputError(f"There is no dimension {beyond[0]}.", f"Give 0 to {len(code) - 1}.")
    chosen = list(dict.fromkeys(request.dimension))
    chosen = chosen or activity.argsort(descending=True, stable=True)[: request.count].tolist()
    values = centres[chosen, None] + spreads[chosen, None] * torch.linspace(-REACH, REACH, request.steps)
    shifts = torch.zeros(*values.shape, len(code))
    shifts[torch.arange(len(chosen)), :, chosen] = values.float() - code[chosen, None]
    copies = [row] * values.numel()
    texts = iter(study.decode(shifted(study, copies, shifts.flatten(0, 1)), copies))
    sweeps = [
        Sweep(dimension, float(code[dimension]), line, [next(texts) for _ in line])
        for dimension, line in zip(chosen, values.tolist(), strict=True)
    ]
    findings.details = Traversal(**decoded(study), source=row.text, sweeps=sweeps)
    return findings


def arithmetic(study: Study, request: Request) -> Findings[Arithmetic]:
    findings = start_decoding(study)
    rows = study.given_rows() or study.read().shuffled[:3]
    if len(rows) not in (2, 3):
        raise InputError("Arithmetic needs two or three sentences.", "Give --text two or three times.")
    formulas: dict[str, tuple[float, ...]] = {"A": (1, 0, 0), "B": (0, 1, 0)}
    if len(rows) == 3:
        formulas |= {"C": (0, 0, 1), "A - B + C": (1, -1, 1), "(A + B + C) / 3": (1 / 3, 1 / 3, 1 / 3)}
    else:
        formulas |= {"A + B": (1, 1, 0), "A - B": (1, -1, 0), "(A + B) / 2": (0.5, 0.5, 0)}
    z = blended(torch.tensor([*formulas.values()])[:, : len(rows)], study.latents(rows, use(study))[None])[0]
    sources = [*rows, *[rows[0]] * (len(formulas) - len(rows))]
    results = dict(zip(formulas, study.decode(z, sources), strict=True))
    findings.details = Arithmetic(**decoded(study), sources=[row.text for row in rows], results=results)
    return findings


def _ranges(study: Study, row: Row) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each dimension's centre, its spread under z, and how much the text moves it."""
    rows, prior = study.read().shuffled[:DECODED_ROWS], study.info.prior
    if len(rows) >= MIN_SPREAD_ROWS:
        posterior = study.posterior(rows).units.double()
        variance, centre = torch.var_mean(posterior.mean.flatten(1), dim=0)
        return centre, (variance + posterior.variance().mean(0)).sqrt(), variance
    posterior = study.posterior([row]).units.double()
    if prior is None or not isinstance(posterior, DiagonalGaussian) or not study.info.regularised:
        raise CannotRunError("without a prior, only a corpus can show each dimension's range", "Give --data.")
    moments = DiagonalGaussian.of_prior(prior, posterior.latent)
    return moments.mean.flatten(), moments.variance()[0].sqrt(), posterior.rate(prior).sum(0)


def _apart(one: Counter[str], other: Counter[str]) -> int:
    """Words to add and remove. It is a metric, so no path is shorter than the direct one."""
    return (one - other).total() + (other - one).total()


def _moves(paths: list[list[Counter[str]]]) -> statistics.Floats:
    return np.array([[_apart(*step) for step in pairwise(path)] for path in paths], dtype=np.float64)
