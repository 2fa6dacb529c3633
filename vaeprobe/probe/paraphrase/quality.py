"""How good the outputs and the bags are, always beside copying the source, and how much samples vary."""

from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np

from vaeprobe.probe.paraphrase.scores import MAX_ORDER, ROUGE_KINDS, Words, rouge, weighted_sum
from vaeprobe.probe.paraphrase.trial import Trial
from vaeprobe.protocols import LatentSampler
from vaeprobe.protocols.bags import BagPredictor
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Estimate

IBLEU_ALPHA = 0.8
SAMPLES = 3
BATCH_ROWS = 32
_NO_OUTPUT = "every output is empty"
_NO_BAG = "every bag is empty"


def add_text_scores(findings: Findings, trial: Trial) -> None:
    own, copy = _text_scores(trial, trial.outputs), _text_scores(trial, trial.sources)
    units = trial.study.unit.of
    pairs = list(zip(map(units, trial.sources), map(units, trial.outputs), strict=True))
    estimates = {
        **own,
        **{f"copy_{name}": estimate for name, estimate in copy.items()},
        "bleu4_over_copy": weighted_sum((1, own["bleu4"]), (-1, copy["bleu4"])),
        "unchanged": statistics.share([list(source) == list(output) for source, output in pairs]),
    }
    for name, estimate in estimates.items():
        findings.add(f"paraphrase.{name}", estimate, trial.rows)
    new = [(sum(word not in source for word in output), len(output)) for source, output in pairs]
    trial.add_share(findings, "new_words", new, _NO_OUTPUT)


def _text_scores(trial: Trial, outputs: Sequence[Words]) -> dict[str, Estimate]:
    scores = {f"bleu{order}": estimate for order, estimate in trial.bleu(outputs, trial.references).items()}
    scores["source_bleu4"] = trial.bleu(outputs, [[source] for source in trial.sources])[MAX_ORDER]
    scores["ibleu"] = weighted_sum((IBLEU_ALPHA, scores["bleu4"]), (IBLEU_ALPHA - 1, scores["source_bleu4"]))
    units, pairs = trial.study.unit.of, zip(outputs, trial.references, strict=True)
    f1 = [rouge(units(output), list(map(units, references))) for output, references in pairs]
    reductions = {"": [each.max(0) for each in f1], "_mean": [each.mean(0) for each in f1]}
    for suffix, values in reductions.items():
        for kind, column in zip(ROUGE_KINDS, np.array(values).T, strict=True):
            scores[f"rouge{kind}{suffix}"] = statistics.mean(column).within(0, 100)
    return scores


def add_bag_scores(findings: Findings, trial: Trial) -> None:
    assert trial.bag_model is not None
    content = trial.bag_model.content_words
    wanted = [{word for text in row.references for word in content(text)} for row in trial.rows]
    given = [set(content(row.text)) for row in trial.rows]
    new = [words - source for words, source in zip(wanted, given, strict=True)]

    def add(
        name: str, words: Sequence[Collection[str]], among: Sequence[Collection[str]], empty: str
    ) -> None:
        """The share of `words` that are `among` the same row's others."""
        counts = [(sum(x in other for x in own), len(own)) for own, other in zip(words, among, strict=True)]
        trial.add_share(findings, name, counts, empty)

    no_content = "the references have no content word"
    add("bag_precision", trial.bags, wanted, _NO_BAG)
    add("bag_recall", wanted, trial.bags, no_content)
    add("copy_bag_precision", given, wanted, "the sources have no content word")
    add("copy_bag_recall", wanted, given, no_content)
    add("bag_recall_new", new, trial.bags, f"{no_content} beyond their sources'")
    add("bag_use", trial.outputs, trial.bags, _NO_OUTPUT)
    add("bag_written", trial.bags, trial.outputs, _NO_BAG)
    if not isinstance(model := trial.study.model, BagPredictor):
        return
    texts = [row.text for row in trial.rows]
    parts = (texts[first : first + BATCH_ROWS] for first in range(0, len(texts), BATCH_ROWS))
    confident = [words for part in parts for words in model.confident_words(part)]
    known = [words & trial.bag_index.keys() for words in wanted]
    add("confident_precision", confident, known, "no word is predicted with confidence")
    add("confident_recall", known, confident, no_content)


def add_diversity(findings: Findings, trial: Trial) -> None:
    """Search is greedy here, so whatever varies comes from z."""
    study, rows = trial.study, trial.rows
    sampled = study.info.has_latent and not study.info.recorded
    if sampled and not isinstance(study.model, LatentSampler):
        sampled = study.posterior(trial.inputs[:1]).has_density
    if not sampled or study.use == "mu":
        names = ["samples_differ", "samples_bleu4", *["samples_bag_overlap"] * (trial.bag_model is not None)]
        reason = "--use mu draws no samples" if sampled else "the model samples no latent"
        findings.skip((f"paraphrase.{name}" for name in names), reason)
        return
    draws = [Trial(study, rows, "greedy", draw) for draw in range(SAMPLES)]
    pairs = list(combinations(draws, 2))
    differ = [[list(x) != list(y) for x, y in zip(a.outputs, b.outputs, strict=True)] for a, b in pairs]
    findings.add("paraphrase.samples_differ", statistics.mean(np.mean(differ, axis=0)).within(0, 1), rows)
    between = [(1 / len(pairs), trial.bleu(a.outputs, [[y] for y in b.outputs])[MAX_ORDER]) for a, b in pairs]
    findings.add("paraphrase.samples_bleu4", weighted_sum(*between).within(0, 100), rows)
    if trial.bag_model is not None:
        shared = [
            [(len(x.keys() & y), len(x)) for x, y in zip(a.bags, b.bags, strict=True)] for a, b in pairs
        ]
        trial.add_share(findings, "samples_bag_overlap", np.sum(shared, axis=0).tolist(), _NO_BAG)
