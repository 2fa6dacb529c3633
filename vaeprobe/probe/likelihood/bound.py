"""The importance-weighted bound: the ELBO on all rows, less its gap to the bound on some."""

import math

import numpy as np
import torch

from vaeprobe.corpus import Row
from vaeprobe.engine.importance import effective_samples, log_weights
from vaeprobe.probe.likelihood import Details
from vaeprobe.protocols import END, Tokens
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.study import Study
from vaeprobe.utils import cache

LOW_EFFECTIVE_SAMPLES = 2.0


def add_bound(findings: Findings[Details], study: Study, rows: list[Row], elbo: Floats) -> None:
    sampled = study.info.has_latent and study.has_density  # otherwise every importance weight is the same
    bound = _bound(findings, study, rows, elbo) if sampled else elbo
    targets = [study.target(row) for row in rows]
    tokens = [len(item.ids) for item in targets]
    words = list(map(_scored_words, targets))
    findings.details.has_end_token = END in targets[0].word_index
    findings.add("likelihood.iw_nll", statistics.mean(bound), rows)
    findings.add("likelihood.iw_ppl", statistics.exp(statistics.ratio(bound, tokens)), rows)
    findings.add("likelihood.iw_ppl_word", statistics.exp(statistics.ratio(bound, words)), rows)


def _scored_words(tokens: Tokens) -> int:
    """The end token counts as one."""
    count = max(tokens.word_index) + 1 if tokens.truncated else len(tokens.words)
    return count + (END in tokens.word_index)


def _bound(findings: Findings[Details], study: Study, rows: list[Row], elbo: Floats) -> Floats:
    """Per-row values whose mean is the bound."""
    samples, subset = study.effort.bound_samples, rows[: study.effort.bound_rows]

    def compute() -> cache.Arrays:
        result = np.zeros((3, len(subset)))
        for indices, chunk in study.documents(subset).chunks("Importance sampling", samples):
            weights = log_weights(study.model, chunk, samples)
            parts = [math.log(samples) - weights.logsumexp(1), -weights.mean(1), effective_samples(weights)]
            result[:, indices] = torch.stack(parts).cpu().numpy()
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
