"""The variance of a mean when some rows are copies of one text. The text is then the unit that was drawn."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Texts = NDArray[np.intp]  # for each row, the number of its text


def numbered(identities: Iterable[Hashable]) -> Texts:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(each, len(numbers)) for each in identities], dtype=np.intp)


def effective_count(texts: Texts) -> float:
    """As many distinct rows would be as precise (Kish): the texts' number, or less if some outweigh others."""
    return len(texts) ** 2 / float(np.square(np.bincount(texts)).sum())


def pulls(values: Floats, texts: Texts, count: int = 0) -> Floats:
    """How far each of two or more texts moves the mean, scaled so that the squares add up to its variance."""
    weights = np.bincount(texts, minlength=count) / len(texts)
    # A text draws the mean towards itself, which hides this much of its distance from the true one.
    visible = np.sqrt(1 - 2 * weights + weights @ weights)
    scaled: Floats = np.bincount(texts, values - values.mean(), count) / len(texts) / visible
    return scaled


def variance(pull: Floats, copies: NDArray[np.intp]) -> float:
    """A frequent text that happens to lie near the mean is still taken to vary as much as the others do."""
    return float(np.maximum(pull @ pull, np.square(pull / copies).mean() * (copies @ copies)))


def variance_of_mean(values: Floats, texts: Texts) -> float:
    return variance(pulls(values, texts), np.bincount(texts))
