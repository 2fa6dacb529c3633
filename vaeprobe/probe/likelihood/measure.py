import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.engine import noise
from vaeprobe.engine.batching import alike, batches
from vaeprobe.engine.importance import expected_losses, log_prior
from vaeprobe.probe.likelihood import Details
from vaeprobe.probe.likelihood.bound import add_bound
from vaeprobe.protocols import why_not
from vaeprobe.protocols.bags import BagModel
from vaeprobe.protocols.codebook import Quantised
from vaeprobe.protocols.distributions import Distribution
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.study import ENCODED_ROWS, Study
from vaeprobe.utils import cache

ACTIVE_VARIANCE = 0.01  # Burda et al. (2015)
RATE_SAMPLES = 32  # for a prior that has no closed-form KL
CODES_PER_ENTRY = 5  # with fewer, even a codebook that is used evenly has unused entries
BLOCK_ROWS = 256

_BOUNDS = tuple(f"likelihood.{name}" for name in ("elbo_nll", "iw_nll", "iw_ppl", "iw_ppl_word"))


def measure(study: Study) -> Findings[Details]:
    rows = study.rows(ENCODED_ROWS)
    findings = Findings(details=Details(dimensions=study.posterior(rows).units.latent.numel()))
    rate = _add_latent_metrics(findings, study, rows)
    unasked = "only the rate was asked for: name the probe likelihood" * study.purpose.rate_only
    if reason := why_not(study.model, "score") or unasked:
        findings.skip(("likelihood.reconstruction", *_BOUNDS), reason)
        return findings

    count, samples = study.effort.reconstruction_work(rows)
    rows = rows[:count]
    reconstruction = _reconstruction(study, rows, samples if study.info.has_latent else None)
    findings.add("likelihood.reconstruction", statistics.mean(reconstruction), rows)
    if rate is None:
        findings.skip(_BOUNDS, findings.skipped["likelihood.rate"])
    elif study.info.sees_source or study.info.told_length or study.has_slots:
        findings.skip(
            _BOUNDS, "the decoder is told about the text apart from z, so nothing bounds its likelihood"
        )
    else:
        elbo = reconstruction + rate[: len(rows)]
        findings.add("likelihood.elbo_nll", statistics.mean(elbo), rows)
        add_bound(findings, study, rows, elbo)
    return findings


def _add_latent_metrics(findings: Findings, study: Study, rows: list[Row]) -> Floats | None:
    """Adds what needs only the encoder, and returns each row's KL if there is one."""
    posterior, prior = study.posterior(rows).double(), study.info.prior
    if isinstance(posterior.units, Quantised):
        _add_codebook_use(findings, posterior.units, rows)
    if not study.info.has_latent:
        names = ("rate", "active_units", "mutual_information")
        findings.skip((f"likelihood.{name}" for name in names), "the model has no latent")
        return np.zeros(len(rows))
    if isinstance(study.model, BagModel):
        findings.skipped["likelihood.active_units"] = "the latent is a bag of words"
    elif not study.info.has_mean:
        findings.skipped["likelihood.active_units"] = "the file holds samples of z, whose noise would count"
    elif len(rows) > 1:
        findings.add_value(
            "likelihood.active_units", int((_variance_of_means(posterior) > ACTIVE_VARIANCE).sum()), rows
        )
    else:
        findings.skipped["likelihood.active_units"] = "one row has no variance"
    if not posterior.has_rate:
        findings.skip(
            ("likelihood.rate", "likelihood.mutual_information"), "the encoder gives no Gaussian variance"
        )
        return None
    _add_mutual_information(findings, study, rows[:ENCODED_ROWS])
    if prior is None:
        findings.skipped["likelihood.rate"] = study.info.no_prior
        return None
    if not study.info.regularised:
        findings.warnings.append(
            "The model was trained without a KL term, so its rate and its bounds mean little."
        )

    per_dimension = posterior.rate(prior)
    rate = per_dimension.sum(1)
    if prior.log_density is None:
        findings.add_series("likelihood.kl_per_dimension", per_dimension.mean(0).tolist())
    else:
        streams = noise.streams(rows, study.settings.seed, "rate")
        for block in batches([1] * len(rows), BLOCK_ROWS, posterior.slot_counts):
            part = posterior.take(block).near(study.info.device)
            z = part.sample(noise.source(streams[block], part.device), RATE_SAMPLES)
            # Only the prior's departure from the one with a closed form is sampled.
            closed = part.prior_like(prior).log_density(z).mean(1).cpu() if part.has_density else -rate[block]
            rate[block] += closed - log_prior(study.model, z, part).mean(1).cpu()
    findings.add("likelihood.rate", statistics.mean(rate).within(0), rows)
    return rate.numpy()


def _variance_of_means(posterior: Distribution) -> Tensor:
    """By dimension. A slot is compared with the other texts' slots at its place, which may have a mean of its own."""
    means = posterior.units.mean.flatten(1)
    if posterior.slot_counts is None:
        return means.var(0)
    places = torch.cat([torch.arange(count) for count in posterior.slot_counts])
    sizes = places.bincount()[:, None]
    centres = means.new_zeros(len(sizes), means.shape[1]).index_add(0, places, means) / sizes
    return (means - centres[places]).square().sum(0) / (sizes - 1).sum()


def _add_codebook_use(findings: Findings, units: Quantised, rows: list[Row]) -> None:
    shares, size = (
        units.codes.unique(return_counts=True)[1] / units.codes.numel(),
        int(units.codebook_size.max()),
    )
    findings.add_value("likelihood.codebook_use", len(shares) / size, rows)
    findings.add_value("likelihood.codebook_perplexity", math.exp(-(shares * shares.log()).sum()), rows)
    if units.codes.numel() < CODES_PER_ENTRY * size:
        findings.warnings.append(
            f"The rows hold only {units.codes.numel():,} codes for a codebook of {size:,}, so more rows would "
            "show more of it in use."
        )


def _add_mutual_information(findings: Findings, study: Study, rows: list[Row]) -> None:
    """The mean of log q(z | x) − log (1/N) Σ q(z | x'), one z per row. It cannot exceed log N.

    As in the rate, the number of slots is taken as given: N counts the rows that have equally many.
    """
    posterior, streams = study.posterior(rows).double(), noise.streams(rows, study.settings.seed, "z")
    groups = alike(posterior.slot_counts or [0] * len(rows))

    def compute() -> cache.Arrays:
        values = np.empty(len(rows))
        for group in groups:
            shares = _log_shares(posterior.take(group).near(study.info.device), streams[group])
            values[group] = shares.cpu().numpy() + math.log(len(group))
        return {"values": values}

    ceiling = sum(len(group) / len(rows) * math.log(len(group)) for group in groups)
    estimate = statistics.mean(study.cached(("information", study.signature(rows)), compute)["values"])
    estimate = replace(estimate, value=max(estimate.value, 0.0))  # noise can take a true 0 below it
    findings.add("likelihood.mutual_information", estimate.within(0, ceiling), rows)
    findings.add_value("likelihood.mutual_information_ceiling", ceiling, rows)


def _log_shares(posterior: Distribution, streams: NDArray[np.uint64]) -> Tensor:
    """log q(z | x) − log Σ q(z | x') at one z of each document x."""
    if not posterior.has_density:  # a discrete code is shared evenly by the documents that have it
        _, codes, counts = posterior.mean.flatten(1).unique(dim=0, return_inverse=True, return_counts=True)
        shares: Tensor = -counts[codes].double().log()
        return shares
    z, own = (
        part[:, 0] for part in posterior.sample_with_density(noise.source(streams, posterior.device), 1)
    )
    parts = []
    for first in range(0, len(z), BLOCK_ROWS):
        densities = posterior.log_density_of_each(z[first : first + BLOCK_ROWS])  # [block, documents]
        densities.diagonal(first).copy_(own[first : first + BLOCK_ROWS])
        parts.append(densities.log_softmax(1).diagonal(first).clone())
    return torch.cat(parts)


def _reconstruction(study: Study, rows: list[Row], samples: int | None) -> Floats:
    def compute() -> cache.Arrays:
        totals = np.zeros(len(rows))
        for indices, chunk in study.documents(rows).chunks("Scoring reconstructions", samples or 1):
            totals[indices] = expected_losses(study.model, chunk, samples).sum(1).numpy()
        return {"totals": totals}

    return study.cached(("reconstruction", samples, study.use, study.signature(rows)), compute)["totals"]
