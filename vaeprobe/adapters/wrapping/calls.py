"""The ways in which a model might be called. Names only propose a call; the proofs accept or reject it."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.adapters.wrapping.keywords import ASK_FORWARD, Batch, MisfitError
from vaeprobe.adapters.wrapping.vocabulary import Vocabulary
from vaeprobe.utils.errors import InputError, suggest

METHODS = ("forward", "loss", "compute_loss", "validation_step", "training_step")
SOURCE, WRITTEN, LENGTHS, MASK, LABEL = "the text", "the decoder's text", "lengths", "a mask", "the label"
LEFT_OUT = "left out"

_DECODER = re.compile(r"(^|_)(dec|tgt|trg|target|labels$|y(_|$)|prev_output|g_in)|_(out|output)s?$")
_TEXT = re.compile(r"(^|_)(x|src|source|enc|in(p|_|$)|ids|tok|text|sent|seq|word|data|indices|smiles)")
_LENGTHS = re.compile(r"(?<!max_)(len|lens|length|lengths)$")
_NO_TEXT = re.compile(r"type|position|embed|hidden|state|char|cache|past|^(return|output)_")
_HIDES = re.compile(r"pad")
_TRAINING = re.compile(r"(is_)?train(ing)?")
# Arguments that are no text, with the value that leaves the model whole. Those of the first group are set even
# where they have a default.
_ALWAYS = {
    r".*teacher.*|tf(_ratio|_rate|_prob)?": 1.0,
    r".*keep.*(prob|rate).*": 1.0,
    r".*drop(out|word|_prob|_rate).*|.*word_drop.*": 0.0,
    r"(n|num)_?samples?": 1,
    r"sample|sampling|do_sample": True,
    r"deterministic|use_mean": False,
}
_IF_REQUIRED = {
    r"beta|.*kld?_?(w|weight|coef|coeff|beta|scale)|.*anneal.*": 1.0,
    r"(batch|dataloader)_(idx|nb)|(global_)?step|epoch": 0,
    r"noise": False,
    r"(init(ial)?_)?(hidden|state)s?|h0?": None,
}
_SPECIAL_ID = re.compile(r"(pad|bos|sos|eos|unk)(ding)?_?(token_)?(id|idx|index)")
_SPECIALS = {"pad": "padding", "bos": "start", "sos": "start", "eos": "end", "unk": "unknown"}

# How the first argument holds the batch: the ids themselves, a list of rows, named fields, a
# tokenizer's dict, one-hot rows, or a tuple.
_PACKINGS: tuple[str | tuple[str, ...], ...] = (
    "tensor",
    "fields",
    "rows",
    "dict",
    "one-hot",
    ("ids",),
    ("ids", ""),  # with a label that goes unused
    ("ids", LABEL),
    ("ids", "lengths"),
    ("ids", "mask"),
    ("ids", "target"),
    ("ids", "target", "lengths"),
    ("ids", "decoder_ids", "target"),
)
# "usual" goes by the name. "square" and "broadcast" also make the decoder's mask causal, as torch's and the
# Annotated Transformer's layers want it.
_MASKS = ("usual", "bool", "float", "opposite", "transposed", "square", "broadcast", "omitted")


@dataclass(frozen=True)
class Call:
    method: str = "forward"
    packing: str | tuple[str, ...] = "tensor"
    time_first: bool = False
    masks: str = "usual"
    optional_texts: bool = True  # whether to fill arguments such as `labels=None`
    moves_lengths: bool = False  # packing wants them on the CPU, and a mask made of them beside the ids
    label: str | None = None  # the argument or field that takes each row's class
    given: dict[str, str] = field(default_factory=dict, compare=False)  # what each name was handed

    def __call__(self, module: nn.Module, batch: Batch, vocabulary: Vocabulary, training: bool) -> Any:
        method = attrgetter(self.method)(module)
        parameters = _parameters(method)
        # The first argument that is no setting holds the text, unless it is named as the decoder's.
        texts = [p.name for p in parameters if _setting(p.name, _ALWAYS) is ...]
        sources = [name for name in texts if _role(name) == SOURCE]
        first = next(iter(sources if texts and _role(texts[0]) and sources else texts), None)
        arguments: dict[str, Any] = {} if parameters else self._dict(batch)
        for parameter in parameters:
            name, required = parameter.name, parameter.default is parameter.empty
            if name == first:
                value = self._packed(name, batch, vocabulary)
            elif name == self.label:
                value = self.value(name, batch)
            elif _TRAINING.fullmatch(name):
                value = training
            elif (value := _setting(name, _ALWAYS)) is ... and (required or parameter.default is None):
                value = self._argument(name, required, batch, vocabulary)
            if value is not ...:
                arguments[name] = value
        return (module if self.method == "forward" else method)(**arguments)

    def __str__(self) -> str:
        given = ", ".join(f"{name} = {role}" for name, role in self.given.items())
        return f"{self.method}({given}; {'time' if self.time_first else 'batch'} first)"

    def value(self, name: str, batch: Batch, role: str | None = None) -> Tensor:
        role = role or (LABEL if name in (self.label, LABEL) else _role(name))
        self.given[name] = role or LEFT_OUT
        if role is None:
            raise KeyError(name)
        if role == LABEL:
            return batch.labels
        of_decoder = role != SOURCE and bool(_DECODER.search(name.lower()))
        if role == LENGTHS:
            lengths = batch.decoder_lengths if of_decoder else batch.lengths
            return lengths.to(batch.ids.device) if self.moves_lengths else lengths
        if role == MASK:
            return self._mask(name, batch.decoder_mask if of_decoder else batch.mask, of_decoder)
        ids = batch.decoder_ids if of_decoder else batch.ids
        return (ids.T if self.time_first else ids).clone(memory_format=torch.contiguous_format)

    def _argument(self, name: str, required: bool, batch: Batch, vocabulary: Vocabulary) -> Any:
        """Ellipsis leaves the argument out."""
        role = _role(name)
        if role == MASK and (self.masks == "omitted" or (self.masks == "square" and name == "src_mask")):
            return None
        if role in (MASK, LENGTHS) or (role == WRITTEN and (required or self.optional_texts)):
            return self.value(name, batch)
        if not (_NO_TEXT.search(name) or _SPECIAL_ID.fullmatch(name) or name == "device") and (
            _setting(name, _IF_REQUIRED) is ... and not self.method.endswith("_step")
        ):
            self.given[name] = LEFT_OUT
        if not required:
            return ...
        if special := _SPECIAL_ID.fullmatch(name):
            return getattr(vocabulary, _SPECIALS[special[1]])
        if name == "device":
            return batch.ids.device
        if self.method.endswith("_step"):  # after the batch, Lightning passes only indices, by any name
            return 0
        if (setting := _setting(name, _IF_REQUIRED)) is ...:
            raise MisfitError(f"Cannot tell what the argument `{name}` of `{self.method}` is.", ASK_FORWARD)
        return setting

    def _packed(self, name: str, batch: Batch, vocabulary: Vocabulary) -> Any:
        if self.packing == "fields":
            return _Fields(lambda key: self.value(key, batch))
        if self.packing == "dict":
            return self._dict(batch)
        if isinstance(self.packing, tuple):
            return tuple(self.value(part, batch) if part else None for part in self.packing)
        if self.packing == "rows":
            self.given[name] = f"{SOURCE} as a list"
            return [row[:length] for row, length in zip(batch.ids, batch.lengths, strict=True)]
        ids = self.value(name, batch, SOURCE)
        if self.packing == "one-hot":
            self.given[name] = f"{SOURCE} as one-hot rows"
            return nn.functional.one_hot(ids, vocabulary.size).float()
        return ids

    def _dict(self, batch: Batch) -> dict[str, Tensor]:
        names = ("input_ids", "attention_mask", *["labels"] * self.optional_texts)
        return {name: self.value(name, batch) for name in names}

    def _mask(self, name: str, mask: Tensor, of_decoder: bool) -> Tensor:
        hides = bool(_HIDES.search(name))
        if self.masks in ("square", "broadcast") and not hides:
            earlier = mask.new_ones(mask.shape[1], mask.shape[1]).tril().bool()
            if self.masks == "square":
                return ~earlier
            return mask.bool()[:, None] & earlier if of_decoder else mask.bool()[:, None]
        if hides != (self.masks == "opposite"):
            mask = mask == 0
        kinds = {"bool": torch.bool, "float": torch.float32}
        return (
            mask.T.contiguous() if self.masks == "transposed" else mask.to(kinds.get(self.masks, mask.dtype))
        )


class _Fields(dict[str, Any]):
    """A batch that makes each field when it is asked for, by key or as an attribute."""

    def __init__(self, make: Callable[[str], Tensor]) -> None:
        super().__init__()
        self._make = make

    def __missing__(self, key: str) -> Tensor:
        return self._make(key)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and _role(key) is not None

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_") or name not in self:
            raise AttributeError(f"the batch has no {name!r}")
        return self._make(name)

    def get(self, key: str, default: Any = None) -> Any:
        return self._make(key) if key in self else default


def proposals(module: nn.Module, method: str | None, labelled: bool) -> Iterator[Call]:
    """The likeliest first. Once a call has been tried, it shows whether masks and optional texts matter."""
    if method is not None and not callable(member(module, method)):
        raise InputError(
            f"{type(module).__name__} has no method {method!r}.", suggest(method, vars(type(module)))
        )
    on_device = any(weight.device.type != "cpu" for weight in module.parameters())
    for name in [method] if method else filter(lambda name: _defines(module, name), METHODS):
        named = _parameters(attrgetter(name)(module))
        for packing, time_first in product(_PACKINGS if named else ["dict"], (False, True)):
            if LABEL in packing and not labelled:
                continue
            yield (first := Call(name, packing, time_first))
            open_names = [
                key for key, role in first.given.items() if labelled and role in (LEFT_OUT, WRITTEN)
            ]
            masks = _MASKS if MASK in first.given.values() and packing != "dict" else _MASKS[:1]
            optional = (True, False) if WRITTEN in first.given.values() else (True,)
            moves = (False, True) if on_device and LENGTHS in first.given.values() else (False,)
            others = (
                Call(name, packing, time_first, mask, fill, move, label)
                for move, fill, mask, label in product(moves, optional, masks, [*open_names, None])
            )
            yield from (call for call in others if call != first)


def member(module: nn.Module, path: str) -> Any:
    try:
        return attrgetter(path)(module)
    except AttributeError:
        return None


def is_own(kind: type) -> bool:
    """Whether the user wrote the class."""
    return kind.__module__.partition(".")[0] not in (
        "torch",
        "transformers",
        "lightning",
        "pytorch_lightning",
    )


def own_classes(module: nn.Module) -> list[type]:
    return list(dict.fromkeys(filter(is_own, map(type, module.modules()))))


def library_parts(module: nn.Module) -> tuple[str, ...]:
    """The prefixes of the weights that belong to stock `transformers` models."""
    parts = module.named_modules(remove_duplicate=False)
    return tuple(f"{name}." for name, part in parts if type(part).__module__.startswith("transformers."))


def _parameters(method: Any) -> list[inspect.Parameter]:
    found = inspect.signature(method).parameters.values()
    return [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _defines(module: nn.Module, name: str) -> bool:
    if not callable(member(module, name)):
        return False
    if name == "training_step" and not getattr(module, "automatic_optimization", True):
        return False  # it would step the optimizers
    return any(is_own(kind) and name in vars(kind) for kind in type(module).__mro__)


def _role(name: str) -> str | None:
    name = name.lower()
    if "mask" in name:
        return MASK
    if _LENGTHS.search(name):
        return None if name.startswith("max") else LENGTHS
    if _NO_TEXT.search(name):
        return None
    return WRITTEN if _DECODER.search(name) else SOURCE if _TEXT.search(name) else None


def _setting(name: str, values: dict[str, Any]) -> Any:
    return next((value for pattern, value in values.items() if re.fullmatch(pattern, name.lower())), ...)
