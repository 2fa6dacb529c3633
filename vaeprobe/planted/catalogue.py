"""Which planted models there are, and the verdict that each deserves."""

from collections.abc import Callable, Sequence

from vaeprobe.corpus.generated import LABELS, LENGTHS
from vaeprobe.planted.model import PlantedModel
from vaeprobe.planted.parts import Part, choice_part, frame_part, word_part
from vaeprobe.utils.errors import InputError

# The fifth word is never at an edge, and is independent of the first word, the length and the label.
_MIDDLE_STEP = 4

_PARTS: dict[str, Callable[[str], Part]] = {
    "first_word": lambda name: choice_part(name, 0),
    "length": lambda name: frame_part(name, lambda frame: len(frame.choices)),
    "label": lambda name: frame_part(name, lambda frame: LABELS.index(frame.label)),
    "middle_word": lambda name: word_part(name, _MIDDLE_STEP),
}

NAMES = ("nothing", *_PARTS, "everything")


def planted(name: str) -> PlantedModel:
    """The VAE whose latent holds what `name` says (see `NAMES`), nearly without loss, and nothing else."""
    if name not in NAMES:
        raise InputError(f"There is no planted model called {name!r}.", f"Pick one of: {', '.join(NAMES)}.")
    if name == "everything":
        return PlantedModel(name, _every_choice(), ("copy",))
    parts = [] if name == "nothing" else [_PARTS[name](name)]
    return PlantedModel(name, parts, _verdicts(parts))


def planted_mix(
    *, first_word: float = 0, length: float = 0, label: float = 0, middle_word: float = 0
) -> PlantedModel:
    """The VAE whose decoder gains the given number of nats a document from each part."""
    asked = {"first_word": first_word, "length": length, "label": label, "middle_word": middle_word}
    parts = [_PARTS[name](name).blurred_to(nats) for name, nats in asked.items() if nats]
    name = ",".join(f"{part.name}={asked[part.name]:g}" for part in parts)
    return PlantedModel(name or "nothing", parts, _verdicts(parts))


def grammar_language_model() -> PlantedModel:
    """The grammar itself: every planted VAE's marginal, and so its exact baseline."""
    return PlantedModel("language_model", [], (), has_latent=False)


def _every_choice() -> list[Part]:
    """Every draw that the generator makes."""
    return [
        *(_PARTS[name](name) for name in ("first_word", "length", "label")),
        frame_part("topic", lambda frame: frame.topic),
        frame_part("pattern", lambda frame: frame.pattern),
        *(choice_part(f"word_{step + 1}", step) for step in range(1, max(LENGTHS))),
    ]


def _verdicts(parts: Sequence[Part]) -> tuple[str, ...]:
    stored = {part.name for part in parts}
    if not stored:
        return ("collapsed",)
    if "label" not in stored:
        return ("local",)
    if stored == {"label"}:
        return ("global",)
    return ("local", "mixed", "global")  # a matter of proportion
