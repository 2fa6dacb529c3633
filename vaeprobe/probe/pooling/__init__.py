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
        "components": background("Components", NOT_NEGATIVE, "Number of pooled components"),
        "start_token_components": Meaning(
            "Components on the start token",
            NOT_NEGATIVE,
            "Components that peak on the start token in over 80% of rows",
        ),
        "fixed_components": Meaning(
            "Components fixed from the start",
            NOT_NEGATIVE,
            "Components that peak at one other position, counted from the start",
            "lower",
        ),
        "fixed_from_end": Meaning(
            "Components fixed from the end",
            NOT_NEGATIVE,
            "Components that peak on the end token or one word, counted from the end",
            "lower",
        ),
    }


PROBE = Pooling()
