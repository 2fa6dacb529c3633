"""The label information that z adds once the first three words and the length are known."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.corpus.documents import hash64
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study import Study
from vaeprobe.study.comparison_texts import ComparisonTexts
from vaeprobe.study.readout.classifier import Classifier, opening_cues
from vaeprobe.study.readout.splits import ClassifierSplits
from vaeprobe.study.readout.targets import label_target
from vaeprobe.utils import cache


def label_left(
    study: Study, data: ClassifierSplits, classifier: Classifier, pool: Callable[[Tensor], Tensor]
) -> cache.Arrays:
    """Per evaluated row. `classifier` is that of the rows as they are."""
    rows = [*data.train, *data.test]
    target, texts = label_target(rows, len(data.train)), [study.words(row.text) for row in rows]
    cues = [
        *opening_cues([[*map(study.unit.folded, words)] for words in texts]),
        np.array([*map(len, texts)]),
    ]
    _, known, both = classifier.read_beside(target, cues)
    arrays = {"left/ceiling": known.ceiling - known.nats, "left/opening_accuracy": known.accuracy}
    arrays |= {"left/nats": both.nats - known.nats, "left/accuracy": both.accuracy}
    if not study.info.recorded:
        control = Classifier(
            ComparisonTexts(study, spliced(study, data.train)), spliced(study, data.test), pool
        )
        both = control.read_beside(target, cues)[2]
        arrays |= {"left_control/nats": both.nats - known.nats, "left_control/accuracy": both.accuracy}
    return arrays


def spliced(study: Study, rows: Sequence[Row]) -> list[Row]:
    """Each row with its opening and length, and the other words of another row.

    These texts hold nothing further about the label. If their z still helps, it only describes the opening
    better than our classifier does.
    """
    texts = [study.unit.spaced(study.model_words(row.text)) for row in rows]
    order = sorted(range(len(rows)), key=lambda index: len(texts[index]))
    result = list(rows)
    for index, donor in zip(order, [*order[1:], *order[:1]], strict=True):
        own, other = texts[index], texts[donor] or texts[index]
        rest = [other[at % len(other)] for at in range(OPENING_WORDS, len(own))]
        text = "".join([*own[:OPENING_WORDS], *rest]).strip() or rows[index].text
        result[index] = rows[index]._replace(key=hash64(f"{rows[index].key}/{text}"), text=text)
    return result
