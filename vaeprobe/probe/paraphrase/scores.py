"""BLEU and ROUGE, from 0 to 100, with one value per sentence behind each."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from vaeprobe.results import statistics
from vaeprobe.results.statistics import Estimate, Floats

Words = Sequence[str]

MAX_ORDER = 4
ROUGE_KINDS = ("1", "2", "L")
_ALPHANUMERIC = re.compile(r"[^\W_]+")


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
    """F1 [references, ROUGE_KINDS]. As in `rouge-score`, case and punctuation are ignored and nothing is
    stemmed; unlike there, letters beyond ASCII count."""
    written, *wanted = (_ALPHANUMERIC.findall(" ".join(words).lower()) for words in (output, *references))
    return np.array([_rouge(written, words) for words in wanted])


def _rouge(output: Words, reference: Words) -> list[float]:
    overlaps = []
    for order in (1, 2):
        ours, theirs = _grams(output, order), _grams(reference, order)
        overlaps.append(((ours & theirs).total(), ours.total() + theirs.total()))
    overlaps.append((_longest_common(output, reference), len(output) + len(reference)))
    return [200 * shared / max(both, 1) for shared, both in overlaps]


def _grams(words: Words, order: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(words[shift:] for shift in range(order)), strict=False))


def _longest_common(first: Words, second: Words) -> int:
    """The length of the longest common subsequence."""
    above = [0] * (len(second) + 1)
    for word in first:
        row = [0]
        for at, other in enumerate(second):
            row.append(above[at] + 1 if word == other else max(above[at + 1], row[at]))
        above = row
    return above[-1]
