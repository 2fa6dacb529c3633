"""A pretend GPU. Tensors stay on the CPU, their storage carries a mark, and the rules of CUDA or MPS apply to it."""

import sys
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GIB = 2**30
MIXES_DEVICES = {
    "copy_",
    "_has_compatible_shallow_copy_type",
    "view_as",
    "expand_as",
    "reshape_as",
    "grad",
    "backward",
}
WAITS = {
    "item",
    "tolist",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "nonzero",
    "unique",
    "unique_consecutive",
    "equal",
}
RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
NOT_IN_PLACE = {"__int__", "__index__", "__invert__", "__iter__"}


def tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, Tensor)]


def storage_of(tensor):
    while torch._C._functorch.is_batchedtensor(tensor):  # transformers 4 makes its masks under vmap
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def is_there(tensor):
    return not tensor.is_mkldnn and not tensor.is_sparse and getattr(storage_of(tensor), "pretend", False)


def require(holds, fault):
    if not holds:
        raise RuntimeError(fault)


class Pretend(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.waits = Counter()  # by the function of ours that waited for the device
        self.operations = Counter()  # that ran on it
        self.fetched = self.sent = 0  # numbers moved from it and to it
        self.inexact = set()  # recurrent layers that cuDNN would have run in TF32 or float16

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function, args[0])
        if name == "__set__":
            return function(*args)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(function, name, args, kwargs)
        if name in ("_pack_padded_sequence", "_pad_packed_sequence"):
            require(not is_there(args[1]), "'lengths' argument should be a 1D CPU int64 tensor")
            data, sizes = function(*args, **kwargs)
            return self._placed(data, is_there(args[0])), sizes
        return self._operation(function, name, args, kwargs)

    def _placed(self, result, there):
        for tensor in tensors(result) if there else ():
            if self.kind == "mps" and tensor.dtype == torch.float64:
                raise TypeError("Cannot convert a MPS Tensor to float64")
            storage_of(tensor).pretend = True
        return result

    def _wait(self):
        frame = sys._getframe()
        while frame and not frame.f_globals.get("__name__", "").startswith("vaeprobe."):
            frame = frame.f_back
        if frame:
            self.waits[frame.f_code.co_qualname] += 1

    def _attribute(self, getter, tensor):
        name, value = getter.__self__.__name__, getter(tensor)
        if not is_there(tensor):
            return value
        told = {"device": torch.device(self.kind, 0), "is_cpu": False, f"is_{self.kind}": True}
        return told.get(name, self._placed(value, name == "grad"))

    def _move(self, function, name, args, kwargs):
        tensor = args[0]
        there, dtype = {"cpu": False, "cuda": True}.get(name, is_there(tensor)), tensor.dtype
        for argument in [*args[1:], *kwargs.values()]:
            if isinstance(argument, Tensor):
                there, dtype = is_there(argument), argument.dtype
            elif isinstance(argument, torch.dtype):
                dtype = argument
            elif isinstance(argument, str | torch.device):
                if torch.device(argument).type == "meta":
                    return function(*args, **kwargs)
                there = torch.device(argument).type != "cpu"
        if moves := there != is_there(tensor):
            self._wait()
            self.sent, self.fetched = (
                self.sent + there * tensor.numel(),
                self.fetched + (not there) * tensor.numel(),
            )
        return self._placed(tensor.to(dtype, copy=moves or bool(kwargs.get("copy"))), there)

    def _operation(self, function, name, args, kwargs):
        operands = tensors(args, kwargs)
        there = from_there = any(map(is_there, operands))
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            there, kwargs["device"] = torch.device(kwargs["device"]).type != "cpu", "cpu"
            if name in ("as_tensor", "asarray") and there != from_there:
                return self._placed(function(*args, **kwargs).clone(), there)
        if from_there and name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {self.kind} tensor to numpy")
        require(not there or kwargs.get("generator") is None, "a CPU generator for a device tensor")
        if from_there and name in WAITS:
            self._wait()
            self.fetched += args[0].numel() if name == "tolist" else 0
        if there:
            self.operations[name] += 1

        if name in ("__getitem__", "__setitem__"):
            operands, there = self._indexed(*args), is_there(args[0])
        elif name in RECURRENT and from_there:
            return self._recurrent(function, name, args)
        elif name in MIXES_DEVICES or name.startswith("new_"):
            there = (
                there if "device" in kwargs or name == "grad" else bool(operands) and is_there(operands[0])
            )
            operands = []
        self._require_one_device(name, operands)
        result = function(*args, **kwargs)
        if name == "grad":
            return tuple(map(self._placed, result, map(is_there, tensors(args[1]))))
        return self._placed(result, there)

    def _indexed(self, tensor, index, *values):
        """The operands that must share a device. Indices on the CPU may index the device, but not the reverse."""
        indices = tensors(index)
        misplaced = not is_there(tensor) and any(is_there(each) and each.dim() for each in indices)
        require(not misplaced, "indices should be either on cpu or on the same device as the indexed tensor")
        if any(is_there(each) and each.dtype == torch.bool for each in indices):
            self._wait()
        listed = any(isinstance(part, list) for part in (index if isinstance(index, tuple) else [index]))
        if is_there(tensor) and (listed or any(not is_there(each) and each.dim() for each in indices)):
            self._wait()  # the indices are sent first
        return [tensor, *tensors(values)] if indices or listed else []

    def _require_one_device(self, name, operands):
        if any(map(is_there, operands)):
            stray = any(not is_there(each) and each.dim() for each in operands)
            require(not stray, f"Expected all tensors to be on the same device, in {name}")
            in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
            require(is_there(operands[0]) or not in_place or name in NOT_IN_PLACE, f"{name} of a CPU tensor")

    def _recurrent(self, function, name, args):
        packed = isinstance(args[1], Tensor) and not args[1].is_floating_point()
        require(
            all(state.is_contiguous() for state in tensors(args[1 + packed])), "rnn: hx is not contiguous"
        )
        self._require_one_device(name, [each for each in tensors(args) if each.is_floating_point()])
        result = function(*args)
        if self.kind == "cuda" and torch.backends.cudnn.enabled:
            self.inexact |= {"tf32"} if torch.backends.cudnn.allow_tf32 else set()
            self.inexact |= {"float16"} if torch.is_autocast_enabled("cuda") else set()
            if result[0].requires_grad and not args[6 + packed]:
                result[0].register_hook(lambda _: require(False, "cudnn RNN backward needs training mode"))
        return self._placed(result, True)


def grouped(lists):
    """torch sorts gradients by their device in C++, where the mark is not seen."""
    return {(lists[0][0].device, lists[0][0].dtype): (lists, [])}


@contextmanager
def pretend(kind="cuda", memory=80 * GIB, taken=0):
    """`taken` is what other programs hold of its `memory`."""
    answers = {"device_count": 1, "get_device_name": "pretend", "is_bf16_supported": True}
    answers |= {"is_current_stream_capturing": False, "get_rng_state": None, "set_rng_state": None}
    answers |= {"mem_get_info": (memory - taken, memory), "memory_allocated": 0, "memory_reserved": 0}
    answers |= {"get_device_properties": SimpleNamespace(total_memory=memory)}
    with (
        mock.patch.multiple(torch.cuda, **{name: mock.Mock(return_value=x) for name, x in answers.items()}),
        mock.patch.multiple(torch.mps, get_rng_state=mock.Mock(), set_rng_state=mock.Mock()),
        mock.patch.multiple(
            torch.mps, recommended_max_memory=lambda: memory, current_allocated_memory=lambda: 0
        ),
        mock.patch("torch.cuda.amp.common.amp_definitely_not_available", lambda: False),
        mock.patch("torch.backends.mps.is_available", lambda: kind == "mps"),
        mock.patch("torch.backends.cudnn.is_acceptable", lambda tensor: False),
        mock.patch("torch.cuda.default_generators", (torch.Generator(),)),
        mock.patch("torch.nn.utils.clip_grad._group_tensors_by_device_and_dtype", grouped),
        Pretend(kind) as device,
    ):
        yield device
