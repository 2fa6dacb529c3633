"""Which max-pooled components are tied to one position (Bosc & Vincent, appendix E.4)."""

from dataclasses import dataclass

from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run as Run
from vaeprobe.results.metrics import NOT_NEGATIVE, Meaning, background

_max_pooling = needs.declared(lambda info: info.max_pooled, "the encoder does not max-pool")


@dataclass(kw_only=True)
class Details:
    """From the start, position 0 is the start token. From the end, it is the end token."""

    fixed_from_start: dict[str, int]  # components, by position
    fixed_from_end: dict[str, int]
    constant_end_token: bool
    from_start: list[list[float]]  # [component][position]: the share of rows that peak there
    from_end: list[list[float]]


class Pooling(Probe[Details]):
    name = "pooling"
    question = "Which max-pooled components are tied to one position?"
    title = "Pooling: which components always peak at one position?"
    rank = 70
    needs = (needs.latent, needs.texts, needs.states, _max_pooling)
    settings = ()
    other_splits = ()
    details = Details
    metrics = {
        "components": background("Pooled components", NOT_NEGATIVE),
        "start_token_components": Meaning("Components fixed on the start token", NOT_NEGATIVE),
        "fixed_components": Meaning("Components fixed elsewhere, from the start", NOT_NEGATIVE, "lower"),
        "fixed_from_end": Meaning("Components fixed from the end", NOT_NEGATIVE, "lower"),
    }


PROBE = Pooling()
