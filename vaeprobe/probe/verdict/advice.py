"""What to change about the model at hand. docs/remedies.md has the evidence."""

from typing import NamedTuple

from vaeprobe.protocols import ModelInfo, Remedy


class _Change(NamedTuple):
    remedy: Remedy
    text: str
    preset: str


_UNIGRAM = _Change(
    "unigram decoder",
    "Train the encoder first with a unigram decoder (one softmax from z over the text's words), freeze it, then "
    "train the real decoder",
    "LSTM-max-LSTM-PreUni",
)
_BAG = _Change(
    "bag of words", "Take word order away from the encoder: max-pool its word embeddings", "BoW-max-LSTM"
)
_LANGUAGE_MODEL = _Change(
    "language model", "Freeze a language model as the encoder, and average its states", "LSTM-avg-LSTM-PreLM"
)
# What helped each kind of network, the best first.
_HELPED = {
    "recurrent": (_UNIGRAM, _BAG, _LANGUAGE_MODEL),
    "transformer": (_UNIGRAM, _BAG),
    None: (_UNIGRAM, _BAG),
}


def against_memorising(info: ModelInfo) -> list[str]:
    return []


def against_collapse(info: ModelInfo) -> list[str]:
    return []
