"""The label information that z adds once the first three words and the length are known."""

import warnings
from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.corpus.documents import hash64
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study import Study
from vaeprobe.study.readout.combined import LEAST_LOG_PROBABILITY, read_out
from vaeprobe.study.readout.targets import label_target
from vaeprobe.utils import cache
from vaeprobe.utils.files import digest

EXTRA_ROWS = 30_000  # the opening's classifier needs no encoder, so it can learn from more
FOLDS = 4


def label_left(study: Study, rows: list[Row], training: int, spare: list[Row]) -> cache.Arrays:
    """Per evaluated row. `rows` start with `training` training rows; `spare` are further ones."""
    seed, targets = study.settings.seed, {"label": label_target(rows, training)}
    opening = _opening_logits(study, rows, training, spare[:EXTRA_ROWS])
    known = read_out(opening, targets, training, seed, opening)["label"]
    arrays = {"left/ceiling": known.ceiling - known.nats, "left/opening_accuracy": known.accuracy}
    versions = {"left": rows}
    if not study.info.recorded:
        versions["left_control"] = [*spliced(study, rows[:training]), *spliced(study, rows[training:])]
    for name, version_rows in versions.items():
        features = torch.cat([study.features(version_rows), opening], dim=1)
        both = read_out(features, targets, training, seed, opening)["label"]
        arrays |= {f"{name}/nats": both.nats - known.nats, f"{name}/accuracy": both.accuracy}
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


def _opening_logits(study: Study, rows: list[Row], training: int, spare: list[Row]) -> Tensor:
    """[rows, classes], each from a classifier that has not seen the row."""
    every = [*rows, *spare]
    cues = [_cues(study, row) for row in every]
    shares = label_target(every, training).shares
    learnable = np.ones(len(every), dtype=bool)
    learnable[training : len(rows)] = False
    key = ("opening", version("scikit-learn"), training, len(rows), digest(cues, shares.indices.tolist()))

    def compute() -> cache.Arrays:
        return {"logits": _out_of_fold(cues, shares.indices, shares.shape[1], learnable)[: len(rows)]}

    return torch.from_numpy(study.stored(key, compute)["logits"])


def _cues(study: Study, row: Row) -> list[str]:
    words = study.words(row.text)
    opening = [study.unit.folded(word) for word in words[:OPENING_WORDS]]
    return [
        *(f"word {word}" for word in opening),
        *(f"at {at} {word}" for at, word in enumerate(opening)),
        *(f"pair {at} {' '.join(opening[at : at + 2])}" for at in range(len(opening) - 1)),
        f"length {len(words)}",
        f"size {len(words).bit_length()}",
    ]


def _out_of_fold(
    cues: list[list[str]], labels: NDArray[np.int64], classes: int, learnable: NDArray[np.bool_]
) -> NDArray[np.float32]:
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    features = CountVectorizer(analyzer=list, min_df=2, dtype=np.float32).fit_transform(cues)
    folds = np.arange(len(cues)) % FOLDS
    logits = np.full((len(cues), classes), LEAST_LOG_PROBABILITY, dtype=np.float32)
    with warnings.catch_warnings(), threadpool_limits(1):  # threads only slow these small products down
        warnings.simplefilter("ignore")  # a fit that stops early is recalibrated like any other
        for fold in range(FOLDS):
            seen, held = learnable & (folds != fold), folds == fold
            model = LogisticRegression(C=0.5, max_iter=60).fit(features[seen], labels[seen])
            logits[np.ix_(held, model.classes_)] = model.predict_log_proba(features[held])
    return logits.clip(min=LEAST_LOG_PROBABILITY)
