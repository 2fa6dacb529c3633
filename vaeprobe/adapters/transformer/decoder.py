"""A causal or sequence-to-sequence `transformers` decoder that is conditioned on a latent."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vaeprobe.adapters.transformer.subwords import Subwords, leading_specials, position_limit
from vaeprobe.protocols import Targets
from vaeprobe.reference_models.inference import shift_right, target_losses
from vaeprobe.utils.errors import InputError

Projection = Callable[[Tensor], Tensor]
KeysAndValues = Sequence[tuple[Tensor, Tensor]]  # per layer, each [batch, heads, slots, head size]


def filled_cache(layers: KeysAndValues) -> Any:
    from transformers import DynamicCache

    cache = DynamicCache()
    for layer, (keys, values) in enumerate(layers):
        cache.update(keys, values, layer)
    return cache


def run_cached(model: Any, cache: Any, **inputs: Any) -> tuple[Tensor, Any]:
    """The logits and the cache, under whichever name this version of `transformers` gives it."""
    name = cache_argument(model.__class__)
    output = dict(model(**inputs, **{name: cache}, return_dict=True))
    return output["logits"], output.get("cache", output.get("past_key_values"))


@functools.cache
def cache_argument(model_class: Any) -> str:
    return "cache" if "cache" in inspect.signature(model_class.forward).parameters else "past_key_values"


@dataclass(frozen=True)
class DecoderState:
    """Good for one use: the key-value cache changes in place."""

    added: Tensor | None = None  # [batch, width]
    prefix: Tensor | None = None  # [batch, slots, width], until it has been fed
    memory: Tensor | None = None  # [batch, slots, width]
    memory_mask: Tensor | None = None
    cache: Any = None
    started: bool = False

    def take_rows(self, rows: Tensor) -> "DecoderState":
        if self.cache is not None:
            self.cache.reorder_cache(rows)
        taken = {name: value[rows] for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, **taken)  # type: ignore[arg-type]


class LatentDecoder(nn.Module):
    """Give one or more ways for z to enter, each a function of z [batch, *latent]:

    - `embedding`: [batch, width], added to every token's embedding;
    - `prefix`: [batch, slots, width], embeddings in front of the start token;
    - `memory`: [batch, slots, width], read by cross-attention;
    - `key_values`: per layer, keys and values in front of the text's own.

    `start_id` and `end_id` default to the model's and the tokenizer's. With `prefix_space`, a space is put in
    front of each text. `max_length` cuts the targets as the tokenizer's own truncation does, keeping the end token.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        embedding: Projection | None = None,
        prefix: Projection | None = None,
        memory: Projection | None = None,
        key_values: Callable[[Tensor], KeysAndValues] | None = None,
        start_id: int | None = None,
        end_id: int | None = None,
        prefix_space: bool = False,
        max_length: int | None = None,
    ) -> None:
        super().__init__()
        config = model.config
        self.model = model
        self.embedding, self.prefix, self.memory, self.key_values = embedding, prefix, memory, key_values
        self.ends_in_linear = False
        self.is_seq2seq = bool(config.is_encoder_decoder)
        attends = self.is_seq2seq or getattr(config, "add_cross_attention", False)
        if memory is not None and not attends:
            raise InputError(
                f"This {config.model_type} has no cross-attention, so it would ignore `memory`.",
                "Load it with add_cross_attention=True, or let z enter another way.",
            )
        if key_values is not None and attends:
            raise InputError("`key_values` needs a decoder without cross-attention.", "Use `memory`.")
        if start_id is not None:
            self.start_ids = [start_id]
        elif self.is_seq2seq:  # BART's <s> follows its start token in every target, so it is fed, not scored
            self.start_ids = [getattr(config, "decoder_start_token_id", None), *leading_specials(tokenizer)]  # type: ignore[list-item]
        else:
            self.start_ids = [_first(tokenizer.bos_token_id, tokenizer.cls_token_id, tokenizer.eos_token_id)]  # type: ignore[list-item]
        end_id = _first(end_id, tokenizer.eos_token_id, tokenizer.sep_token_id)
        if None in (*self.start_ids, end_id):
            raise InputError("The decoder's start or end token is unknown.", "Give `start_id` and `end_id`.")
        limit = position_limit(config, tokenizer)
        self.subwords = Subwords(
            tokenizer,
            size=model.get_output_embeddings().weight.shape[0],
            start_id=self.start_ids[-1],
            end_id=end_id,
            max_tokens=None if limit is None else limit - len(self.start_ids) + 1,
            prefix_space=prefix_space,
            cut_at=max_length and max_length - len(leading_specials(tokenizer)) - 1,
        )

    def reserve(self, z: Tensor) -> None:
        """Leave room for the positions that z takes."""
        state, subwords = self.start(z), self.subwords
        slots = 0 if state.cache is None else state.cache.get_seq_length()
        slots += 0 if state.prefix is None else state.prefix.shape[1]
        if limit := position_limit(self.model.config, subwords.tokenizer):
            subwords.max_tokens = limit - len(self.start_ids) + 1 - slots
            subwords.space = replace(
                subwords.space, max_steps=min(subwords.space.max_steps, subwords.max_tokens)
            )

    def start(self, z: Tensor) -> DecoderState:
        z = z.to(self.model.dtype)

        def slots(projection: Projection | None) -> Tensor | None:
            if projection is None:
                return None
            return projection(z).reshape(len(z), -1, self.model.get_output_embeddings().weight.shape[1])

        return DecoderState(
            added=None if self.embedding is None else self.embedding(z),
            prefix=slots(self.prefix),
            memory=slots(self.memory),
            cache=None if self.key_values is None else filled_cache(self.key_values(z)),
        )

    def plain_score(self, state: DecoderState, ids: Tensor) -> Tensor:
        """From the model's own logits. Unlike `score`, it keeps gradients."""
        logits, _ = self.feed(state, shift_right(ids, self.start_ids[-1]), keep_cache=False)
        return functional.cross_entropy(logits.float().mT, ids, reduction="none")

    def score(self, state: DecoderState, targets: Targets) -> Tensor:
        ids = targets.ids
        if not self.ends_in_linear:
            return self.plain_score(state, ids)
        # The logits are by far the largest tensor, so they are made apart: in chunks, and not for padding.
        with self._output_features(withhold=True) as seen:
            self.feed(state, shift_right(ids, self.start_ids[-1]), keep_cache=False)
        real = (torch.arange(ids.shape[1]) < targets.lengths[:, None]).to(ids.device)
        features = seen[0][:, -ids.shape[1] :][real]
        losses = features.new_zeros(ids.shape)
        losses[real] = target_losses(self.model.get_output_embeddings(), features, ids[real][:, None])[:, 0]
        return losses

    def find_shortcut(self, state: DecoderState) -> None:
        """Some models scale, cap or shift their logits after the output layer; only the others take it."""
        output = self.model.get_output_embeddings()
        if type(output) is nn.Linear and output.weight.dtype == torch.float32:
            with self._output_features(withhold=False) as seen:
                logits, _ = self.feed(state, torch.tensor([self.start_ids[-1:]], device=output.weight.device))
            self.ends_in_linear = len(seen) == 1 and output(seen[0])[:, -1:].equal(logits)

    @contextmanager
    def _output_features(self, withhold: bool) -> Iterator[list[Tensor]]:
        """Collect what the output layer is given. With `withhold`, it gets no position to work on."""
        seen: list[Tensor] = []

        def collect(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            seen.append(inputs[0])
            return inputs[0][:, :0] if withhold else inputs[0]

        with self.model.get_output_embeddings().register_forward_pre_hook(collect):
            yield seen

    def feed(
        self, state: DecoderState, tokens: Tensor, keep_cache: bool = True
    ) -> tuple[Tensor, DecoderState]:
        """tokens [batch, steps] give logits [batch, steps, vocabulary]."""
        ids = tokens
        if not state.started:
            ids = torch.cat([tokens.new_tensor(self.start_ids[:-1]).expand(len(tokens), -1), tokens], dim=1)
        inputs: dict[str, Any] = {"input_ids": ids}
        steps = ids.shape[1]
        if state.added is not None or state.prefix is not None:
            stack = self.model.get_decoder() if self.is_seq2seq else self.model
            embedded = stack.get_input_embeddings()(ids)
            if state.added is not None:
                embedded = embedded + state.added[:, None]
            if state.prefix is not None:
                embedded = torch.cat([state.prefix, embedded], dim=1)
            inputs, steps = {"inputs_embeds": embedded}, embedded.shape[1]
        # Padding comes last, so it needs no mask; this one must also cover the cached positions.
        cached = 0 if state.cache is None else state.cache.get_seq_length()
        inputs["attention_mask"] = ids.new_ones(len(ids), cached + steps)
        if self.is_seq2seq:
            inputs = {f"decoder_{name}": value for name, value in inputs.items()}
            inputs |= {"encoder_outputs": (state.memory,), "attention_mask": state.memory_mask}
        elif state.memory is not None:
            inputs["encoder_hidden_states"] = state.memory
        use_cache = keep_cache or state.cache is not None
        logits, cache = run_cached(self.model, state.cache, **inputs, use_cache=use_cache)
        return logits[:, -tokens.shape[1] :], replace(state, prefix=None, cache=cache, started=True)


def _first(*ids: int | None) -> int | None:
    return next((index for index in ids if index is not None), None)
