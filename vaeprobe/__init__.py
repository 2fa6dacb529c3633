"""Find out what a text VAE has learned. Names are imported on first use, so `import vaeprobe` is instant."""

from importlib import import_module
from types import FunctionType
from typing import Any

from vaeprobe.utils.version import __version__

_EXPORTS = {
    "api.loading": "load read_corpus",
    "api.probes": "report budget memorization position ssl pooling agreement likelihood dataset samples export",
    "api.beyond": "content saliency explore",
    "api.paraphrase": "paraphrase",
    "api.doctor": "doctor",
    "api.comparing": "compare",
    "api.gating": "run_gate",
    "api.live": "measure",
    "api.training": "train",
    "sweep": "run_sweep",
    "checks": "check_adapter",
    "results.reader": "read_report",
    "protocols.bags": "BagModel NeighbourViewer",
    "protocols.gradients": "Traced TracedEncoder TracedScorer",
    "corpus": "Corpus Document",
    "utils.errors": "ProbeError InputError CannotRunError CheckFailedError",
    "protocols": "END Encoder LatentSampler ModelInfo Posterior Prior Scorer States StateViewer StepDecoder "
    "Targets TextGenerator Tokenizer Tokens TokenSpace",
    "results": "Metric Report Run",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = ["__version__", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'vaeprobe' has no attribute {name!r}")
    from vaeprobe.utils.arguments import checked

    found = getattr(import_module(f"vaeprobe.{_MODULES[name]}"), name)
    if isinstance(found, FunctionType):
        found = checked(found)
        found.__module__ = __name__  # where pickle must look it up
    return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return sorted(__all__)
