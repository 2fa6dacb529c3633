"""Quality, bag use and control of a paraphrase model (Fu, Feng & Cunningham 2019)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from vaeprobe.corpus import Split
from vaeprobe.probe import DECODING, Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.methods import Decoding
from vaeprobe.results.metrics import ANY, SCORE, SHARE, SIGNED_SCORE, Meaning
from vaeprobe.settings import Settings, Texts
from vaeprobe.settings.options import Help
from vaeprobe.utils.errors import InputError

_PANEL = "Editing the bag of --text"
Words = Annotated[Texts, AfterValidator(lambda items: tuple(" ".join(items).split()))]


def _replacements(given: Any) -> list[Sequence[str]]:
    items = given.items() if isinstance(given, Mapping) else [given] if isinstance(given, str) else given
    typed = " ".join(item if isinstance(item, str) else "=".join(item) for item in items)
    pairs: list[Sequence[str]] = [word.split("=", 1) for word in typed.split()]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ValueError("Give OLD=NEW, as in dog=cat")
    return pairs


@dataclass(frozen=True)
class Edits:
    add: Annotated[Words, Help("WORD", "Put a word into the bag; repeat for more.", _PANEL)] = ()
    remove: Annotated[Words, Help("WORD", "Take a word out of the bag.", _PANEL)] = ()
    replace: Annotated[
        tuple[tuple[str, str], ...],
        BeforeValidator(_replacements),
        Help("OLD=NEW", "Put a word in another's place.", _PANEL),
    ] = ()


@dataclass(frozen=True)
class Edited:
    entering: list[str]
    leaving: list[str]
    bag: dict[str, float]
    output: list[str]
    followed: bool


@dataclass
class Example:
    source: str
    references: list[str]
    output: list[str]
    bag: dict[str, float] | None = None
    neighbours: list[tuple[str, list[str]]] | None = None
    edit: Edited | None = None


@dataclass(kw_only=True)
class Details(Decoding):
    examples: list[Example]


_QUALITY = {
    **{f"bleu{order}": Meaning(f"BLEU-{order}", SCORE, "higher") for order in "1234"},
    **{f"rouge{n}": Meaning(f"ROUGE-{n}", SCORE, "higher", note="With the best reference") for n in "12L"},
    **{f"rouge{n}_mean": Meaning(f"ROUGE-{n}, mean over references", SCORE, "higher") for n in "12L"},
    "source_bleu4": Meaning("BLEU-4 to the source", SCORE, "lower"),
    "ibleu": Meaning("iBLEU", (-20, 80), "higher", note="0.8 of BLEU-4, less 0.2 of that to the source"),
    "bag_precision": Meaning("Bag precision", SHARE, "higher", note="On the references' content words"),
    "bag_recall": Meaning("Bag recall", SHARE, "higher", note="On the references' content words"),
}
_writes_text = needs.declared(
    lambda info: info.has_latent or info.sees_source or info.recorded, "the model has no latent"
)


class Paraphrase(Probe[Details, Edits]):
    name = "paraphrase"
    question = "Quality, bag use and control of a paraphrase model."
    title = "Paraphrase: quality, bag use and control"
    rank = 110
    needs = (_writes_text, needs.texts, needs.decoder)
    settings = (*DECODING, "text")
    defaults = {"decode": "greedy"}
    other_splits = ()
    details = Details
    options = Edits
    metrics = {
        **_QUALITY,
        "bleu4": replace(_QUALITY["bleu4"], role="headline"),
        **{
            f"copy_{name}": Meaning(f"Copy of the source: {x.label}", x.range) for name, x in _QUALITY.items()
        },
        "bleu4_over_copy": Meaning("BLEU-4 less that of a copy", SIGNED_SCORE, "higher"),
        "unchanged": Meaning("Outputs equal to the source", SHARE, "lower"),
        "new_words": Meaning("Output words not in the source", SHARE),
        "bag_recall_new": Meaning("Bag recall beyond the source's words", SHARE, "higher"),
        "confident_precision": Meaning(
            "Precision of confident words", SHARE, "higher", note="As Fu et al. count"
        ),
        "confident_recall": Meaning("Recall of confident words", SHARE, "higher", note="As Fu et al. count"),
        "bag_use": Meaning("Output words in the bag", SHARE),
        "bag_written": Meaning("Bag words in the output", SHARE),
        "samples_differ": Meaning("Outputs of two samples differ", SHARE),
        "samples_bleu4": Meaning("BLEU-4 between two samples", SCORE),
        "samples_bag_overlap": Meaning("Bag words shared by two samples", SHARE),
        **{
            f"follows_{edit}_{count}": Meaning(f"Output follows the edit: {edit} {count}", SHARE, "higher")
            for edit in ("add", "remove", "replace")
            for count in (1, 2, 3)
        },
        "swap_changed": Meaning("Other bag: outputs change", SHARE),
        "swap_bleu4_drop": Meaning("Other bag: BLEU-4 lost", SIGNED_SCORE),
        "swap_loss": Meaning("Other bag: nats lost", ANY, note="On the first reference"),
    }

    def lacks(self, latent: Sequence[int], evaluated: Split | None) -> str | None:
        has_none = evaluated is not None and not any(each.references for each in evaluated.documents)
        return "the evaluated rows have no paraphrases to compare with" if has_none else None

    def in_report(self, run: Run, evaluated: Split) -> bool:
        return bool(evaluated.documents[0].references)

    def options_of(self, settings: Settings) -> Edits:
        edits = super().options_of(settings)
        if edits != Edits() and not settings.text:
            raise InputError("An edit needs a sentence whose bag it changes.", 'Give one as --text "...".')
        return edits

    def compared_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: settings[name] for name in DECODING}  # edits change only the examples


PROBE = Paraphrase()
