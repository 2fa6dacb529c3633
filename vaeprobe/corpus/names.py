"""What people call their columns. Within a tuple of sets, the clearest names come first."""

import re
import unicodedata


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


TEXT = _words("text sentence")
LIKELY_TEXT = _words(
    "texts sentences review reviewtext content body document doc comment tweet caption question utterance "
    "message description abstract phrase source src input smiles smile selfies sequence"
)
TITLE = _words("title headline summary subject")
LABEL = (
    _words("label labels"),
    _words("class classindex classlabel labeltext labelname goldlabel"),
    _words("category sentiment topic polarity rating stars starrating score intent emotion target y"),
)
BOOKKEEPING = _words(
    "id idx index uid uuid row unnamed0 indexlevel0 split fold date time timestamp url lang language"
)
_PAIRS = _words("question1 question2 sentence1 sentence2 text1 text2 isduplicate")
_KNOWN = TEXT.union(LIKELY_TEXT, TITLE, *LABEL, BOOKKEEPING, _PAIRS)
_REFERENCE = re.compile(r"(ref|reference|paraphrase|target|tgt|output|caption)s?\d*")


def key(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_reference(name: str) -> bool:
    return bool(_REFERENCE.fullmatch(key(name)))


def is_bookkeeping(name: str) -> bool:
    return key(name) in BOOKKEEPING or bool(re.search(r"[ _-](?i:id)$|[a-z]I[dD]$", name))


def is_known(name: str) -> bool:
    return not name.endswith((".", "!", "?")) and (key(name) in _KNOWN or is_reference(name))
