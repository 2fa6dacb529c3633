"""A class for each text that needs no labels: the cluster of its words after the opening."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

TOPICS = 24
MIN_TEXTS = 5  # that a word occurs in
NO_TOPIC = -1


def topics(texts: Sequence[Sequence[str]], training: int) -> NDArray[np.int64]:
    """k-means on a latent semantic analysis of the first `training` texts. One without common words has none."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    found = np.full(len(texts), NO_TOPIC)
    try:
        counts = (
            TfidfVectorizer(analyzer=list, min_df=MIN_TEXTS, binary=True)
            .fit(texts[:training])
            .transform(texts)
        )
    except ValueError:  # no word is common
        return found
    has_words = np.diff(counts.indptr) > 0
    learnt = counts[:training][has_words[:training]]
    if min(learnt.shape) <= TOPICS:
        return found
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # fewer distinct texts than topics only leave some topics empty
        analysis = TruncatedSVD(TOPICS, random_state=0).fit(learnt)
        clusters = KMeans(TOPICS, n_init=1, random_state=0).fit(normalize(analysis.transform(learnt)))
    found[has_words] = clusters.predict(normalize(analysis.transform(counts[has_words])))
    return found
