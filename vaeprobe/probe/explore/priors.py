"""The prior: what it writes, and how far the documents' codes are from it."""

import torch
from torch import Tensor

from vaeprobe.engine import noise
from vaeprobe.probe.explore import Request
from vaeprobe.probe.explore.codes import affordable, decoded, numbered, start_decoding
from vaeprobe.probe.explore.details import PriorDistance, PriorSamples
from vaeprobe.protocols import Prior
from vaeprobe.protocols.distributions import DiagonalGaussian
from vaeprobe.protocols.slots import filled
from vaeprobe.results import Findings
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.words import self_bleu
from vaeprobe.utils.errors import CannotRunError

MIN_ROWS = 20
ROWS_PER_DIMENSION = 20  # with fewer, a full covariance is mostly noise and only its diagonal is fitted
BLOCK_ROWS = 1024


def sample(study: Study, request: Request) -> Findings[PriorSamples]:
    """Where the number of slots varies, each sample has as many as one of the corpus's rows."""
    findings = start_decoding(study)
    prior = _prior(study, findings)
    count = max(request.count, study.settings.limit or affordable(study, "prior samples"))
    rows = study.read().shuffled[:count]
    draws = numbered(rows[0], count)
    sources = [draw._replace(text=rows[index % len(rows)].text) for index, draw in enumerate(draws)]
    like = study.posterior(sources)
    z = like.prior_like(prior).sample(noise.source(noise.streams(draws, study.settings.seed, "prior")), 1)
    texts = study.decode(z.view_as(like.mean), sources)
    findings.details = PriorSamples(**decoded(study), texts=texts[: request.count])
    findings.details.use = None

    # Both measures of variety depend on the number of texts, so the corpus must have as many.
    groups = {"sample": texts} | ({"corpus": [row.text for row in rows]} if len(rows) == count else {})
    for name, group in groups.items():
        words, behind = [study.words(text) for text in group], rows if name == "corpus" else count
        findings.add_value(f"explore.{name}_distinct", len(set(group)) / count, behind)
        findings.add_value(f"explore.{name}_length", sum(map(len, words)) / count, behind)
        if count > 1:
            findings.add_value(f"explore.{name}_self_bleu", self_bleu(words), behind)
    return findings


def prior_distance(study: Study, request: Request) -> Findings[PriorDistance]:
    """Always from samples of z: the aggregate posterior is their distribution."""
    findings, rows = Findings(), study.rows(DECODED_ROWS)
    prior = study.posterior(rows[:1]).units.prior_like(_prior(study, findings))
    if not isinstance(prior, DiagonalGaussian):
        raise CannotRunError("the prior is not Gaussian")
    if len(rows) < MIN_ROWS:
        raise CannotRunError(
            f"the aggregate posterior needs {MIN_ROWS} rows or more", "Give a larger corpus."
        )
    z = study.latents(rows, "z")
    if study.has_slots:  # one slot of each row, so that the points are independent
        draws = noise.uniform(noise.streams(rows, study.settings.seed, "slot"), 1)[:, 0]
        z = z[torch.arange(len(z)), (draws * filled(z).sum(1)).long()]
    z = (z.flatten(1).double() - prior.mean.flatten(1)) / prior.variance().sqrt()
    full = len(rows) >= ROWS_PER_DIMENSION * z.shape[1]
    matched = noise.normal(noise.streams(rows, study.settings.seed, "prior"), z.shape[1:])
    for suffix, points in (("", z), ("_floor", matched)):
        findings.add_value(f"explore.prior_kl{suffix}", _gaussian_kl(points, full), rows)
        findings.add_value(f"explore.prior_mmd{suffix}", _mmd(points), rows)
    findings.add_series("explore.prior_mean", z.mean(0).tolist())
    findings.add_series("explore.prior_spread", z.std(0).tolist())
    findings.details = PriorDistance("full" if full else "diagonal")
    return findings


def _prior(study: Study, findings: Findings) -> Prior:
    prior = study.info.prior
    if prior is None:
        raise CannotRunError("the model has no prior")
    if prior.log_density is not None:
        raise CannotRunError("the prior is not Gaussian, and a density alone cannot be sampled")
    if not study.info.regularised or not study.has_density:
        findings.warnings.append("No KL term held the codes to the prior, so it may say nothing about them.")
    return prior


def _gaussian_kl(points: Tensor, full: bool) -> float:
    """KL(a Gaussian with the points' moments ‖ N(0, I)), which the points' own KL cannot be under."""
    variances = torch.linalg.eigvalsh(torch.atleast_2d(points.T.cov())) if full else points.var(0)
    return float((points.mean(0).square().sum() + (variances - 1 - variances.log()).sum()) / 2)


def _mmd(points: Tensor) -> float:
    """Unbiased, against N(0, I), with the kernel exp(−‖a − b‖² / d). The prior's terms have closed forms."""
    count, size = points.shape
    total = sum(
        (-torch.cdist(block, points).square() / size).exp().sum() for block in points.split(BLOCK_ROWS)
    )
    across = (size / (size + 2)) ** (size / 2) * (-points.square().sum(1) / (size + 2)).exp().mean()
    return float((total - count) / (count * (count - 1)) - 2 * across + (size / (size + 4)) ** (size / 2))
