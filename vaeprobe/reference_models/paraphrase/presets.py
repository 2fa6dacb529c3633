"""The models of Fu et al. (2019), and the description from which their networks are built. No torch."""

from dataclasses import dataclass
from typing import Literal

# topk, gumbel: a weighted bag, trained through the decoder. hard: the predicted words, unweighted, for a
# decoder that was trained on true bags. oracle: that decoder, given the true bag at test time too.
Latent = Literal["none", "gaussian", "topk", "gumbel", "hard", "oracle"]


@dataclass(frozen=True)
class Preset:
    latent: Latent
    attends_source: bool = False

    @property
    def weighted_bag(self) -> bool:
        return self.latent in ("topk", "gumbel")

    @property
    def predicts_bag(self) -> bool:
        return self.weighted_bag or self.latent == "hard"

    @property
    def has_bag(self) -> bool:
        return self.predicts_bag or self.latent == "oracle"

    @property
    def sees_source(self) -> bool:
        return self.weighted_bag or self.latent == "none"


@dataclass(frozen=True, kw_only=True)
class ParaphraserConfig(Preset):
    vocabulary_size: int
    hidden_size: int  # of the embeddings too, since the residual connections add the two
    head_size: int  # of the linear map in front of each neighbour head's softmax
    tied: bool  # the output layer and the neighbour heads score words by their embeddings
    dropout: float = 0.0
    max_words: int = 16
    neighbours: int = 3
    bag_size: int = 11  # k
    bag_embedding: bool = False
    copy: bool = False

    def __post_init__(self) -> None:
        if self.max_words < 1 or (self.has_bag and not 0 < self.bag_size <= self.vocabulary_size):
            raise ValueError("max_words or bag_size is out of range")


PRESETS = {
    "Seq2seq": Preset("none"),
    "Seq2seq-Attn": Preset("none", attends_source=True),
    "Beta-VAE": Preset("gaussian"),
    "BOW-Hard": Preset("hard"),
    "LBOW-TopK": Preset("topk", attends_source=True),
    "LBOW-Gumbel": Preset("gumbel", attends_source=True),
    "Cheating-BOW": Preset("oracle"),
}
