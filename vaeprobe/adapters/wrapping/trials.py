"""Made-up rows for the proofs, and what counts as the same answer."""

import random

import torch
from torch import Tensor

from vaeprobe.adapters.wrapping.network import Network, Rows
from vaeprobe.adapters.wrapping.vocabulary import WHOLE

WORDS = 6
ROWS = 3
# Words in each row. Over 16 are equally long, where sorting stops being stable by luck.
CROWD = (6, 5, 5, *[4] * 20, 3, 3, 2)
CHECKED = (0, 2, 4, 11, 19, 23, 25)  # of those, the ones that are also run alone


def ordinary(network: Network) -> list[int]:
    """Ids of words, in both vocabularies."""
    own = network.vocabulary.ordinary
    return sorted({*own} & {*network.decoder_vocabulary.ordinary}) if network.has_two_tokenizers else own


def words(network: Network, lengths: tuple[int, ...], seed: int = 0) -> list[list[int]]:
    """No two neighbours are alike."""
    chance, known = random.Random(seed), ordinary(network)
    drawn = (chance.sample(known, min(length, len(known))) for length in lengths)
    return [(row * length)[:length] for row, length in zip(drawn, lengths, strict=True)]


def block(network: Network, seed: int = 0, variant: int = 0) -> list[list[int]]:
    """A few rows without padding. A `variant` has more rows and fewer words, to tell the axes apart."""
    length = network.pad_to - 2 if network.pad_to else WORDS - variant
    return words(network, (length,) * (1 if network.one_by_one else ROWS + variant), seed)


def whole(network: Network, rows: Rows) -> list[list[int]]:
    """For the encoder."""
    return [network.vocabulary.framed(row, WHOLE) for row in rows]


def written(network: Network, rows: Rows) -> list[list[int]]:
    """For the decoder."""
    return [network.decoder_vocabulary.framed(row, WHOLE) for row in rows]


def moved(first: Tensor, second: Tensor) -> Tensor:
    """Where two passes on inputs of one shape differ. They round alike, so very little counts."""
    return ~torch.isclose(first, second, rtol=1e-6, atol=1e-5)


def agree(network: Network, first: Tensor, second: Tensor, strictness: float = 1) -> bool:
    """Whether rounding explains the difference between passes of different shapes."""
    weight = network.weight
    tolerance = 0.1 if weight.element_size() < 4 else 1e-3 if weight.device.type == "cpu" else 1e-2
    tolerance /= strictness
    return first.shape == second.shape and torch.allclose(first, second, rtol=tolerance, atol=tolerance)
