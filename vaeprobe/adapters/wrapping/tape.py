"""A forward pass as a graph of operations, to see what rests on what and to run a part of it again."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_unflatten


@dataclass(eq=False)
class Operation:
    position: int
    name: str
    function: Any
    arguments: list[Any]  # flattened, with a `Value` for each tensor whose numbers are read
    layout: TreeSpec

    @property
    def inputs(self) -> list["Value"]:
        return [argument for argument in self.arguments if isinstance(argument, Value)]


@dataclass(eq=False)
class Value:
    """A tensor as one operation left it. A change in place makes a new value."""

    tensor: Tensor
    operation: Operation | None = None  # None for a weight, or whatever else the pass found ready
    index: int = 0  # among the operation's results

    @property
    def name(self) -> str:
        return self.operation.name if self.operation else ""

    @property
    def inputs(self) -> list["Value"]:
        return self.operation.inputs if self.operation else []


@dataclass(eq=False)
class Tape(TorchFunctionMode):
    values: list[Value] = field(default_factory=list)  # in the order of their making
    _latest: dict[int, Value] = field(default_factory=dict)

    def of(self, tensor: Tensor) -> Value:
        return self._latest.setdefault(id(tensor), Value(tensor))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "").strip("_")
        given, layout = tree_flatten((args, kwargs or {}))
        # Some functions take only a shape or a type from their first tensor, or from their second.
        borrows = name.endswith("_like") or name.startswith("new")
        read = range(borrows, 1 if name == "to" or name.endswith("_as") else len(given))
        arguments = [self.of(x) if isinstance(x, Tensor) and at in read else x for at, x in enumerate(given)]
        result = function(*args, **(kwargs or {}))
        operation = Operation(len(self.values), name, function, arguments, layout)
        for index, tensor in enumerate(_results(name, args, result)):
            self.values.append(value := Value(tensor, operation, index))
            self._latest[id(tensor)] = value
        return result


def ancestors(values: Iterable[Value], stops: Collection[Value] = ()) -> set[Value]:
    """The values and all that they rest on, as far back as `stops`, which are included."""
    found, pending = set[Value](), list(values)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += [] if value in stops else value.inputs
    return found


def weights_among(values: Iterable[Value], module: nn.Module) -> set[str]:
    names = {id(weight): name for name, weight in module.named_parameters()}
    return {names[id(value.tensor)] for value in values if id(value.tensor) in names}


def replay(wanted: Sequence[Value], given: Mapping[Value, Tensor]) -> list[Tensor]:
    """What `wanted` would have been with the `given` tensors. Gradients pass through `detach`."""
    needed = ancestors(wanted, given)
    known = {value: tensor.clone() for value, tensor in given.items() if value in needed}
    for value in needed - known.keys():
        if value.operation is None:  # a copy, since the pass may change it in place
            found = value.tensor.detach()
            known[value] = found if isinstance(value.tensor, nn.Parameter) else found.clone()
    results: dict[Operation, list[Tensor]] = {}
    made = [(value.operation, value) for value in needed - known.keys() if value.operation]
    for operation, value in sorted(made, key=lambda pair: pair[0].position):
        if operation not in results:
            arguments = [known[x] if isinstance(x, Value) else x for x in operation.arguments]
            args, kwargs = tree_unflatten(arguments, operation.layout)
            result = args[0] if operation.name == "detach" else operation.function(*args, **kwargs)
            results[operation] = _results(operation.name, args, result)
        known[value] = results[operation][value.index]
    return [known[value] for value in wanted]


def _results(name: str, args: Any, result: Any) -> list[Tensor]:
    return [args[0]] if name == "setitem" else [x for x in tree_leaves(result) if isinstance(x, Tensor)]
