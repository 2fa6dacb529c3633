"""Saved codes cannot be made again for moved words. A regression can show that they are local, and no more."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import hstack

from vaeprobe.corpus import Row
from vaeprobe.results import statistics
from vaeprobe.results.statistics import Estimate
from vaeprobe.study import Study

FOLDS = 4
DIRECTIONS = 16
FEATURES = 1500
PENALTY = 0.3
LEAST_EXPLAINED = 0.1  # of the variance; a share of less is noise


def explained_by_places(study: Study, rows: Sequence[Row]) -> Estimate | None:
    """Of the codes' variance that the words explain, the share that takes their places or the length."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_predict

    codes = study.features(rows, "mu").double().numpy()
    if len(rows) < FOLDS or not (codes := codes - codes.mean(0)).any():
        return None
    codes = codes @ np.linalg.svd(codes, full_matrices=False)[2][:DIRECTIONS].T
    texts = [study.words(row.text) for row in rows]
    kinds = (
        [["", *words] for words in texts],
        [[str(len(words))] for words in texts],
        *(
            [["", *(f"{at} {word}" for at, word in enumerate(words[::step]))] for words in texts]
            for step in (1, -1)
        ),
    )
    counter = TfidfVectorizer(analyzer=list, use_idf=False, max_features=FEATURES)
    bag, *placed = map(counter.fit_transform, kinds)

    def errors(features: object) -> statistics.Floats:
        guess = cross_val_predict(Ridge(PENALTY), features, codes, cv=FOLDS)
        squares: statistics.Floats = np.square(guess.reshape(codes.shape) - codes).sum(1)
        return squares

    spread = np.square(codes).sum(1)
    without = min(errors(bag), spread, key=np.sum)
    best = errors(hstack([bag, *placed], format="csr"))
    if best.sum() > (1 - LEAST_EXPLAINED) * spread.sum():
        return None
    return statistics.ratio(without - best, spread - best).within(0, 1)
