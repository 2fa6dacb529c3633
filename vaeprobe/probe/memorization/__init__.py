"""How often reconstructions keep the first word and the length (Bosc & Vincent, Tables 2 and 6)."""

import math
from collections.abc import Iterator, Sequence

from vaeprobe.probe import DECODING, Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.methods import Decoding
from vaeprobe.results.metrics import NOT_NEGATIVE, SHARE, Meaning, background
from vaeprobe.results.thresholds import SEED_SLACK

_MATCHES = {"first_word": "first word", "length": "length", "exact": "whole text"}


class Memorization(Probe[Decoding]):
    name = "memorization"
    question = "How often do reconstructions keep the first word and the length?"
    title = "Memorization: do reconstructions keep the first word and the length?"
    rank = 30
    needs = needs.RECONSTRUCTIONS
    settings = DECODING
    details = Decoding
    metrics = {
        "first_word": Meaning(
            "First word kept",
            SHARE,
            "lower",
            note="The share of reconstructions that match their source in it",
            role="headline",
            example="max = 0.40",
        ),
        "length": Meaning(
            "Length kept",
            SHARE,
            "lower",
            note="The share of reconstructions that match their source in it",
            role="headline",
        ),
        "exact": Meaning("Whole text kept", SHARE),
        **{
            f"{name}_other": background(f"Same {what} in another document's reconstruction", SHARE)
            for name, what in _MATCHES.items()
        },
        "first_word_label_only": background("First word is the label's commonest", SHARE),
        "length_label_only": background("Length is the label's commonest", SHARE),
        "empty": Meaning("Empty reconstructions", SHARE, "lower"),
        "distinct": Meaning("Distinct reconstructions per row", SHARE, "higher"),
        "source_length": background("Words in a source", NOT_NEGATIVE),
        "output_length": Meaning("Words in a reconstruction", NOT_NEGATIVE),
    }

    def compared_splits(self, metric: str, before: Run, after: Run) -> Sequence[str]:
        return ["train"] if metric.endswith("_label_only") else []

    def proposed_limits(self, good: Run) -> Iterator[tuple[str, str, str]]:
        for name in ("first_word", "length"):
            metric = good.metrics.get(f"memorization.{name}")
            if metric and (most := math.ceil(100 * ((metric.high or metric.value) + SEED_SLACK)) / 100) < 1:
                purpose = f"Memorising: the share of reconstructions with the source's {_MATCHES[name]}."
                yield f"memorization.{name}", purpose, f"max = {most:.2f}"


PROBE = Memorization()
