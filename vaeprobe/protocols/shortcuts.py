"""What an adapter may offer so that a whole training split need not go through `tokenize`."""

from collections.abc import Sequence
from typing import Any, Protocol


class Shortcuts(Protocol):
    def token_ids(self, texts: Sequence[str]) -> list[list[int]]: ...

    def words(self, text: str) -> Sequence[str]: ...


def shortcuts_of(model: Any) -> Shortcuts | None:
    """None where a subclass has changed `tokenize`, which they would not follow."""
    for kind in type(model).__mro__:
        if "tokenize" in vars(kind):
            return model.tokenizer_shortcuts if "tokenizer_shortcuts" in vars(kind) else None
    return None
