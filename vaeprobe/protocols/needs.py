"""What a probe may need of a model. Each gives the reason why a model falls short, or None."""

from collections.abc import Callable, Iterable
from functools import partial

from vaeprobe.protocols import ModelInfo, info_of, why_not
from vaeprobe.protocols.bags import BagModel
from vaeprobe.utils.errors import CannotRunError

Need = Callable[[object], str | None]


def declared(holds: Callable[[ModelInfo], bool], reason: str) -> Need:
    """A need that the model's `info` answers."""
    return lambda model: None if holds(info_of(model)) else reason


def latent(model: object) -> str | None:
    if (info := info_of(model)).has_latent:
        return None
    return "the file holds reconstructions but no latents" if info.recorded else "the model has no latent"


def movable(model: object) -> str | None:
    if info_of(model).latent_is_summary:
        return "z only summarises the code that the decoder reads, so moving it changes nothing"
    return "z is a bag of words, not a point that can be moved" if isinstance(model, BagModel) else None


encoder: Need = partial(why_not, capability="encode")
scorer: Need = partial(why_not, capability="score")
decoder: Need = partial(why_not, capability="decode")
states: Need = partial(why_not, capability="states")
texts = declared(lambda info: info.has_text, "the saved vectors come without their texts")
live = declared(lambda info: not info.recorded, "saved outputs cannot encode new texts or decode new codes")
_own_outputs = declared(lambda info: info.has_latent or info.recorded, "the model has no latent")
RECONSTRUCTIONS = (_own_outputs, texts, decoder)
_blind = declared(
    lambda info: not info.sees_source, "the decoder also sees the source, so it can do without z"
)
_rewrites = declared(lambda info: not info.paraphraser, "the decoder writes another sentence than the source")
MOVED_CODES = (live, latent, encoder, movable, _blind, _rewrites)  # for changing z and looking for the source


def first_unmet(model: object, needs: Iterable[Need]) -> str | None:
    return next(filter(None, (need(model) for need in needs)), None)


def require(model: object, *needs: Need) -> None:
    if reason := first_unmet(model, needs):
        is_language_model = reason == latent(model) and not info_of(model).recorded
        raise CannotRunError(reason, "A language model can serve as --baseline." * is_language_model)
