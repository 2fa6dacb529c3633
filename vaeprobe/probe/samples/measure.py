import math
from itertools import takewhile

from vaeprobe.probe.samples import Details, Example, Output
from vaeprobe.results import Findings
from vaeprobe.study import Study
from vaeprobe.study.spelling import spelling_of
from vaeprobe.study.words import self_bleu

SHOWN_ROWS = 5
MAX_SHOWN_ROWS = 50
MEASURED_ROWS = 500


def measure(study: Study) -> Findings[Details]:
    settings = study.settings
    rows = study.read().rows if settings.text else study.rows(MEASURED_ROWS)
    few = settings.text or (settings.limit or math.inf) <= MAX_SHOWN_ROWS
    shown = rows if few else rows[:SHOWN_ROWS]
    outputs = study.reconstructions(rows)
    methods = dict.fromkeys([study.decoding(), study.decoding("greedy")])
    by_method = {method: study.reconstructions(shown, method) for method in methods}

    spelling, examples = spelling_of(study, rows, outputs), []
    for index, row in enumerate(shown):
        versions = {}
        for method, texts in by_method.items():
            pairs = zip(spelling.source(row.text), spelling.output(texts[index]), strict=False)
            copied = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            versions[method] = Output(texts[index], copied)
        examples.append(Example(row.text, row.label, versions))
    findings = Findings(details=Details(**vars(study.decoding_method()), examples=examples))
    if len(rows) < 2:
        findings.skip(("samples.distinct", "samples.self_bleu"), "one row has no variety to measure")
        return findings
    sources = [row.text for row in rows]
    for suffix, texts, words in (("", outputs, spelling.output), ("_sources", sources, spelling.source)):
        findings.add_value(f"samples.distinct{suffix}", len(set(texts)) / len(texts), rows)
        findings.add_value(f"samples.self_bleu{suffix}", self_bleu(list(map(words, texts))), rows)
    return findings
