"""A `transformers` encoder, pooled and projected to a posterior."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from vaeprobe.adapters.transformer.subwords import position_limit, require_offsets, word_places
from vaeprobe.protocols import Posterior, States
from vaeprobe.protocols.distributions import Distribution
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import InputError, suggest

Pooling = Literal["mean", "max", "first", "last", "pooler"]
Head = Callable[[Tensor], Tensor | Posterior | Distribution]


class PooledEncoder(nn.Module):
    """`head` maps the pooled vector to a `Posterior`, or to [batch, 2Z]: the mean, then the log-variance.

    Without a head, the pooled vector is itself a deterministic code. `pooler` is BERT's own pooling layer.
    """

    def __init__(
        self, model: Any, tokenizer: Any, head: Head | None = None, pooling: Pooling = "mean"
    ) -> None:
        super().__init__()
        if pooling not in get_args(Pooling):
            raise InputError(f"There is no pooling called {pooling!r}.", suggest(pooling, get_args(Pooling)))
        require_offsets(tokenizer)
        rows = model.get_input_embeddings().weight.shape[0]
        if len(tokenizer) > rows:
            raise InputError(
                f"The encoder's tokenizer has {len(tokenizer):,} entries, the weights {rows:,}.",
                "Use the tokenizer that the model was trained with.",
            )
        self.model = model
        self.tokenizer = tokenizer
        self.head = head
        self.pooling = pooling
        self.max_tokens = position_limit(model.config, tokenizer)

    def forward(self, texts: Sequence[str]) -> Posterior | Distribution:
        output, mask = self.read(texts)
        pooled = self._pool(output, mask[..., None])
        result = Posterior(pooled) if self.head is None else self.head(pooled)
        return Posterior(*result.chunk(2, dim=-1)) if isinstance(result, Tensor) else result

    def read(self, texts: Sequence[str]) -> tuple[Any, Tensor]:
        """The model's output, and [batch, steps] that is true on real tokens."""
        # Padded here, on the right: the tokenizer may have no pad token, or pad on the left.
        ids, lengths = pad(self._tokenize(texts)["input_ids"], self.tokenizer.pad_token_id or 0)
        device = next(self.model.parameters()).device
        mask = (torch.arange(ids.shape[1]) < lengths[:, None]).to(device)
        return self.model(input_ids=ids.to(device), attention_mask=mask.long()), mask

    def cuts(self, text: str) -> bool:
        if self.max_tokens is None or 4 * len(text) + 8 < self.max_tokens:  # a character has at most 4 bytes
            return False
        return len(self.tokenizer(text, verbose=False)["input_ids"]) > self.max_tokens

    def states(self, texts: Sequence[str]) -> States:
        encoded = self._tokenize(texts, return_offsets_mapping=True, return_special_tokens_mask=True)
        counts, rows, offsets = [len(text.split()) for text in texts], [], []
        for row, text in enumerate(texts):
            special = encoded["special_tokens_mask"][row]
            words, within = word_places(text, encoded["offset_mapping"][row])
            offsets.append(within)
            first_word = special.index(0) if 0 in special else 1
            edges = [0 if step < first_word else counts[row] + 1 for step in range(len(special))]
            rows.append([edges[step] if special[step] else word + 1 for step, word in enumerate(words)])
        values = self.read(texts)[0].last_hidden_state
        positions = pad(rows, -1)[0].to(values.device)
        return States(values, positions, torch.tensor(counts, device=values.device), pad(offsets)[0])

    def _tokenize(self, texts: Sequence[str], **options: bool) -> Any:
        limit = self.max_tokens
        return self.tokenizer(list(texts), truncation=limit is not None, max_length=limit, **options)

    def _pool(self, output: Any, mask: Tensor) -> Tensor:
        states: Tensor = output.pooler_output if self.pooling == "pooler" else output.last_hidden_state
        match self.pooling:
            case "mean":
                return states.masked_fill(~mask, 0).sum(1) / mask.sum(1)
            case "max":
                return states.masked_fill(~mask, -math.inf).amax(1)
            case "first":
                return states[:, 0]
            case "last":
                return states[torch.arange(len(states)), mask.sum((1, 2)) - 1]
        return states
