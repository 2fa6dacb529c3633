"""Hydra's settings in a Lightning file, read without OmegaConf and without running any of its code."""

from typing import Any


class _Node:
    """Takes the fields of one of OmegaConf's objects."""


_VALUES = ("Any", "String", "Integer", "Float", "Boolean", "Bytes")
_CLASSES = (
    "omegaconf.dictconfig.DictConfig",
    "omegaconf.listconfig.ListConfig",
    "omegaconf.base.ContainerMetadata",
    "omegaconf.base.Metadata",
    "typing.Any",
    *(f"omegaconf.nodes.{kind}Node" for kind in _VALUES),
)


def _plain_dict(factory: object = None) -> dict[Any, Any]:
    return {}


# For torch's `safe_globals`. A node names the types of its keys and values, and has a cache in a defaultdict.
STAND_INS: list[Any] = [
    *((_Node, name) for name in _CLASSES),
    *(dict, list, int, str, float, bool),
    (_plain_dict, "collections.defaultdict"),
]


def without_omegaconf(value: Any) -> Any:
    """The same settings in plain containers. An interpolation such as ${size} stays text."""
    if isinstance(value, _Node):
        return without_omegaconf(vars(value).get("_content", vars(value).get("_val")))
    if isinstance(value, dict):
        return {key: without_omegaconf(inner) for key, inner in value.items()}
    return [without_omegaconf(inner) for inner in value] if isinstance(value, list) else value
