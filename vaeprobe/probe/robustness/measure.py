import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vaeprobe.corpus import Row
from vaeprobe.corpus.documents import distinct_texts
from vaeprobe.engine import noise
from vaeprobe.engine.encoding import encode
from vaeprobe.engine.scoring import predictions
from vaeprobe.probe.explore.codes import moving_warnings
from vaeprobe.probe.robustness import NOISE_SHARES, Details, LengthBin, Prediction
from vaeprobe.protocols import ParallelDecoder, StepDecoder, why_not
from vaeprobe.protocols.labels import like
from vaeprobe.protocols.padding import pad
from vaeprobe.protocols.slots import filled
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.study import Study
from vaeprobe.study.spelling import spelling_of, why_no_lengths
from vaeprobe.utils import cache
from vaeprobe.utils.errors import CannotRunError
from vaeprobe.utils.progress import stage

MIN_SCALE_ROWS = 20
ROUNDING = 1e-6  # a dimension that varies less is constant, and gets no noise
POOR_ACCURACY = 0.5


@dataclass(frozen=True)
class Scale:
    """Each dimension's mean and deviation over the corpus. Slots whose number varies all share them."""

    mean: Tensor
    deviation: Tensor

    def noisy(self, z: Tensor, draws: Tensor, share: float) -> Tensor:
        """In standard units, √(1 − share) · z + √share · draws."""
        return self.mean + math.sqrt(1 - share) * (z - self.mean) + math.sqrt(share) * self.deviation * draws

    def cosine(self, one: Tensor, other: Tensor) -> Tensor:
        """In standard units, [rows]. A slot that only one side has counts against it."""
        width = max(one.shape[1], other.shape[1])
        sides = [((z - self.mean) / self.deviation).nan_to_num(0, 0, 0) for z in (one, other)]
        flat = [functional.pad(z.movedim(1, -1), (0, width - z.shape[1])).flatten(1) for z in sides]
        return functional.cosine_similarity(flat[0], flat[1])


def measure(study: Study) -> Findings[Details]:
    rows = study.rows(study.effort.rows_for("robustness", 2 * len(NOISE_SHARES)))
    sample = study.read().shuffled[: study.effort.rows_for("scale of z")]
    if distinct_texts(sample) < MIN_SCALE_ROWS:
        raise CannotRunError(
            f"standardising z takes {MIN_SCALE_ROWS} distinct rows or more", "Give more rows."
        )
    method = study.decoding_method(study.settings.decode or "greedy")
    key = ("robustness", vars(method), study.signature(rows), study.signature(sample))
    arrays = study.cached(key, lambda: _compute(study, rows, _scale(study, sample), method.decode))
    hits, sizes = arrays["hits"], arrays["sizes"]

    details = Details(
        **vars(method), prediction=_prediction(study), by_length=_by_length(study, rows, arrays)
    )
    findings = Findings(details=details, warnings=moving_warnings(study))
    accuracy = [statistics.ratio(level, sizes).within(0, 1).by_text(rows) for level in hits]
    findings.add_series("robustness.noise", NOISE_SHARES)
    for suffix, end in (("", "value"), ("_low", "low"), ("_high", "high")):
        findings.add_series(f"robustness.accuracy{suffix}", [getattr(each, end) for each in accuracy])
    _add_halves(findings, hits, rows)
    findings.add("robustness.clean_accuracy", accuracy[0], rows)
    findings.add("robustness.noise_accuracy", accuracy[-1], rows)
    if reason := why_not(study.model, "score"):
        findings.skipped["robustness.clean_loss"] = reason
    else:
        tokens = [len(study.target(row).ids) for row in rows]
        findings.add_series("robustness.loss", arrays["losses"].sum(1) / sum(tokens))
        findings.add("robustness.clean_loss", statistics.ratio(arrays["losses"][0], tokens).within(0), rows)
    if hidden := str(arrays["why_no_lengths"]):
        findings.skipped["robustness.exact"], details.by_length = hidden, []
    else:
        findings.add("robustness.exact", statistics.share(arrays["exact"]), rows)
    for name in ("round_trip", "round_trip_drawn"):
        findings.add(f"robustness.{name}", statistics.mean(arrays[name].clip(-1, 1)).within(-1, 1), rows)
    if accuracy[0].value < POOR_ACCURACY:
        findings.warnings.append(
            f"Even without noise the token accuracy is {accuracy[0].value:.0%}, so there is little for noise to "
            "take away."
        )
    return findings


def _scale(study: Study, sample: list[Row]) -> Scale:
    z = study.latents(sample)
    deviation, mean = torch.std_mean((z[filled(z)] if study.has_slots else z).double(), dim=0)
    varies = deviation > ROUNDING * (mean.abs() + deviation.max())
    return Scale(mean.float(), (deviation * varies).float())


def _prediction(study: Study) -> Prediction:
    if isinstance(study.model, ParallelDecoder):
        return "parallel"
    return "teacher-forced" if isinstance(study.model, StepDecoder) else "words"


def _compute(study: Study, rows: list[Row], scale: Scale, method: str) -> cache.Arrays:
    """`hits` and `losses` are [shares, rows], the rest [rows]."""
    z, sources, seed = study.latents(rows), [row.text for row in rows], study.settings.seed
    draws = noise.normal(noise.streams(rows, seed, "robustness"), z.shape[1:]).float()  # for every share
    by_words, scores = _prediction(study) == "words", why_not(study.model, "score") is None
    tokens = [] if by_words else [study.target(row) for row in rows]
    hits, losses = np.zeros((2, len(NOISE_SHARES), len(rows)))
    texts = {}
    with stage("Adding noise", len(NOISE_SHARES)) as advance:
        for level, share in enumerate(NOISE_SHARES):
            noisy = scale.noisy(z, draws, share)
            if by_words or share in (0, 1):
                texts[share] = study.decode(noisy, rows, method)
            if share == 0:  # the first
                spelling = spelling_of(study, rows, texts[0])
                words = list(map(spelling.source, sources))
            if by_words:
                pairs = zip(words, map(spelling.output, texts[share]), strict=True)
                hits[level] = [sum(map(str.__eq__, own, written)) for own, written in pairs]
            else:
                found = predictions(study.model, tokens, sources, noisy)
                hits[level] = (found == pad([item.ids for item in tokens])[0]).sum(1).numpy()
            if scores:
                losses[level] = study.losses(noisy, rows).sum(1).numpy()
            advance(1)
    return {
        "hits": hits,
        "sizes": np.array([len(own) for own in (words if by_words else (item.ids for item in tokens))]),
        "losses": losses,
        "exact": np.array([own == spelling.output(text) for own, text in zip(words, texts[0], strict=True)]),
        "why_no_lengths": np.array(why_no_lengths(study, rows, texts[0]) or ""),
        "round_trip": _round_trip(study, scale, z, texts[0], sources),
        "round_trip_drawn": _round_trip(study, scale, scale.noisy(z, draws, 1), texts[1], sources),
    }


def _round_trip(study: Study, scale: Scale, z: Tensor, texts: list[str], sources: list[str]) -> Floats:
    """An empty text has no code, and counts as 0."""
    cosines = np.zeros(len(texts))
    if written := [at for at, text in enumerate(texts) if text.strip()]:
        again = encode(study.model, [like(texts[at], sources[at]) for at in written]).mean
        cosines[written] = scale.cosine(z[written], again).numpy()
    return cosines


def _add_halves(findings: Findings[Details], hits: Floats, rows: list[Row]) -> None:
    names = ("robustness.half_noise", "robustness.half_gain_noise")
    gain = statistics.mean(hits[0] - hits[-1]).by_text(rows)
    if (gain.low or 0) <= 0:
        findings.skip(names, "the decoder does not clearly do better with z than with noise alone")
        return
    totals = hits.sum(1)
    if totals.min() > totals[0] / 2:
        findings.skipped[names[0]] = "even from noise alone the decoder keeps more than half of its accuracy"
    else:
        half = statistics.of_means(lambda *curve: _crossing(curve, curve[0] / 2), *hits)
        findings.add(names[0], half.within(0, 1), rows)
    midway = statistics.of_means(lambda *curve: _crossing(curve, (curve[0] + curve[-1]) / 2), *hits)
    findings.add(names[1], midway.within(0, 1), rows)


def _crossing(curve: tuple[float, ...], height: float) -> float:
    """The share of noise at which the curve first falls to `height`, by linear interpolation."""
    after = next((level for level, value in enumerate(curve) if value <= height), len(curve) - 1)
    step = NOISE_SHARES[after] - NOISE_SHARES[after - 1]
    return NOISE_SHARES[after] - step * (height - curve[after]) / (curve[after - 1] - curve[after])


def _by_length(study: Study, rows: list[Row], arrays: cache.Arrays) -> list[LengthBin]:
    lengths = np.array([len(study.words(row.text)) for row in rows])
    return [
        LengthBin(
            shortest=int(lengths[inside].min()),
            longest=int(lengths[inside].max()),
            rows=int(inside.sum()),
            accuracy=float(arrays["hits"][0, inside].sum() / max(arrays["sizes"][inside].sum(), 1)),
            exact=float(arrays["exact"][inside].mean()),
        )
        for inside in statistics.quartiles(lengths)
    ]
