"""A fast tokenizer's subwords, lined up with the words that probes count."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from vaeprobe.protocols import END, Tokens, TokenSpace
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import digest

MAX_STEPS = 128
_NO_LIMIT = 10**6  # tokenizers write a huge number for "none"
_RARE_CHARACTER = "\U00012000"


def word_places(text: str, spans: Sequence[tuple[int, int]]) -> tuple[list[int], list[int]]:
    """Each token's word, from 0, and its offset there. White space alone belongs to the word after it."""
    starts, ends = zip(*[word.span() for word in re.finditer(r"\S+", text)] or [(0, 0)], strict=True)
    words = [min(bisect_right(ends, start), len(ends) - 1) for start, _ in spans]
    return words, [max(start - starts[word], 0) for (start, _), word in zip(spans, words, strict=True)]


def require_offsets(tokenizer: Any) -> None:
    if not getattr(tokenizer, "is_fast", False):
        raise InputError(
            f"{type(tokenizer).__name__} does not say which characters a token covers, so words cannot "
            "be counted.",
            "Use a fast tokenizer (one with a tokenizer.json).",
        )


def position_limit(config: Any, tokenizer: Any) -> int | None:
    limits = (getattr(config, "max_position_embeddings", None), tokenizer.model_max_length)
    return min((limit for limit in limits if isinstance(limit, int) and 0 < limit < _NO_LIMIT), default=None)


def leading_specials(tokenizer: Any) -> list[int]:
    """What the tokenizer puts before a text, such as BART's <s>."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    ids: list[int] = encoded["input_ids"]
    return ids[: encoded["special_tokens_mask"].index(0)]


def weights_per_token(model: Any) -> int:
    """How many weights multiply each token: all but the embedding tables, and the output layer once."""
    from torch import nn

    owners = [module for module in model.modules() if not isinstance(module, nn.Embedding)]
    return sum(weight.numel() for module in owners for weight in module.parameters(recurse=False))


class Subwords:
    def __init__(
        self,
        tokenizer: Any,
        *,
        size: int,
        start_id: int,
        end_id: int | None,
        max_tokens: int | None,
        prefix_space: bool = False,
        cut_at: int | None = None,
    ) -> None:
        """`max_tokens` counts the targets, the end token included. With no `end_id`, none is appended.

        `cut_at` is how many of a text's own tokens training kept, before it appended the end token.
        """
        require_offsets(tokenizer)
        if len(tokenizer) > size:
            raise InputError(
                f"The decoder's tokenizer has {len(tokenizer):,} entries, the weights {size:,}.",
                "Use the tokenizer that the model was trained with.",
            )
        self.tokenizer = tokenizer
        self.max_tokens, self.cut_at = max_tokens, cut_at
        self.prefix = " " if prefix_space else ""
        self.lowers = self.detokenize(self._encode("A")["input_ids"]) == "a"
        # A byte-level tokenizer names an unknown token, often its end token, but never needs one.
        needs_unknown = tokenizer.unk_token_id in self._encode(_RARE_CHARACTER)["input_ids"]
        self.space = TokenSpace(
            size=size,
            start_id=start_id,
            end_id=end_id,
            unknown_id=tokenizer.unk_token_id if needs_unknown else None,
            max_steps=min(MAX_STEPS, max_tokens or MAX_STEPS),
            sha256=digest(sorted(tokenizer.get_vocab().items())),
        )

    def tokenize(self, text: str) -> Tokens:
        spaced = self.prefix + text.strip()
        encoded = self._encode(spaced)
        ids, (index, offsets) = encoded["input_ids"], word_places(spaced, encoded["offset_mapping"])
        whole = len(ids) + (self.space.end_id is not None)
        ids, index, offsets = (values[: self.cut_at] for values in (ids, index, offsets))
        if self.space.end_id is not None:
            ids, index, offsets = [*ids, self.space.end_id], [*index, END], [*offsets, 0]
        kept = slice(self.max_tokens)
        return Tokens(self.words(text), ids[kept], index[kept], len(ids[kept]) < whole, offsets[kept])

    def words(self, text: str) -> list[str]:
        return (text.lower() if self.lowers else text).split()

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        spaced = [self.prefix + text.strip() for text in texts]
        encoded = self.tokenizer(spaced, add_special_tokens=False, return_attention_mask=False, verbose=False)
        end = [] if self.space.end_id is None else [self.space.end_id]
        return [[*ids[: self.cut_at], *end][: self.max_tokens] for ids in encoded["input_ids"]]

    def detokenize(self, ids: Sequence[int]) -> str:
        text: str = self.tokenizer.decode(
            list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return text.strip()

    def _encode(self, text: str) -> Any:
        return self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
