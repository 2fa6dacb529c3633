"""Recording a forward pass: where it samples z, and where it makes logits.

Gaussian noise is replaced by ones and followed to the first sum with a tensor that holds none. That tensor is
the mean, what the ones have become is the deviation, and the sum is z, for which any other can be put in.
A quantiser's z is the sum by which it passes gradients around its choice of codes.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

UNEVEN_NOISE = (-2.0, 0.5, 3.0)  # in place of the ones, to show that noise is only scaled
LATENT, PROJECTION = "z", "the output layer"

_DRAWS = ("randn", "randn_like", "normal")
_SUMS = ("add", "radd", "iadd", "sub", "rsub", "isub", "addcmul")
_MAXIMA = ("max", "amax", "max_pool1d", "adaptive_max_pool1d")
_LOSSES = ("cross_entropy", "nll_loss", "gather")
_CHOICES = ("argmin", "argmax", "min", "round")
_RANDOM = ("rand", "bernoulli", "multinomial", "gumbel", "uniform", "exponential", "normal")


class Site(NamedTuple):
    """A place where the model makes z, or a part of it."""

    mean: Tensor
    deviation: Tensor | None
    z: Tensor


class Choice(NamedTuple):
    """What a quantiser picked."""

    codes: Tensor
    entries: int | None  # None where it rounds


class StopForward(BaseException):
    """Ends a pass that has given what was wanted. No `except Exception` in the model catches it."""


@dataclass(eq=False)
class ForwardRecorder(TorchFunctionMode):
    z: Sequence[Tensor] | None = None  # for each site, laid out as the model's own; by default the mean
    until: str | None = None  # LATENT, PROJECTION or a key of `logits`
    sizes: Collection[int] = ()  # of the last axis of logits
    uneven: bool = False
    noise: Sequence[Tensor] | None = None  # without `z`: how many deviations from the mean to go
    codes: Sequence[Tensor] | None = None  # in place of a quantiser's own choices
    # With z given, the costly layers before it need only keep their shapes. They then give this number.
    placeholder: float | None = None
    # By a submodule's name, what is called in its place after z. It is given the submodule's `forward` first.
    detours: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    # Given the ids, the table and the result of an embedding before z, returns the result to go on with.
    on_lookup: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None
    pooling_shift: float = 0.0  # added to what is max-pooled, to show that it matters

    follows: Literal["noise", "codes"] | None = "noise"
    count: int = 1  # of the sites
    sites: list[Site] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    drew: bool = False
    finished: bool = False  # the forward pass returned
    random: list[str] = field(default_factory=list)  # the random functions that ran and made no site
    pooled: list[tuple[Tensor, int]] = field(
        default_factory=list
    )  # what a maximum was taken of, and the axis
    lookups: list[Tensor] = field(default_factory=list)  # ids that were embedded after z
    logits: dict[str, Tensor] = field(default_factory=dict)  # by the function that received them
    losses: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)  # for those: targets, token losses
    projection: tuple[Tensor, ...] = ()  # the output layer's input and weights
    _noise: dict[int, Tensor] = field(default_factory=dict)  # by storage, which views and `Variable` share
    _arrays: list[Tensor] = field(default_factory=list)  # NumPy's draws, known again by their values
    _detached: list[Tensor] = field(default_factory=list)  # since a quantiser's choice

    @property
    def has_z(self) -> bool:
        return len(self.sites) >= self.count

    def latent(self, mean: Tensor, deviation: Tensor | None) -> Tensor:
        """Note a site, and return the z to go on with."""
        at = len(self.sites)
        z = mean if self.z is None else self.z[at]
        if self.noise is not None and deviation is not None:
            z = mean + deviation * self.noise[at].to(mean)
        with torch.set_grad_enabled(z.requires_grad):  # `Normal.sample` turns gradients off
            z = z.to(mean.dtype).clone(memory_format=torch.contiguous_format)
        self.sites.append(Site(mean, deviation, z))
        self._noise, self._arrays, self._detached = {}, [], []
        if self.until == LATENT and self.has_z:
            raise StopForward
        return z

    @contextmanager
    def recording(self) -> Iterator[None]:
        with ExitStack() as undo:
            for name in ("normal", "randn", "standard_normal") if self.follows == "noise" else ():
                undo.callback(setattr, np.random, name, draw := getattr(np.random, name))
                setattr(np.random, name, self._numpy(draw))
            with self:
                yield

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", "").strip("_"), kwargs or {}
        if "dropout" in name:  # F.dropout stays on in evaluation mode unless it is told
            return args[0] if args else kwargs["input"]
        if name in ("sort", "argsort"):  # so that sorting by length leaves a sorted batch as it is
            kwargs = {**dict(zip(("dim", "descending"), args[1:], strict=False)), **kwargs, "stable": True}
            return getattr(torch, name)(*args[:1], **kwargs)
        if name == "embedding":
            return self._embed(function, args, kwargs)
        self._record_logits(name, args, kwargs)
        if name.startswith(_RANDOM) and (self.has_z or name not in _DRAWS):
            self.random.append(name)
        if self.has_z:
            return function(*args, **kwargs)
        if self.placeholder and (placeholder := _placeholder(name, args, self.placeholder)) is not None:
            return placeholder
        if name.removesuffix("_with_indices") in _MAXIMA and args and args[0].dim() == 3:
            axis = 2 if "pool" in name else kwargs.get("dim", args[1] if len(args) > 1 else None)
            if isinstance(axis, int):
                self.pooled.append((args[0], axis % 3))
                args = (args[0] + self.pooling_shift, *args[1:]) if self.pooling_shift else args
        if name in _DRAWS:
            self.drew = True
            if self.follows == "noise":
                return self._draw(function, args, kwargs)
        if self.follows != "noise":
            return self._record_codes(name, args, function(*args, **kwargs))
        return (
            self._follow(name, function, args, kwargs)
            if self._noise or self._arrays
            else function(*args, **kwargs)
        )

    def _embed(self, function: Any, args: Any, kwargs: Any) -> Any:
        ids, table = args[:2]
        if ids.is_cuda and ids.numel() and ids.max() >= len(table):  # the GPU's own error cannot be caught
            raise IndexError("index out of range in an embedding")
        rescales = kwargs.get("max_norm") is not None  # the table, in place
        result = function(ids, table.clone() if rescales else table, *args[2:], **kwargs)
        if not self.has_z:
            return self.on_lookup(ids, table, result) if self.on_lookup else result
        if len(table) >= min(self.sizes, default=0):
            self.lookups.append(ids)
        return result

    def _record_codes(self, name: str, args: Any, result: Any) -> Any:
        # One-hot rows, whose argmax is the text, hold only whole numbers.
        if name in _CHOICES and args[0].is_floating_point() and (name == "round" or args[0].frac().any()):
            codes = result[1] if isinstance(result, tuple) else result
            if codes.dim() and (name == "round" or not codes.is_floating_point()):
                if self.codes is not None:
                    codes.copy_(self.codes[len(self.choices)])
                entries = None if name == "round" else args[0].numel() // codes.numel()
                self.choices.append(Choice(codes.clone(), entries))
        elif self.follows == "codes" and len(self.choices) > len(self.sites):
            if name == "detach":
                self._detached.append(result)
            elif name == "add" and any(part is other for part in args for other in self._detached):
                return self.latent(result, None)
        return result

    def _filling(self, like: Tensor) -> Tensor:
        if not self.uneven:
            return torch.ones_like(like)
        return torch.tensor(UNEVEN_NOISE)[torch.randint(len(UNEVEN_NOISE), like.shape)].to(like)

    def _numpy(self, draw: Callable[..., Any]) -> Callable[..., Any]:
        def filled(*args: Any, **kwargs: Any) -> Any:
            drawn = draw(*args, **kwargs)
            given = (
                dict(zip(("loc", "scale"), args if draw.__name__ == "normal" else (), strict=False)) | kwargs
            )
            self.drew = True
            if self.has_z or not np.ndim(drawn) or np.any(given.get("loc", 0)):
                return drawn
            noise = self._filling(torch.from_numpy(drawn)).numpy() * given.get("scale", 1.0)
            self._arrays.append(torch.tensor(noise).flatten())
            return noise

        return filled

    def _draw(self, function: Any, args: Any, kwargs: Any) -> Tensor:
        drawn: Tensor = function(*args, **kwargs)
        numbers = {"normal": args, "normal_": args[1:]}.get(function.__name__, ())
        given = dict(zip(("mean", "std"), numbers, strict=False)) | kwargs
        mean, noise = given.get("mean", 0.0), self._filling(drawn) * given.get("std", 1.0)
        if isinstance(mean, Tensor) and mean.any():
            return self.latent(mean.expand_as(noise), noise)
        self._noise[_storage(drawn)] = drawn.copy_(noise + mean)
        return drawn

    def _follow(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        noisy = [tensor for tensor in tensors if self._is_noise(tensor)]
        clean = [tensor for tensor in tensors if not any(tensor is other for other in noisy)]
        in_place = getattr(function, "__name__", "") in (f"{name}_", "__iadd__", "__isub__", "__imul__")
        if noisy and clean and name in _SUMS:

            def without(left_out: list[Tensor]) -> Any:
                def copy(value: Any) -> Any:
                    if not isinstance(value, Tensor):
                        return value
                    return torch.zeros_like(value) if any(value is t for t in left_out) else value.clone()

                return function(*map(copy, args), **{key: copy(value) for key, value in kwargs.items()})

            if (mean := without(noisy)).any():
                z = self.latent(mean, without(clean[:1]))
                return args[0].copy_(z) if in_place else z
        result = function(*args, **kwargs)
        # A clean tensor stays clean when it only takes the noise's shape or type.
        if (
            noisy
            and isinstance(result, Tensor)
            and (in_place or _storage(result) not in map(_storage, clean))
        ):
            self._noise[_storage(result)] = result
        return result

    def _is_noise(self, tensor: Tensor) -> bool:
        return _storage(tensor) in self._noise or any(
            tensor.is_floating_point()
            and tensor.numel() == len(array)
            and torch.allclose(tensor.flatten(), array.to(tensor))
            for array in self._arrays
        )

    def _record_logits(self, name: str, args: Any, kwargs: Any) -> None:
        if name == "linear" and self.until == PROJECTION and len(args[1]) in self.sizes:
            self.projection = (*args, *kwargs.values())
            raise StopForward
        if name not in (*_LOSSES, "log_softmax") or not args or args[0].dim() < 2:
            return
        logits, axis = (
            args[0],
            1 if name in _LOSSES[:2] else kwargs.get("dim", args[1] if len(args) > 1 else None),
        )
        axis = -1 if axis is None else axis
        if logits.shape[axis] not in self.sizes or not logits.is_floating_point():
            return
        key = f"{name} {sum(key.startswith(name) for key in self.logits) + 1}"
        self.logits[key] = logits = logits.movedim(axis, -1)
        if key == self.until:
            raise StopForward
        if name in _LOSSES:
            targets = kwargs.get("target", kwargs.get("index", args[-1] if name == "gather" else args[1]))
            if targets.numel() * logits.shape[-1] == logits.numel():
                own = (logits if name == "nll_loss" else logits.log_softmax(-1)).flatten(0, -2)
                self.losses[key] = targets, -own.gather(1, targets.reshape(-1, 1).clamp(0, own.shape[1] - 1))
            elif name != "gather" and not targets.is_floating_point():
                raise StopForward  # the targets were to be cut by the caller; the logits are here all the same


def _placeholder(name: str, args: Any, value: float) -> Any:
    """Something of the shape that a costly function returns."""
    if name == "linear":
        return args[0].new_full((*args[0].shape[:-1], len(args[1])), value)
    if name == "addmm":
        return args[1].new_full((len(args[1]), args[2].shape[1]), value)
    if name in ("gru", "lstm"):  # (input, [batch sizes,] state, weights, has biases, layers, ...)
        at = 2 if isinstance(args[1], Tensor) and not args[1].is_floating_point() else 1
        state = args[at] if name == "lstm" else [args[at]]
        width = state[0].shape[-1] * len(state[0]) // args[at + 3]
        return args[0].new_ones(*args[0].shape[:-1], width), *map(torch.ones_like, state)
    if name == "multi_head_attention_forward":
        return args[0], None
    return args[0] if name == "scaled_dot_product_attention" and args else None


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else 0
