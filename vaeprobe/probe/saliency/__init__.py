"""Which words move the posterior, and which words z moves."""

from dataclasses import dataclass

from vaeprobe.corpus import Split
from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.metrics import NOT_NEGATIVE, SHARE, Meaning

MEASURES = {"shift": "Shift", "input": "Input gradient", "output": "Output gradient"}
PLACES = {"first_word": "first word", "last_word": "last word"}
_WHAT = {
    "shift": "the posterior's shift under replaced words",
    "input": "the gradient of z's norm by the word embeddings",
    "output": "the gradient of the words' losses by z",
    "even": "a measure that is the same at every word",
}


@dataclass(frozen=True)
class Example:
    words: list[str]
    shift: list[float]
    input: list[float] | None = None
    output: list[float] | None = None


@dataclass(kw_only=True)
class Details:
    use: str
    unit: str  # of distances
    typed: bool  # the sentences are those of --text
    examples: list[Example]
    end_token: float | None = None  # its output gradient


class Saliency(Probe[Details]):
    name = "saliency"
    question = "Which words move the posterior, and which words does z move?"
    title = "Saliency: which words move z, and which does z move?"
    rank = 130
    needs = (needs.live, needs.latent, needs.encoder)
    settings = ("use", "text")
    text_replaces_corpus = False
    details = Details
    metrics = {
        **{
            f"{name}_{place}": Meaning(
                f"{MEASURES.get(name, 'Even share')} on the {where}", SHARE, f"Share on the {where} of {what}"
            )
            for name, what in _WHAT.items()
            for place, where in PLACES.items()
        },
        "word_distance": Meaning(
            "Word distance", NOT_NEGATIVE, "How far one replaced word moves the posterior, on average"
        ),
        "document_distance": Meaning(
            "Document distance", NOT_NEGATIVE, "How far apart two documents' posteriors are, on average"
        ),
    }

    def in_report(self, run: Run, evaluated: Split) -> bool:
        return False


PROBE = Saliency()
