"""Sources beside their reconstructions (Bosc & Vincent, Tables 10 to 13), and how varied the outputs are."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from vaeprobe.results import Findings
from vaeprobe.study import Study

SHOWN_ROWS = 5
MAX_SHOWN_ROWS = 50
MEASURED_ROWS = 500
MAX_ORDER = 4


def measure(study: Study) -> Findings:
    study.require("decode")
    settings = study.settings
    rows = study.read().rows if settings.text else study.rows(MEASURED_ROWS)
    few = settings.text or (settings.limit or math.inf) <= MAX_SHOWN_ROWS
    shown = rows if few else rows[:SHOWN_ROWS]
    outputs = study.reconstructions(rows)
    methods = dict.fromkeys([study.decoding(), study.decoding("greedy")])
    by_method = {method: study.reconstructions(shown, method) for method in methods}

    examples = []
    for index, row in enumerate(shown):
        versions = {}
        for method, texts in by_method.items():
            pairs = zip(study.words(row.text), study.words(texts[index]), strict=False)
            copied = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            versions[method] = {"text": texts[index], "copied_words": copied}
        examples.append({"source": row.text, "label": row.label, "outputs": versions})
    findings = Findings(
        details={"samples": {"use": study.use, "decode": study.decoding(), "examples": examples}}
    )
    if len(rows) < 2:
        findings.skip(("samples.distinct", "samples.self_bleu"), "one row has no variety to measure")
        return findings
    for suffix, texts in (("", outputs), ("_sources", [row.text for row in rows])):
        findings.add_value(f"samples.distinct{suffix}", len(set(texts)) / len(texts), rows)
        findings.add_value(
            f"samples.self_bleu{suffix}", self_bleu([study.words(text) for text in texts]), rows
        )
    return findings


def self_bleu(texts: Sequence[Sequence[str]]) -> float:
    """Corpus BLEU-4 of each text against all the others, from 0 to 100.

    sacrebleu needs quadratic time for this. An n-gram is clipped at its largest count in another text, which
    the two largest counts over all texts settle.
    """
    log_precisions = []
    for order in range(1, MAX_ORDER + 1):
        counts = [Counter(zip(*(words[shift:] for shift in range(order)), strict=False)) for words in texts]
        largest: dict[tuple[str, ...], list[int]] = {}
        for own in counts:
            for gram, count in own.items():
                largest[gram] = sorted([*largest.get(gram, [0]), count])[-2:]
        matched = sum(min(count, largest[gram][0]) for own in counts for gram, count in own.items())
        if not matched:
            return 0.0
        log_precisions.append(math.log(matched / sum(own.total() for own in counts)))
    lengths = Counter(map(len, texts))
    reference = sum(
        count
        * min(
            (other for other in lengths if other != length or count > 1), key=lambda n: (abs(n - length), n)
        )
        for length, count in lengths.items()
    )
    brevity = min(0.0, 1 - reference / sum(map(len, texts)))
    return 100 * math.exp(brevity + sum(log_precisions) / MAX_ORDER)
