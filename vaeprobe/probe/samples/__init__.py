"""Sources beside their reconstructions (Bosc & Vincent, Tables 10 to 13), and how varied the outputs are."""

from dataclasses import dataclass

from vaeprobe.probe import DECODING, Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run as Run
from vaeprobe.results.methods import Decoding
from vaeprobe.results.metrics import SCORE, SHARE, Meaning, background


@dataclass(frozen=True)
class Output:
    text: str
    copied_words: int  # how many of the source's words it opens with


@dataclass(frozen=True)
class Example:
    source: str
    label: str | None
    outputs: dict[str, Output]  # by the search


@dataclass(kw_only=True)
class Details(Decoding):
    examples: list[Example]


class Samples(Probe[Details]):
    name = "samples"
    question = "Sources beside reconstructions."
    title = "Samples: sources beside reconstructions"
    rank = 90
    needs = needs.RECONSTRUCTIONS
    settings = (*DECODING, "text")
    other_splits = ()
    details = Details
    metrics = {
        "distinct": Meaning("Distinct outputs per row", SHARE, "higher"),
        "distinct_sources": background("Distinct sources per row", SHARE),
        "self_bleu": Meaning("Self-BLEU", SCORE, "lower", note="BLEU-4 of each output against the others"),
        "self_bleu_sources": background("Self-BLEU of the sources", SCORE),
    }


PROBE = Samples()
