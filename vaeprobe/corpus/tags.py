"""Texts that a mark divides in two, as in `owls hunt & NOUN VERB`. Read whole, their lengths would double."""

import re
from collections import Counter
from collections.abc import Sequence

from vaeprobe.corpus.profiles import MIN_ROWS, sample
from vaeprobe.corpus.table import Origin, quote

# Between spaces, and none that prose or a formula has in every line.
_MARK = re.compile(r"(?<=\S )(?:&+|[|#@~^§¦]+|[-=]+>|<(?i:sep)>|\[SEP\])(?= \S)")
_NEARLY_ALL = 0.95


def without_tags(texts: list[str], places: Sequence[int], origin: Origin) -> list[str]:
    """One half is tags if it has an entry for each word of the other, from a far smaller set."""
    spread = sample(list(filter(None, texts)))
    marks = Counter(found[0] for found in map(_MARK.findall, spread) if len(found) == 1)
    mark = max(marks, key=marks.__getitem__, default="")
    if len(set(spread)) < MIN_ROWS or marks[mark] < _NEARLY_ALL * len(spread):
        return texts
    kinds = [
        len({word for text in spread for word in text.partition(f" {mark} ")[side].split()})
        for side in (0, 2)
    ]
    halves = [_halves(text, mark) for text in texts]
    unpaired = [place for place, pair in zip(places, halves, strict=True) if pair is None]
    if unpaired or 2 * min(kinds) > max(kinds):
        raise origin.error(
            f"its texts seem to have two parts, with {quote(mark)} between them",
            "Keep only the text, or put a tab in place of that mark. If both are the text, name its --text-column.",
            *unpaired[:1],
        )
    origin.notes.append(f"Removed {quote(mark)} and the tags beside it, one for each word, from every text.")
    return [pair[kinds.index(max(kinds))] for pair in halves if pair]


def _halves(text: str, mark: str) -> tuple[str, str] | None:
    """None unless they have as many words. The mark may be one of the words too, so the middle decides."""
    words = text.split()
    middle = len(words) // 2
    if words and (len(words) % 2 == 0 or words[middle] != mark):
        return None
    return " ".join(words[:middle]), " ".join(words[middle + 1 :])
