"""BLEU and ROUGE, from 0 to 100, with one value per sentence behind each."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
import regex

from vaeprobe.results import statistics
from vaeprobe.results.statistics import Estimate, Floats

Words = Sequence[str]

MAX_ORDER = 4
ROUGE_KINDS = ("1", "2", "L")
# `rouge-score`'s own tokenizer drops every letter beyond ASCII, and `re` counts no vowel sign as part of a word.
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*")
_ANY_SCRIPT = SimpleNamespace(tokenize=lambda text: _WORD.findall(text.lower()))


def bleu(outputs: Sequence[Words], references: Sequence[Sequence[Words]]) -> dict[int, Estimate]:
    """sacrebleu's corpus BLEU up to each order, on the words as given and without smoothing."""
    from sacrebleu.metrics.bleu import BLEU

    counter = BLEU(tokenize="none", smooth_method="none", effective_order=True)
    sentences = [
        counter.sentence_score(" ".join(output), [" ".join(words) for words in own])
        for output, own in zip(outputs, references, strict=True)
    ]
    lengths = np.array([(sentence.sys_len, sentence.ref_len) for sentence in sentences]).T
    matches = np.array([sentence.counts for sentence in sentences]).T
    totals = np.array([sentence.totals for sentence in sentences]).T

    def up_to(order: int) -> Estimate:
        if not matches[order - 1].any():  # BLEU has no slope at 0, hence no interval
            return Estimate(0.0, None, None, np.zeros(len(sentences)))
        return statistics.of_means(_corpus_bleu, *lengths, *matches[:order], *totals[:order]).within(0, 100)

    return {order: up_to(order) for order in range(1, MAX_ORDER + 1)}


def _corpus_bleu(written: float, wanted: float, *counts: float) -> float:
    """From the means of the lengths, matches and totals; sacrebleu's own formula takes whole numbers only."""
    matches, totals = np.split(np.array(counts), 2)
    return float(100 * np.exp(min(0.0, 1 - wanted / written) + np.log(matches / totals).mean()))


def weighted_sum(*terms: tuple[float, Estimate]) -> Estimate:
    """A combination of estimates on the same rows, with its paired interval."""
    return statistics.mean(np.sum([weight * estimate.per_document for weight, estimate in terms], axis=0))


def rouge(output: Words, references: Sequence[Words]) -> Floats:
    """F1 [references, ROUGE_KINDS]. Case and punctuation are ignored, and nothing is stemmed."""
    from rouge_score.rouge_scorer import RougeScorer  # type: ignore[import-untyped]

    scorer = RougeScorer([f"rouge{kind}" for kind in ROUGE_KINDS], tokenizer=_ANY_SCRIPT)
    scores = (scorer.score(" ".join(words), " ".join(output)) for words in references)
    return np.array([[100.0 * score.fmeasure for score in by_kind.values()] for by_kind in scores])
