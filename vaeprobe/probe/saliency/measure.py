from collections.abc import Sequence
from typing import Any

import numpy as np

from vaeprobe.corpus import Row
from vaeprobe.probe.saliency import PLACES, Details, Example
from vaeprobe.probe.saliency.gradients import input_saliency, output_saliency
from vaeprobe.probe.saliency.replacement import Replacer, shifts
from vaeprobe.protocols import END, why_not
from vaeprobe.protocols.gradients import TracedEncoder, TracedScorer
from vaeprobe.protocols.labels import joined, like
from vaeprobe.protocols.slots import filled
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.utils import cache
from vaeprobe.utils.errors import CannotRunError

ALIGNED_POSITIONS = 10
MAX_WORDS = 200  # the cost grows with the square of the length
SHOWN_ROWS = 3
SHOWN_REPEATS = 16
FAINT_DISTANCE = 0.05  # nats
SAME_LENGTH = 1e-4  # as a share of it: what a norm layer leaves
ROUNDING = 1e-9  # a distance that batching alone can cause


def measure(study: Study) -> Findings[Details]:
    findings = Findings[Details]()
    replacer, typed = Replacer(study), study.given_rows()
    sample = study.read().shuffled[:DECODED_ROWS]
    length = int(np.mean([min(len(study.unit.split(row.text)), MAX_WORDS) for row in sample]))

    rows = _spaced(study, typed or study.rows(study.effort.rows_for("input saliency", length + 3)), findings)
    scored = rows[
        : None if typed else study.effort.evaluated(study.effort.rows_for("output saliency", length + 2))
    ]
    shown = rows if typed else rows[:SHOWN_ROWS]
    examples = _measures(study, replacer, shown, shown, SHOWN_REPEATS, findings)
    overall = examples if typed else _measures(study, replacer, rows, scored, 1, findings)

    findings.details = Details(
        use=study.use,
        unit="nats" if study.has_density else "squared distance",
        typed=bool(typed),
        examples=[_example(study.unit.split(row.text), index, examples) for index, row in enumerate(shown)],
    )
    if "output" in overall and END in study.tokens(rows[0].text).word_index:
        findings.details.end_token = float(np.mean([values[-1] for values in overall["output"]]))
    overall["even"] = [np.ones(len(values)) for values in overall["shift"]]
    for name, values in overall.items():
        words = [each[:-1] for each in values] if name == "output" else values
        _add_summary(findings, name, words, rows[: len(values)])
    _add_distances(findings, study, rows, overall["shift"])
    if not replacer.has_corpus:
        findings.warnings.append("Words are replaced by common English ones. --data gives the corpus's own.")
    return findings


def _spaced(study: Study, rows: Sequence[Row], findings: Findings) -> list[Row]:
    """The rows with single spaces between the model's words, so that all three measures count alike."""
    texts = [study.unit.spaced(study.model_words(row.text) or row.text.split()) for row in rows]
    if cut := sum(len(words) > MAX_WORDS for words in texts):
        findings.warnings.append(f"Saliency reads only the first {MAX_WORDS} words of {cut:,} longer rows.")
    return [
        row._replace(text=joined(words[:MAX_WORDS], row.text)) for row, words in zip(rows, texts, strict=True)
    ]


def _measures(
    study: Study, replacer: Replacer, rows: list[Row], scored: list[Row], repeats: int, findings: Findings
) -> dict[str, list[Floats]]:
    """Each measure's values for each row. `scored` is a beginning of `rows`."""
    tracer: Any = study.tracer_of(study.model)
    refusals = _refusals(study, tracer, rows)
    for name, reason in refusals.items():
        findings.skip((f"saliency.{name}_{place}" for place in PLACES), reason)

    def compute() -> cache.Arrays:
        found = {"shift": shifts(study, rows, replacer, repeats)}
        if "input" not in refusals:
            found["input"] = input_saliency(study, tracer, rows)
        if "output" not in refusals:
            found["output"] = output_saliency(study, tracer, scored, min(repeats, 5))
        sizes = {f"{name} sizes": np.array([len(each) for each in values]) for name, values in found.items()}
        return sizes | {name: np.concatenate(values) for name, values in found.items()}

    key = (repeats, study.use, study.read().sha256, study.signature(rows), len(scored), sorted(refusals))
    arrays = study.cached(("saliency", key), compute)
    if not all(np.isfinite(values).all() for values in arrays.values()):
        raise CannotRunError("the posterior's variance or the model's gradients overflow")
    names = [name for name in ("shift", "input", "output") if name not in refusals]
    return {name: np.split(arrays[name], arrays[f"{name} sizes"].cumsum()[:-1]) for name in names}


def _refusals(study: Study, tracer: Any, rows: list[Row]) -> dict[str, str]:
    info, refusals = study.info, {}
    if not isinstance(tracer, TracedEncoder):
        refusals["input"] = "the adapter has no `encode_traced`"
    elif _on_a_sphere(study, rows[0]):
        refusals["input"] = "it follows the length of z, and this model gives every z the same length"
    if reason := why_not(study.model, "score"):
        refusals["output"] = reason
    elif info.latent_is_summary:
        refusals["output"] = "z only summarises the code that the decoder reads"
    elif info.paraphraser:
        refusals["output"] = "the decoder writes another sentence than the source"
    elif not isinstance(tracer, TracedScorer):
        refusals["output"] = "the adapter has no `score_traced`"
    if any(len(study.model_words(row.text)) != len(row.text.split()) for row in rows):
        refusals |= dict.fromkeys(
            ("input", "output"), "the model splits its own words anew when they are spaced"
        )
    return refusals


def _on_a_sphere(study: Study, row: Row) -> bool:
    z = study.latents(
        [
            row,
            row._replace(text=like(f"{row.text} {row.text} a", row.text)),
            *study.read().shuffled[: study.effort.pilot_rows],
        ]
    )
    lengths = z.norm(dim=-1)[filled(z)]
    return bool(lengths.max() - lengths.min() < SAME_LENGTH * lengths.max())


def _example(words: Sequence[str], index: int, measures: dict[str, list[Floats]]) -> Example:
    return Example(
        list(words), **{name: values[index][: len(words)].tolist() for name, values in measures.items()}
    )


def _add_summary(findings: Findings, name: str, values: list[Floats], rows: list[Row]) -> None:
    totals = [each.sum() for each in values]
    if np.mean(totals) < ROUNDING:
        findings.skip((f"saliency.{name}_{place}" for place in PLACES), "nothing moves at any word")
        return
    for place, at in zip(PLACES, (0, -1), strict=True):
        share = statistics.ratio([each[at] for each in values], totals)
        findings.add(f"saliency.{name}_{place}", share.within(0, 1), rows)
    if name == "even":
        return
    # A word counts only towards the nearer edge, or short documents would blur one edge into the other.
    halves = {
        "start": [each[: (len(each) + 1) // 2] for each in values],
        "end": [each[(len(each) + 1) // 2 :][::-1] for each in values],
    }
    for edge, parts in halves.items():
        means = statistics.by_position(parts, ALIGNED_POSITIONS, max(1, min(30, len(parts) // 2)))
        findings.add_series(f"saliency.{name}_from_{edge}", means)


def _add_distances(findings: Findings, study: Study, rows: list[Row], moved: list[Floats]) -> None:
    per_word = statistics.ratio([each.sum() for each in moved], [len(each) for each in moved])
    findings.add("saliency.word_distance", per_word.within(0), rows)
    if len(rows) < 2:
        findings.skipped["saliency.document_distance"] = "there is only one document"
        return
    posterior = study.posterior(rows).double()
    apart = float(posterior.distance(posterior.take([*range(1, len(rows)), 0])).mean())
    findings.add_value("saliency.document_distance", apart, rows)
    if study.has_density and apart < FAINT_DISTANCE and not study.settings.text:
        findings.warnings.append(
            f"Posteriors are only {apart:.3f} nats apart, so the shares of saliency divide next to nothing."
        )
