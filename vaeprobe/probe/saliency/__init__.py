"""Which words move the posterior, and which words z moves."""

from dataclasses import dataclass

from vaeprobe.corpus import Split
from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.metrics import NOT_NEGATIVE, SHARE, Meaning

MEASURES = {"shift": "Shift", "input": "Input gradient", "output": "Output gradient"}
PLACES = {"first_word": "first word", "last_word": "last word"}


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
            f"{name}_{place}": Meaning(f"{what}: share on the {where}", SHARE)
            for name, what in (MEASURES | {"even": "If even"}).items()
            for place, where in PLACES.items()
        },
        "word_distance": Meaning("How far one replaced word moves the posterior", NOT_NEGATIVE),
        "document_distance": Meaning("How far apart two documents' posteriors are", NOT_NEGATIVE),
    }

    def in_report(self, run: Run, evaluated: Split) -> bool:
        return False


PROBE = Saliency()
