"""Guards on what an adapter returns, so that a wrong shape or a NaN never becomes a metric."""

from collections.abc import Sequence

from torch import Tensor

from vaeprobe.utils.errors import AdapterError, CheckFailedError


def require_shape(what: str, value: object, shape: Sequence[int | None], exact: bool = True) -> Tensor:
    """None in `shape` is any size. Unless `exact`, more dimensions may follow."""
    if isinstance(value, Tensor):
        enough = value.dim() == len(shape) if exact else value.dim() >= len(shape)
        if enough and all(size in (None, found) for size, found in zip(shape, value.shape, strict=False)):
            return value
    found = f"shape {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
    wanted = ", ".join("any" if size is None else str(size) for size in shape) + ("" if exact else ", ...")
    raise AdapterError(
        f"The adapter returned {found} for {what}, where a tensor [{wanted}] is needed.",
        "See the protocols in docs/adapters.md.",
    )


def require_finite(what: str, values: Tensor, texts: Sequence[str]) -> None:
    """`values` is [batch, ...], one row per text."""
    finite = values.isfinite()[..., None].flatten(1).all(1)
    if not finite.all():
        text = texts[int(finite.logical_not().nonzero()[0])]
        raise CheckFailedError(
            f"The model gives NaN or infinity in {what} of {text[:60]!r}.",
            "Training may have diverged: run `probe doctor`, or use an earlier checkpoint.",
        )
