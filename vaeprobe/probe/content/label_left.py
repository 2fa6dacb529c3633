"""The label information that z adds once the first three words and the length are known."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.corpus.documents import hash64
from vaeprobe.protocols.labels import joined
from vaeprobe.results import Findings, statistics
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study import Study
from vaeprobe.study.comparison_texts import ComparisonTexts
from vaeprobe.study.readout.classifier import Classifier, opening_cues
from vaeprobe.study.readout.splits import ClassifierSplits
from vaeprobe.study.readout.targets import label_target


def add_label_left(
    findings: Findings,
    study: Study,
    data: ClassifierSplits,
    classifier: Classifier,
    pool: Callable[[Tensor], Tensor],
) -> None:
    """`classifier` is that of the rows as they are."""
    rows = [*data.train, *data.test]
    target, texts = label_target(rows, len(data.train)), [study.words(row.text) for row in rows]
    cues = [
        *opening_cues([[*map(study.unit.folded, words)] for words in texts]),
        np.array([*map(len, texts)]),
    ]
    _, known, both = classifier.read_beside(target, cues)
    findings.add("content.label_left", statistics.mean(both.nats - known.nats), data.test)
    findings.add("content.label_left_ceiling", statistics.mean(known.ceiling - known.nats), data.test)
    findings.add("content.label_left_accuracy", statistics.share(both.accuracy), data.test)
    findings.add("content.label_left_opening_accuracy", statistics.share(known.accuracy), data.test)
    nats, accuracy = "content.label_left_control", "content.label_left_control_accuracy"
    if study.info.recorded:
        findings.skip((nats, accuracy), "saved outputs cannot encode new texts")
        return
    train, test = spliced(study, data.train), spliced(study, data.test)
    control = Classifier(ComparisonTexts(study, train), test, pool).read_beside(target, cues)[2]
    findings.add(nats, statistics.mean(control.nats - known.nats), data.test)
    findings.add(accuracy, statistics.share(control.accuracy), data.test)


def spliced(study: Study, rows: Sequence[Row]) -> list[Row]:
    """Each row with its opening and length, and the other words of another row, whose label an encoder is told.

    These texts hold nothing further about the label. If their z still helps, it only describes the opening
    better than our classifier does.
    """
    texts = [study.unit.spaced(study.model_words(row.text)) for row in rows]
    order = sorted(range(len(rows)), key=lambda index: len(texts[index]))
    result = list(rows)
    for index, donor in zip(order, [*order[1:], *order[:1]], strict=True):
        own, other = texts[index], texts[donor] or texts[index]
        rest = [other[at % len(other)] for at in range(OPENING_WORDS, len(own))]
        text = joined([*own[:OPENING_WORDS], *rest], rows[donor].text) or rows[index].text
        result[index] = rows[index]._replace(key=hash64(f"{rows[index].key}/{text}"), text=text)
    return result
