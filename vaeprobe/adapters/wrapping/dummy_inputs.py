"""Made-up rows for the proofs."""

import random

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


def encoder_rows(network: Network, seed: int = 0, variant: int = 0) -> list[list[int]]:
    return whole(network, block(network, seed, variant))


def written(network: Network, rows: Rows) -> list[list[int]]:
    """For the decoder."""
    return [network.decoder_vocabulary.framed(row, WHOLE) for row in rows]
