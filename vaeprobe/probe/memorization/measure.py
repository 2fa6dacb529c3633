from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from vaeprobe.corpus import Row
from vaeprobe.results import Findings, statistics
from vaeprobe.results.methods import Decoding
from vaeprobe.study import DECODED_ROWS, ENCODED_ROWS, Study
from vaeprobe.study.labels import NO_LABELS
from vaeprobe.study.spelling import Spelling, Words, ran_to_limit, spelling_of, why_no_lengths
from vaeprobe.study.words import UNSPACED, mostly_unspaced
from vaeprobe.utils.errors import CannotRunError

POSITIONS = 10
BASELINE_TRAINING_ROWS = 100_000


def measure(study: Study) -> Findings[Decoding]:
    rows = study.rows(DECODED_ROWS)
    # A model that kept every opening would seem to keep none, and pass a gate.
    if mostly_unspaced([study.words(row.text) for row in rows]):
        raise CannotRunError(*UNSPACED)
    texts = study.reconstructions(rows)
    spelling = spelling_of(study, rows, texts)
    sources, outputs = [spelling.source(row.text) for row in rows], list(map(spelling.output, texts))
    findings = Findings(details=study.decoding_method())
    findings.warnings += spelling.notes
    if cut := sum(ran_to_limit(study, text) for text in texts):
        limit = study.model.token_space.max_steps
        findings.warnings.append(
            f"{cut:,} of {len(rows):,} reconstructions ran to the limit of {limit} tokens."
        )
    hidden = why_no_lengths(study, rows, texts)
    _add_matches(findings, "", sources, outputs, rows, hidden)
    if len(rows) > 1:  # the rows are in hash order, so a neighbour is a random other document
        _add_matches(findings, "_other", sources, outputs[1:] + outputs[:1], rows, hidden)
    _add_label_only(findings, study, spelling)

    findings.add("memorization.empty", statistics.share([not output for output in outputs]), rows)
    findings.add("memorization.source_length", statistics.mean([len(words) for words in sources]), rows)
    findings.add("memorization.output_length", statistics.mean([len(words) for words in outputs]), rows)
    findings.add_value("memorization.distinct", len(set(texts)) / len(texts), rows)
    return findings


def _matches(sources: Sequence[Words], outputs: Sequence[Words]) -> dict[str, list[bool]]:
    pairs = list(zip(sources, outputs, strict=True))
    return {
        "first_word": [source[:1] == output[:1] for source, output in pairs],
        "length": [len(source) == len(output) for source, output in pairs],
        "exact": [source == output for source, output in pairs],
    }


def _add_matches(
    findings: Findings,
    suffix: str,
    sources: list[Words],
    outputs: list[Words],
    rows: list[Row],
    hidden: str | None,
) -> None:
    for name, hits in _matches(sources, outputs).items():
        if hidden and name != "first_word":
            findings.skip([f"memorization.{name}{suffix}"], hidden)
        else:
            findings.add(f"memorization.{name}{suffix}", statistics.share(hits), rows)
    by_position = [
        [
            source[at : at + 1] == output[at : at + 1]
            for source, output in zip(sources, outputs, strict=True)
            if len(source) > at
        ]
        for at in range(POSITIONS)
    ]
    findings.add_series(
        f"memorization.word_match{suffix}", [float(np.mean(hits)) for hits in by_position if hits]
    )


def _add_label_only(findings: Findings, study: Study, spelling: Spelling) -> None:
    """What a latent that held the label and nothing else would score: each label's commonest value.

    This takes no model work, so it uses more rows than are decoded.
    """
    names = ("memorization.first_word_label_only", "memorization.length_label_only")
    rows = study.rows(ENCODED_ROWS)
    if rows[0].label is None:
        findings.skip(names, NO_LABELS)
        return
    if "train" in study.corpus and study.read("train").labelled:
        folds = [(study.read("train").shuffled[: study.effort.unless_full(BASELINE_TRAINING_ROWS)], rows)]
    else:  # each half is guessed from the other
        half = len(rows) // 2
        folds = [(rows[half:], rows[:half]), (rows[:half], rows[half:])]

    hits: list[list[bool]] = []
    for known, guessed in folds:
        guesses = _commonest(spelling, known)
        if unseen := {str(row.label) for row in guessed if row.label not in guesses}:
            findings.skip(names, f"there is no training row with the label {min(unseen)!r}")
            return
        for row in guessed:
            hits.append([a == b for a, b in zip(_features(spelling, row), guesses[row.label], strict=True)])
    for name, column in zip(names, np.array(hits).T, strict=True):
        findings.add(name, statistics.share(column), rows)


def _features(spelling: Spelling, row: Row) -> tuple[str, int]:
    words = spelling.source(row.text)
    return words[0] if words else "", len(words)


def _commonest(spelling: Spelling, rows: list[Row]) -> dict[str | None, list[object]]:
    by_label = defaultdict(list)
    for row in rows:
        by_label[row.label].append(_features(spelling, row))
    return {
        label: [Counter(column).most_common(1)[0][0] for column in zip(*features, strict=True)]
        for label, features in by_label.items()
    }
