"""The few invisible changes made to texts, so that what looks equal is equal and any output can hold it."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial

from vaeprobe.corpus import limits
from vaeprobe.corpus.profiles import sample
from vaeprobe.corpus.table import Origin, quote

COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_PRINTED = {  # what a program leaves when it saves a value in place of a text
    "bytes as Python prints them": re.compile(r"""b(['"]).*\1"""),
    "lists or records as Python prints them": re.compile(r"""[\[({](?:u?['"]|-?\d+, ).*[\])}]"""),
    "parse trees": re.compile(r"\(\w* \(.*\)\)"),
}


def _without_surrogates(text: str) -> str:
    """JSON can spell half of an emoji, which UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


_MENDS: dict[str, Callable[[str], str]] = {
    "Composed the accents of {} (Unicode NFC)": partial(unicodedata.normalize, "NFC"),
    "Replaced the no-break spaces of {} by spaces": partial(re.compile("[\xa0\u202f]").sub, " "),
    "Removed terminal colour codes from {}": lambda text: COLOUR_CODE.sub("", text).strip(),
    # JSON and Parquet can hold these.
    "Removed the NUL characters of {}": lambda text: text.replace("\0", "").strip(),
    "Replaced half characters in {} by U+FFFD": _without_surrogates,
}


def clean(texts: Sequence[str], places: Sequence[int], noun: str, origin: Origin) -> list[str]:
    limit = limits.MAX_DOCUMENT_CHARACTERS
    if max(map(len, texts), default=0) > limit:
        place = next(place for place, text in zip(places, texts, strict=True) if len(text) > limit)
        problem = f"the {noun} is over the limit of {limit:,} characters"
        raise origin.error(problem, "Divide it into sentences or paragraphs.", place)
    cleaned = list(texts)
    suspects = [
        index for index, text in enumerate(texts) if not text.isascii() or "\x1b" in text or "\0" in text
    ]
    for sentence, mend in _MENDS.items():
        changed = []
        for index in suspects:
            if (mended := mend(cleaned[index])) != cleaned[index]:
                cleaned[index] = mended
                changed.append(places[index])
        origin.note_rows(sentence, noun, changed)
    return cleaned


def refuse_printed_values(texts: Sequence[str], origin: Origin) -> None:
    """Their brackets would be the first and the last word of every document."""
    spread = sample(list(filter(None, texts)))
    for kind, pattern in _PRINTED.items():
        found = list(filter(pattern.fullmatch, spread))
        if len(found) > max(len(spread) / 2, 2):
            raise origin.error(
                f"its texts are {kind}, such as {quote(found[0])}",
                "Save the words alone, joined by spaces. If these are the texts, name them with --text-column.",
            )
