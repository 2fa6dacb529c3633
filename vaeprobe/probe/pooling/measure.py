import math
from collections import Counter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vaeprobe.corpus.documents import distinct_texts
from vaeprobe.engine.batching import map_batches, rough_length
from vaeprobe.engine.checks import require_finite, require_shape
from vaeprobe.engine.encoding import encoder_batch_tokens
from vaeprobe.probe.pooling import Details
from vaeprobe.protocols import States
from vaeprobe.results import Findings
from vaeprobe.study import ENCODED_ROWS, Study
from vaeprobe.utils import cache
from vaeprobe.utils.errors import CannotRunError
from vaeprobe.utils.progress import stage

FIXED_SHARE = 0.8
SHOWN_POSITIONS = 16
MIN_ROWS = 20  # with fewer, components look fixed by chance


def measure(study: Study) -> Findings[Details]:
    rows = study.rows(ENCODED_ROWS)
    texts = [row.text for row in rows]
    if (distinct := distinct_texts(rows)) < MIN_ROWS:
        raise CannotRunError(
            f"{distinct} distinct rows are too few to call a component fixed", f"Give {MIN_ROWS} or more."
        )
    arrays = study.cached(("peaks", texts), lambda: _count_peaks(study, texts))
    from_start, from_end = arrays["from_start"] / len(texts), arrays["from_end"] / len(texts)
    at_start, at_end = _fixed(from_start), _fixed(from_end)

    findings = Findings[Details]()
    counts = {
        "components": len(from_start),
        "start_token_components": at_start.pop(0, 0),
        "fixed_components": sum(at_start.values()),
        "fixed_from_end": sum(at_end.values()),
    }
    for name, count in counts.items():
        findings.add_value(f"pooling.{name}", count, rows)
    findings.details = Details(
        fixed_from_start={str(position): count for position, count in sorted(at_start.items())},
        fixed_from_end={str(position): count for position, count in sorted(at_end.items())},
        constant_end_token=bool(arrays["constant_end"]),
        from_start=from_start[:, :SHOWN_POSITIONS].round(3).tolist(),
        from_end=from_end[:, :SHOWN_POSITIONS].round(3).tolist(),
    )
    return findings


def _fixed(shares: NDArray[np.float64]) -> Counter[int]:
    return Counter(shares.argmax(1)[shares.max(1) > FIXED_SHARE].tolist())


def _count_peaks(study: Study, texts: list[str]) -> cache.Arrays:
    """How often each component peaks at each position: two arrays [components, positions]."""
    totals: dict[str, NDArray[Any]] = {}
    first_end, constant_end = None, True
    with stage("Finding each component's peak", len(texts)) as advance:
        for batch, states in map_batches(
            lambda batch: study.model.states([texts[index] for index in batch]),
            list(map(rough_length, texts)),
            encoder_batch_tokens(study.model),
        ):
            values = require_shape("the states", states.values, (len(batch), None, None)).float().cpu()
            require_shape("the states' positions", states.positions, values.shape[:2])
            positions, end = _positions(study, states, [texts[index] for index in batch])
            pooled = positions[..., None] >= 0
            require_finite("the encoder's states", values.where(pooled, 0), [texts[index] for index in batch])
            peaks = positions.gather(1, values.where(pooled, -math.inf).argmax(1))  # ties go to the earliest
            _accumulate(totals, "from_start", peaks, peaks >= 0)
            _accumulate(totals, "from_end", end - peaks, peaks > 0)

            ends = values[positions == end]
            first_end = ends[:1] if first_end is None else first_end
            constant_end = (
                constant_end and len(ends) == len(batch) and torch.allclose(ends, first_end, atol=1e-6)
            )
            advance(len(batch))
    return {**totals, "constant_end": np.array(constant_end)}


def _positions(study: Study, states: States, texts: list[str]) -> tuple[torch.Tensor, torch.Tensor]:
    """Those of the states [batch, steps] and that of the end token [batch, 1], counted in --unit."""
    given, counts = states.positions.cpu(), states.word_counts.cpu()[:, None]
    words = [
        study.model_words(text)[:count] for text, count in zip(texts, counts[:, 0].tolist(), strict=True)
    ]
    end = counts + 1 + torch.tensor([[len(study.unit.of(own)) - len(own)] for own in words])
    positions = study.unit.batch_index(words, (given - 1).where(given <= counts, -1), states.offsets) + 1
    return positions.where(given <= counts, end), end


def _accumulate(
    totals: dict[str, NDArray[Any]], name: str, peaks: torch.Tensor, counted: torch.Tensor
) -> None:
    known = totals.get(name, np.zeros((peaks.shape[1], 0)))
    counts = torch.zeros(max(int(peaks.max()) + 1, known.shape[1]), peaks.shape[1], dtype=torch.long)
    counts.scatter_add_(0, peaks, counted.long())
    totals[name] = counts.T.numpy() + np.pad(known, ((0, 0), (0, len(counts) - known.shape[1])))
