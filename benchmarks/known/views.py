"""What an encoder is shown of a text, and the verdicts that the model then deserves."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer

from vaeprobe.corpus import Row, hash64

TOPICS = 16
TOPIC_LEVELS = 6
NOISE_VALUES = 64
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

Glimpse = Callable[[Sequence[str]], list[list[str]]]  # texts, to the tokens that the encoder reads


class View(NamedTuple):
    free_nats: dict[str, float]  # by glimpse; each has an encoder of its own
    right: tuple[str, ...]
    training_rows: int = 20_000


_LOCAL, _SPREAD = ("local",), ("global", "mixed")
VIEWS = {
    "first word": View({"first word": 4}, _LOCAL),
    "first three words": View({"first three words": 8}, _LOCAL),
    "second and third word": View({"second and third word": 6}, _LOCAL),
    "length": View({"length": 3}, _LOCAL),
    "last three words": View({"last three words": 7}, _LOCAL),
    "fifth word": View({"fifth word": 4}, _LOCAL),
    "first eight words": View({"first four words": 10, "next four words": 10}, _LOCAL),
    "every second word": View({"every second word": 12}, _LOCAL),
    "words 3, 7 and 11": View({"words 3, 7 and 11": 9}, _LOCAL),
    "middle word": View({"middle word": 4}, _LOCAL),
    "words at the quarters": View({"words at the quarters": 9}, _LOCAL),
    "opening 7, topic 1": View({"first three words": 7, "topic": 1}, _LOCAL),
    "opening 4, topic 4": View({"first three words": 4, "topic": 4}, ("local", "mixed")),
    "opening 1, topic 7": View({"first three words": 1, "topic": 7}, _SPREAD),
    "topic": View({"topic": 6}, _SPREAD),
    "pretrained topic": View({"pretrained topic": 6}, _SPREAD, training_rows=8000),
    "label": View({"label": 2}, ("global",)),
    "noise": View({"noise": 3}, ("collapsed",)),
}
_PICKS: dict[str, Callable[[list[str]], list[str]]] = {
    "first word": lambda words: words[:1],
    "first three words": lambda words: words[:3],
    "second and third word": lambda words: words[1:3],
    "last three words": lambda words: words[-3:],
    "fifth word": lambda words: words[4:5],
    "first four words": lambda words: words[:4],
    "next four words": lambda words: words[4:8],
    "every second word": lambda words: words[1::2],
    "words 3, 7 and 11": lambda words: words[2:11:4],
    "middle word": lambda words: [words[len(words) // 2]],
    "words at the quarters": lambda words: [words[len(words) * part // 4] for part in (1, 2, 3)],
    "length": lambda words: [str(len(words) // 4), f"+{len(words) % 4}"],
    "noise": lambda words: [str(hash64(" ".join(words)) % NOISE_VALUES)],
}


def glimpse(name: str, rows: Sequence[Row]) -> Glimpse:
    """Fitted to these training rows, if it has anything to learn."""
    if name in _PICKS:
        return lambda texts: [_PICKS[name](text.lower().split()) for text in texts]
    if name == "label":
        return _label(rows)
    if name == "topic":  # a latent semantic analysis of the content words
        steps = TfidfVectorizer(stop_words="english", min_df=5), TruncatedSVD(TOPICS, random_state=0)
    else:  # unlike a bag of words, this encoder heeds order
        steps = FunctionTransformer(_embedder()), PCA(TOPICS, random_state=0)
    return _levels(make_pipeline(*steps, Normalizer()), [row.text for row in rows])


def _levels(analysis: Any, texts: Sequence[str]) -> Glimpse:
    """The coarse level of each component."""
    edges = np.quantile(analysis.fit_transform(texts), np.arange(1, TOPIC_LEVELS) / TOPIC_LEVELS, axis=0)

    def read(texts: Sequence[str]) -> list[list[str]]:
        levels = (analysis.transform(texts)[:, None] > edges).sum(1)
        return [[f"{topic}:{level}" for topic, level in enumerate(row)] for row in levels.tolist()]

    return read


def _embedder() -> Callable[[Sequence[str]], np.ndarray]:
    from transformers import AutoModel, AutoTokenizer

    tokenizer, network = AutoTokenizer.from_pretrained(EMBEDDER), AutoModel.from_pretrained(EMBEDDER).eval()
    known: dict[str, np.ndarray] = {}

    @torch.no_grad()
    def embed(texts: Sequence[str]) -> np.ndarray:
        missing = sorted(set(texts) - known.keys(), key=lambda text: (len(text), text))
        for first in range(0, len(missing), 64):
            batch = missing[first : first + 64]
            fed = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            total = (network(**fed).last_hidden_state * fed.attention_mask[..., None]).sum(1)
            known.update(zip(batch, torch.nn.functional.normalize(total).numpy(), strict=True))
        return np.stack([known[text] for text in texts])

    return embed


def _label(rows: Sequence[Row]) -> Glimpse:
    """The label that a bag-of-words classifier predicts."""
    classifier = make_pipeline(TfidfVectorizer(min_df=2), LogisticRegression(C=5, max_iter=300))
    classifier.fit([row.text for row in rows], [row.label for row in rows])
    return lambda texts: [[label] for label in classifier.predict(texts).tolist()]
