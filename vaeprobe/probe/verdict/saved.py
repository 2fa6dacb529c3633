"""Saved codes cannot be made again for moved words. A regression can show that they are local, and no more."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csr_array, hstack

from vaeprobe.corpus import Row
from vaeprobe.probe.verdict.shares import Costs, is_long
from vaeprobe.results.statistics import Floats
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study import Study

FOLDS = 4
DIRECTIONS = 16
FEATURES = 1500
PENALTY = 0.3
LEAST_EXPLAINED = 0.1  # of the variance; a share of less is noise


def costs(study: Study, rows: Sequence[Row]) -> Floats | None:
    """[rows, costs], where a source costs what a regression of the codes loses if it knows only as much.

    None if the words explain next to nothing. It knows no relative places, so it may miss most of a local share.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_predict

    codes = study.features(rows, "mu").double().numpy()
    if len(rows) < FOLDS or not (codes := codes - codes.mean(0)).any():
        return None
    codes = codes @ np.linalg.svd(codes, full_matrices=False)[2][:DIRECTIONS].T
    texts = [study.words(row.text) for row in rows]

    def counted(items: Iterable[Iterable[object]]) -> csr_array:
        counter = TfidfVectorizer(analyzer=list, use_idf=False, max_features=FEATURES)
        return csr_array(counter.fit_transform([[*map(str, each)] or [""] for each in items]))

    length = counted([len(words)] for words in texts)

    def errors(*features: csr_array) -> Floats:
        guess = cross_val_predict(Ridge(PENALTY), hstack([length, *features], format="csr"), codes, cv=FOLDS)
        squares: Floats = np.square(guess.reshape(codes.shape) - codes).sum(1)
        return squares

    bag, label = counted(texts), counted([row.label] for row in rows)
    placed = [counted(enumerate(words[::step]) for words in texts) for step in (1, -1)]
    opening, later = (
        errors(label, counted(words[part] for words in texts))
        for part in (slice(OPENING_WORDS), slice(OPENING_WORDS, None))
    )
    spread, as_long, moved = np.square(codes).sum(1), errors(), errors(bag)
    best = min(as_long, moved, errors(bag, *placed), errors(*placed), opening, key=np.sum)
    if best.sum() > (1 - LEAST_EXPLAINED) * spread.sum():
        return None
    long = np.array([is_long(len(words)) for words in texts])
    whole, kin, none = as_long - best, errors(label) - best, np.zeros(len(rows))
    return np.stack(
        Costs(
            spread - best, whole, moved - best, kin, whole, long * whole, long * (later - opening), none, none
        ),
        1,
    )
