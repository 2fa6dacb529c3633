"""What an encoder is shown of a text, and the verdicts that the model then deserves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from vaeprobe.corpus import Row, hash64

TOPICS = 16
TOPIC_LEVELS = 6
NOISE_VALUES = 64

Glimpse = Callable[[Sequence[str]], list[list[str]]]  # texts, to the tokens that the encoder reads


class View(NamedTuple):
    free_nats: dict[str, float]  # by glimpse; each has an encoder of its own
    right: tuple[str, ...]


_LOCAL, _SPREAD = ("local",), ("global", "mixed")
VIEWS = {
    "first word": View({"first word": 4}, _LOCAL),
    "first three words": View({"first three words": 8}, _LOCAL),
    "second and third word": View({"second and third word": 6}, _LOCAL),
    "length": View({"length": 3}, _LOCAL),
    "last three words": View({"last three words": 7}, _LOCAL),
    "fifth word": View({"fifth word": 4}, _LOCAL),
    "opening 7, topic 1": View({"first three words": 7, "topic": 1}, _LOCAL),
    "opening 4, topic 4": View({"first three words": 4, "topic": 4}, ("local", "mixed")),
    "opening 1, topic 7": View({"first three words": 1, "topic": 7}, _SPREAD),
    "topic": View({"topic": 6}, _SPREAD),
    "label": View({"label": 2}, ("global",)),
    "noise": View({"noise": 3}, ("collapsed",)),
}


def glimpses(rows: Sequence[Row]) -> dict[str, Glimpse]:
    """Those that a corpus with these training rows offers."""
    found = {
        "first word": _of_words(lambda words: words[:1]),
        "first three words": _of_words(lambda words: words[:3]),
        "second and third word": _of_words(lambda words: words[1:3]),
        "last three words": _of_words(lambda words: words[-3:]),
        "fifth word": _of_words(lambda words: words[4:5]),
        "length": _of_words(lambda words: [str(len(words) // 4), f"+{len(words) % 4}"]),
        "noise": _of_words(lambda words: [str(hash64(" ".join(words)) % NOISE_VALUES)]),
        "topic": _topic([row.text for row in rows]),
    }
    return found if rows[0].label is None else found | {"label": _label(rows)}


def _of_words(pick: Callable[[list[str]], list[str]]) -> Glimpse:
    return lambda texts: [pick(text.lower().split()) for text in texts]


def _topic(texts: Sequence[str]) -> Glimpse:
    """The coarse level of each component of a latent semantic analysis of the content words."""
    words = TfidfVectorizer(stop_words="english", min_df=5)
    analysis = make_pipeline(words, TruncatedSVD(TOPICS, random_state=0), Normalizer()).fit(texts)
    edges = np.quantile(analysis.transform(texts), np.arange(1, TOPIC_LEVELS) / TOPIC_LEVELS, axis=0)

    def glimpse(texts: Sequence[str]) -> list[list[str]]:
        levels = (analysis.transform(texts)[:, None] > edges).sum(1)
        return [[f"{topic}:{level}" for topic, level in enumerate(row)] for row in levels.tolist()]

    return glimpse


def _label(rows: Sequence[Row]) -> Glimpse:
    """The label that a bag-of-words classifier predicts."""
    classifier = make_pipeline(TfidfVectorizer(min_df=2), LogisticRegression(C=5, max_iter=300))
    classifier.fit([row.text for row in rows], [row.label for row in rows])
    return lambda texts: [[label] for label in classifier.predict(texts).tolist()]
