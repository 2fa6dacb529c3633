"""Decoding with the decoder's own cache: a `transformers` model's keys and values, or a recurrent state.

The forward pass still gets all that has been written. The one costly submodule is given only the new steps, and
zeros stand for its other outputs.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map

from vaeprobe.adapters.transformer.decoder import cache_argument

_BY_STEP = ("input_ids", "inputs_embeds", "position_ids", "token_type_ids")


@dataclass
class Memory:
    """Good for one use: it changes in place."""

    cache: Any = None
    done: int = 0  # steps that the cache covers

    def take_rows(self, rows: Tensor) -> "Memory":
        if isinstance(self.cache, Tensor | tuple):
            self.cache = tree_map(lambda state: state[:, rows], self.cache)
        elif self.cache is not None:
            self.cache.reorder_cache(rows)
        return self

    def detour(self, part: nn.Module, ahead: int) -> Callable[..., Any]:
        """What runs in place of the part, whose last `ahead` steps only fill up the text."""

        kind: Any = type(part)

        def recurrent(forward: Any, input: Tensor, hx: Any = None) -> Any:
            axis, first = int(bool(part.batch_first)), self.done
            self.done = input.shape[axis] - ahead
            outputs, self.cache = forward(
                input.narrow(axis, first, self.done - first), self.cache if first else hx
            )
            return functional.pad(outputs, (0, 0, *(0, 0) * (1 - axis), first, ahead)), self.cache

        def attending(forward: Any, /, *args: Any, **kwargs: Any) -> Any:
            given = dict(zip(inspect.signature(forward).parameters, args, strict=False)) | kwargs
            by_step = {name: given[name] for name in _BY_STEP if given.get(name) is not None}
            first, self.done = self.done, next(iter(by_step.values())).shape[1] - ahead
            given |= {name: values[:, first : self.done] for name, values in by_step.items()}
            if (mask := given.get("attention_mask")) is not None:
                given["attention_mask"] = mask[:, : mask.shape[1] - ahead]
            name = cache_argument(kind)
            output = forward(**given | {"use_cache": True} | ({name: self.cache} if first else {}))
            self.cache = output[name]
            output["last_hidden_state"] = functional.pad(output.last_hidden_state, (0, 0, first, ahead))
            return output

        return recurrent if isinstance(part, nn.RNNBase) else attending


def parts_with_memory(module: nn.Module) -> list[str]:
    """The innermost ones, the last first, since a decoder is usually made after its encoder."""

    def has_memory(part: nn.Module) -> bool:
        if not type(part).__module__.startswith("transformers."):
            return isinstance(part, nn.RNNBase) and not part.bidirectional
        kind: Any = type(part)
        return {"inputs_embeds", cache_argument(kind)} <= {*inspect.signature(part.forward).parameters}

    names = [name for name, part in module.named_modules() if name and has_memory(part)]
    return [name for name in names[::-1] if not any(other.startswith(f"{name}.") for other in names)]
