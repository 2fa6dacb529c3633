"""A tf-idf logistic regression, trained on the corpus in seconds and kept as plain arrays."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import numpy as np
import regex
from numpy.typing import NDArray

from vaeprobe.protocols.units import Unit
from vaeprobe.study import Study
from vaeprobe.study.labels import Labelled
from vaeprobe.utils import cache
from vaeprobe.utils.files import digest
from vaeprobe.utils.progress import stage

C = 10.0
MAX_WORDS = 50_000
MAX_WEIGHTS = 2_000_000  # words × classes
DEFAULT_TRAINING_ROWS = 200_000
_TOKEN = regex.compile(r"\w+|[^\w\s]")  # raw and tokenised text then give the same features


@dataclass(frozen=True)
class BagOfWords:
    index: dict[str, int]
    arrays: cache.Arrays
    tokens: Callable[[str], list[str]]

    def predict(self, texts: Sequence[str]) -> NDArray[np.int64]:
        idf, weights, bias = (self.arrays[name] for name in ("idf", "weights", "bias"))
        predictions = np.empty(len(texts), dtype=np.int64)
        for row, text in enumerate(texts):
            known = [self.index[token] for token in self.tokens(text) if token in self.index]
            words, counts = np.unique(np.array(known, dtype=np.int64), return_counts=True)
            features = counts * idf[words]
            scores = features @ weights[words] / (np.linalg.norm(features) or 1) + bias
            predictions[row] = scores[0] > 0 if len(scores) == 1 else scores.argmax()
        return self.arrays["classes"][predictions]


def bag_of_words(study: Study, data: Labelled, first_words: int | None = None) -> BagOfWords:
    """Trained on whole texts, or on their first few words."""

    def build() -> BagOfWords:
        rows = data.train[: study.effort.unless_full(DEFAULT_TRAINING_ROWS)]
        texts, labels = [row.text for row in rows], data.codes(rows)
        key = ("bag of words", version("scikit-learn"), first_words, digest(texts, labels.tolist()))
        tokens = partial(_tokens, study.unit, first_words)
        arrays = study.stored(key, lambda: _train(texts, labels, tokens))
        words = cache.unpack_texts(arrays["words"])
        return BagOfWords({word: index for index, word in enumerate(words)}, arrays, tokens)

    return study.shared(f"bag of words {first_words}", build)


def _tokens(unit: Unit, first_words: int | None, text: str) -> list[str]:
    return list(_TOKEN.findall(unit.folded(" ".join(unit.split(text)[:first_words]))))


def _train(texts: list[str], labels: NDArray[np.int64], tokens: Callable[[str], list[str]]) -> cache.Arrays:
    with stage("Training a bag-of-words classifier"), warnings.catch_warnings():
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from threadpoolctl import threadpool_limits

        warnings.simplefilter("ignore")  # a fit that stops early is still the classifier whose F1 we report
        most = min(MAX_WORDS, MAX_WEIGHTS // (int(labels.max()) + 1))
        vectoriser = TfidfVectorizer(analyzer=tokens, max_features=most)
        with threadpool_limits(1):  # threads only slow these small products down
            model = LogisticRegression(C=C, max_iter=300).fit(vectoriser.fit_transform(texts), labels)
    return {
        "words": cache.pack_texts(vectoriser.get_feature_names_out().tolist()),
        "idf": vectoriser.idf_,
        "weights": np.ascontiguousarray(model.coef_.T),
        "bias": model.intercept_,
        "classes": model.classes_,
    }
