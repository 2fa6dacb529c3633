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


def least_local_share(study: Study, rows: Sequence[Row]) -> Estimate | None:
    """The share of the codes' variance that the length and the words' places explain beyond the bag of words."""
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
    counter = TfidfVectorizer(analyzer=list, use_idf=False, norm=None, max_features=FEATURES)
    bag, *placed = map(counter.fit_transform, kinds)

    def errors(features: object) -> statistics.Floats:
        guess = cross_val_predict(Ridge(PENALTY * study.typical_length), features, codes, cv=FOLDS)
        squares: statistics.Floats = np.square(guess.reshape(codes.shape) - codes).sum(1)
        return squares

    spread = np.square(codes).sum(1)
    without = min(errors(bag), spread, key=np.sum)
    return statistics.ratio(without - errors(hstack([bag, *placed], format="csr")), spread)
