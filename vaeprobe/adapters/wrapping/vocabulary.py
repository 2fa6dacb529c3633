"""One face for a `transformers` tokenizer, a `tokenizers.Tokenizer`, a word list and a word-to-id map."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from vaeprobe.adapters.transformer.subwords import require_offsets, word_places
from vaeprobe.adapters.wrapping.keywords import Keywords, line
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import digest

# What counts between marks, as in <eos>, [EOS] and _EOS, and what counts without any: "end" is a word.
_SPELLINGS = {
    "start": ("(?<=<)s|bos|sos|go|start|begin|cls|startoftext", "BOS|SOS"),
    "end": ("/s|eos|end|stop|sep|endoftext", "EOS"),
    "pad": ("pad|padding", "PAD"),
    "unknown": ("unk|unknown|oov", "UNK"),
}
_PIECE = re.compile(r"(##|Ġ|▁)\w|\w+(@@|</w>)$")
_NO_LIMIT = 10**6  # tokenizers write a huge number for "none"


class Frame(NamedTuple):
    """Which special tokens stand around a text's own."""

    start: bool
    end: bool

    def __str__(self) -> str:
        return "start+" * self.start + "words" + "+end" * self.end


WHOLE = Frame(start=True, end=True)


class Vocabulary(ABC):
    frame: Frame | None = None  # where the tokenizer itself adds special tokens
    max_tokens: int | None = None
    pad_to: int | None = None

    def __init__(
        self, ids: Mapping[str, int], keywords: Keywords, declared: Mapping[str, int | None]
    ) -> None:
        self.ids = dict(ids)
        self.entries = {index: entry for entry, index in self.ids.items()}
        self.size = max(self.entries) + 1
        self.start, self.end, self.pad, self.unknown = (
            self._special(role, getattr(keywords, role), declared.get(role)) for role in _SPELLINGS
        )
        if self.end is None and keywords.end is None and self.frame is None:
            raise self.ask_for("end")
        special = {self.start, self.end, self.pad, self.unknown}
        self.ordinary = [index for index in sorted(self.entries) if index not in special]
        if len(self.ordinary) < 2:
            raise InputError("The vocabulary has fewer than two words.", "Give the one used in training.")

    @abstractmethod
    def split(self, text: str) -> tuple[Sequence[str], list[int], list[int], list[int]]:
        """The words, the ids without special tokens, and each id's word and its offset there."""

    @abstractmethod
    def join(self, ids: Sequence[int]) -> str: ...

    @property
    def sha256(self) -> str:
        """As the built-in families of whole words compute it, so that one can be a baseline."""
        return digest([self.entries.get(index) for index in range(self.size)])

    @property
    def definition(self) -> str:
        """All that decides how a text is cut, apart from the keywords."""
        return self.sha256

    @property
    def padding(self) -> int:
        """Any id will do where there is no pad token: whether padding is harmless is tested."""
        return next(index for index in (self.pad, self.end, 0) if index is not None)

    def framed(self, ids: Sequence[int], frame: Frame) -> list[int]:
        around = (self.start if frame.start else None, *ids, self.end if frame.end else None)
        return [index for index in around if index is not None] or [self.padding]

    def _unpadded(self, ids: list[int]) -> list[int]:
        """A model that counts its tokens by looking for padding would lose the end of a text that spells the
        pad token. One that is also the end token, or a character such as the space, has a meaning there."""
        if self.unknown is None or self.pad == self.end or len(self.entries.get(self.padding, "")) == 1:
            return ids
        return [self.unknown if index == self.pad else index for index in ids]

    def ask_for(self, role: str) -> InputError:
        first = ", ".join(repr(self.entries[index]) for index in sorted(self.entries)[:5])
        return InputError(
            f"Cannot tell which token is the {role} token (the vocabulary begins {first}).",
            f"Name it with {line(role, 'TOKEN')}, or write {role}=False if the model has none.",
        )

    def describe(self) -> str:
        roles = {role: getattr(self, role) for role in _SPELLINGS}
        found = (
            f"no {role} token" if index is None else f"{role} {self.entries.get(index, '')} ({index})"
            for role, index in roles.items()
        )
        return f"Vocabulary: {self.size:,} entries; {', '.join(found)}."

    def _special(self, role: str, given: str | int | None, declared: int | None) -> int | None:
        if given is False:
            return None
        if given is not None:
            index = self.ids.get(given) if isinstance(given, str) else given
            if index is None or index < 0:
                raise InputError(f"{role}={given!r} is not in the vocabulary.", "Give a token or its id.")
            self.size = max(self.size, index + 1)
            return index
        if declared is not None:
            return declared
        marked, bare = _SPELLINGS[role]
        for spelling in (rf"(?i)[<\[_]+\|?({marked})(_token)?\|?[>\]_]*", bare):
            found = [index for entry, index in self.ids.items() if re.fullmatch(spelling, entry)]
            if len(found) > 1:  # [CLS] and [SEP] stand in only where nothing else does
                found = [
                    index for index in found if not re.search("(?i)cls|sep", self.entries[index])
                ] or found
            if len(found) > 1:
                raise self.ask_for(role)
            if found:
                return found[0]
        return None


class Words(Vocabulary):
    def __init__(self, ids: Mapping[str, int], keywords: Keywords) -> None:
        super().__init__(ids, keywords, {})
        ordinary = [self.entries[index] for index in self.ordinary]
        self.splitter = keywords.split
        self.by_character = self.splitter is None and all(len(entry) == 1 for entry in ordinary)
        if self.splitter is None and 20 * sum(bool(_PIECE.match(entry)) for entry in ordinary) > len(
            ordinary
        ):
            raise InputError(
                "The vocabulary holds parts of words, and a list does not say how a word is cut into them.",
                "Give the tokenizer itself: its tokenizer.json, its folder or its name.",
            )

    def split(self, text: str) -> tuple[Sequence[str], list[int], list[int], list[int]]:
        if self.by_character and " " in self.ids:
            pieces = list(text := text.strip())
            words, (index, offsets) = (
                text.split(),
                word_places(text, [(at, at + 1) for at in range(len(text))]),
            )
        else:
            words = pieces = list(
                "".join(text.split()) if self.by_character else (self.splitter or str.split)(text)
            )
            index, offsets = list(range(len(words))), [0] * len(words)
        if self.unknown is None and (missing := [piece for piece in pieces if piece not in self.ids]):
            raise InputError(
                f"{missing[0]!r} is not in the vocabulary, which has no unknown token.",
                f"Name the token that stands in for it with {line('unknown', 'TOKEN')}.",
            )
        ids = [self.ids.get(piece, self.unknown or 0) for piece in pieces]
        return words, self._unpadded(ids), index, offsets

    def join(self, ids: Sequence[int]) -> str:
        space = "" if self.by_character and " " in self.ids else " "
        return space.join(self.entries.get(index, f"<{index}>") for index in ids)

    def describe(self) -> str:
        how = "into characters" if self.by_character else "by `split`" if self.splitter else "at spaces"
        return f"{super().describe()} Texts are split {how}."


class Pieces(Vocabulary):
    def __init__(self, tokenizer: Any, keywords: Keywords) -> None:
        from tokenizers import Tokenizer

        declared: dict[str, int | None] = {}
        if isinstance(tokenizer, Tokenizer):
            self.max_tokens = (tokenizer.truncation or {}).get("max_length")
            self.pad_to, declared["pad"] = map((tokenizer.padding or {}).get, ("length", "pad_id"))
        else:
            require_offsets(tokenizer)
            names = {"start": "bos", "end": "eos", "pad": "pad", "unknown": "unk"}
            declared = {role: getattr(tokenizer, f"{name}_token_id") for role, name in names.items()}
            self.max_tokens = tokenizer.model_max_length if tokenizer.model_max_length < _NO_LIMIT else None
            tokenizer = tokenizer.backend_tokenizer
        self.tokenizer = Tokenizer.from_str(tokenizer.to_str())  # the user's keeps its padding and truncation
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        ids = self.tokenizer.get_vocab()
        before, after = self._added(
            next(entry for entry in sorted(ids, key=ids.__getitem__)[::-1] if entry.strip())
        )
        if before or after:
            self.frame = Frame(bool(before), bool(after))
            declared |= {role: added[0] for role, added in (("start", before), ("end", after)) if added}
        if (unknown := getattr(self.tokenizer.model, "unk_token", None)) in ids:
            declared["unknown"] = ids[unknown]
        super().__init__(ids, keywords, declared)
        if self.unknown in (self.start, self.end):  # a byte-level tokenizer names one, and never needs it
            self.unknown = None
        normalizer = self.tokenizer.normalizer
        self.lowers = normalizer is not None and "a" in normalizer.normalize_str("A")

    def split(self, text: str) -> tuple[Sequence[str], list[int], list[int], list[int]]:
        encoded = self.tokenizer.encode(text := text.strip(), add_special_tokens=False)
        return (
            (text.lower() if self.lowers else text).split(),
            self._unpadded(encoded.ids),
            *word_places(text, encoded.offsets),
        )

    def join(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(ids))).strip()

    @property
    def sha256(self) -> str:
        """As `Subwords` computes it."""
        return digest(sorted(self.ids.items()))

    @property
    def definition(self) -> str:
        return digest(self.tokenizer.to_str(), self.max_tokens, self.pad_to)

    def _added(self, text: str) -> tuple[list[int], list[int]]:
        """What the tokenizer puts before and after a text."""
        encoded = self.tokenizer.encode(text)
        own = [at for at, sequence in enumerate(encoded.sequence_ids) if sequence is not None]
        before, after = encoded.ids[: own[0]], encoded.ids[own[-1] + 1 :]
        if len(before) > 1 or len(after) > 1:
            raise InputError(
                "The tokenizer puts several special tokens on one side of a text.",
                "Write an adapter for this model: see docs/adapters.md.",
            )
        return before, after


def vocabulary_of(tokenizer: Any, keywords: Keywords) -> Vocabulary:
    if hasattr(tokenizer, "get_vocab"):
        return Pieces(tokenizer, keywords)
    if isinstance(tokenizer, Sequence) and not isinstance(tokenizer, str):
        for word in (word for word, count in Counter(map(str, tokenizer)).items() if count > 1):
            first, second, *_ = (at for at, other in enumerate(tokenizer, 1) if str(other) == word)
            raise InputError(
                f"The word list holds {word!r} twice, as entries {first} and {second}.",
                "Give the word-to-id map that training used.",
            )
        tokenizer = {word: index for index, word in enumerate(tokenizer)}
    pairs = tokenizer.items() if isinstance(tokenizer, Mapping) else ()
    if not pairs or not all(
        isinstance(word, str) and isinstance(at, Integral) and int(at) >= 0 for word, at in pairs
    ):
        raise InputError(
            f"This {type(tokenizer).__name__} is no tokenizer.",
            "Give a transformers tokenizer, a tokenizers.Tokenizer, a list of words or a word-to-id map.",
        )
    return Words({word: int(index) for word, index in pairs}, keywords)
