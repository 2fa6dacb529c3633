import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.engine import noise
from vaeprobe.engine.batching import alike, batches
from vaeprobe.engine.importance import effective_samples, expected_losses, log_prior, log_weights
from vaeprobe.probe.likelihood import Details
from vaeprobe.protocols import END, Tokens, why_not
from vaeprobe.protocols.bags import BagModel
from vaeprobe.protocols.codebook import Quantised
from vaeprobe.protocols.distributions import Distribution
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.study import DECODED_ROWS, ENCODED_ROWS, Study
from vaeprobe.utils import cache

ACTIVE_VARIANCE = 0.01  # Burda et al. (2015)
BOUND_SAMPLES = 500
BOUND_OPERATIONS = 2e12
BOUND_ROWS = (8, 200)  # without --full: the least and the most, as the model's size allows
RECONSTRUCTION_OPERATIONS = 1e12
MAX_RECONSTRUCTION_SAMPLES = 16
RATE_SAMPLES = 32  # for a prior that has no closed-form KL
LOW_EFFECTIVE_SAMPLES = 2.0
CODES_PER_ENTRY = 5  # with fewer, even a codebook that is used evenly has unused entries
BLOCK_ROWS = 256

_BOUNDS = tuple(f"likelihood.{name}" for name in ("elbo_nll", "iw_nll", "iw_ppl", "iw_ppl_word"))


def measure(study: Study) -> Findings[Details]:
    rows = study.rows(ENCODED_ROWS)
    findings = Findings(details=Details(dimensions=study.posterior(rows).units.latent.numel()))
    rate = _add_latent_metrics(findings, study, rows)
    if reason := why_not(study.model, "score"):
        findings.skip(("likelihood.reconstruction", *_BOUNDS), reason)
        return findings

    affordable = study.affordable(RECONSTRUCTION_OPERATIONS, "decoder")
    rows = study.rows(min(max(affordable, DECODED_ROWS), ENCODED_ROWS))
    samples = max(1, min(MAX_RECONSTRUCTION_SAMPLES, min(affordable, ENCODED_ROWS) // len(rows)))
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
        _add_bound(findings, study, rows, elbo)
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
        findings.skipped["likelihood.rate"] = "the model has no prior"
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
            part = posterior.take(block)
            z = part.sample(noise.source(streams[block]), RATE_SAMPLES)
            # Only the prior's departure from the one with a closed form is sampled.
            closed = part.prior_like(prior).log_density(z) if part.has_density else -rate[block, None]
            rate[block] += (closed - log_prior(study.model, z, part)).mean(1)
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
            values[group] = _log_shares(posterior.take(group), streams[group]).numpy() + math.log(len(group))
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
    z, own = (part[:, 0] for part in posterior.sample_with_density(noise.source(streams), 1))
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


def _add_bound(findings: Findings[Details], study: Study, rows: list[Row], elbo: Floats) -> None:
    sampled = study.info.has_latent and study.has_density  # otherwise every importance weight is the same
    bound = _bound(findings, study, rows, elbo) if sampled else elbo
    targets = [study.target(row) for row in rows]
    tokens = [len(item.ids) for item in targets]
    words = list(map(_scored_words, targets))
    findings.details.has_end_token = END in targets[0].word_index
    findings.add("likelihood.iw_nll", statistics.mean(bound), rows)
    per_token = statistics.ratio(bound, tokens)
    findings.add("likelihood.iw_ppl", statistics.exp(per_token), rows)
    findings.add("likelihood.iw_ppl_word", statistics.exp(statistics.ratio(bound, words)), rows)
    if per_token.value > (uniform := math.log(study.model.token_space.size)):
        findings.warnings.append(
            f"The likelihood bound ({per_token.value:.1f} nats a token) is worse than a uniform guess ({uniform:.1f})."
        )


def _scored_words(tokens: Tokens) -> int:
    """The end token counts as one."""
    count = max(tokens.word_index) + 1 if tokens.truncated else len(tokens.words)
    return count + (END in tokens.word_index)


def _bound(findings: Findings[Details], study: Study, rows: list[Row], elbo: Floats) -> Floats:
    """Per-row values whose mean is the bound: the ELBO on all rows, less its gap to the bound on some."""
    samples = (None if study.overview else study.settings.samples) or BOUND_SAMPLES
    affordable = study.affordable(BOUND_OPERATIONS, "decoder", BOUND_SAMPLES, within=BOUND_ROWS)
    subset = rows if study.settings.full else rows[:affordable]

    def compute() -> cache.Arrays:
        result = np.zeros((3, len(subset)))
        for indices, chunk in study.documents(subset).chunks("Importance sampling", samples):
            weights = log_weights(study.model, chunk, samples)
            parts = [math.log(samples) - weights.logsumexp(1), -weights.mean(1), effective_samples(weights)]
            result[:, indices] = torch.stack(parts).numpy()
        return {"result": result}

    bound, own_elbo, effective = study.cached(
        ("bound", samples, study.use, study.signature(subset)), compute
    )["result"]
    findings.details.samples, findings.details.bound_rows = samples, len(subset)
    findings.add_value("likelihood.iw_effective_samples", median := float(np.median(effective)), subset)
    if median < LOW_EFFECTIVE_SAMPLES:
        findings.warnings.append(
            f"Only {median:.1f} of {samples} importance samples are effective, so the likelihood bound is loose."
        )
    values: Floats = bound if len(subset) == len(rows) else statistics.less_gap(elbo, own_elbo - bound)
    return values
