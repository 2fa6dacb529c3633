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
    **{
        f"bleu{n}": Meaning(f"BLEU-{n}", SCORE, f"Corpus BLEU-{n} against the references", "higher")
        for n in "1234"
    },
    **{
        f"rouge{n}": Meaning(f"ROUGE-{n}", SCORE, f"ROUGE-{n} F1 against the best reference", "higher")
        for n in "12L"
    },
    **{
        f"rouge{n}_mean": Meaning(
            f"Mean ROUGE-{n}", SCORE, f"ROUGE-{n} F1, averaged over the references", "higher"
        )
        for n in "12L"
    },
    "source_bleu4": Meaning("BLEU-4 to the source", SCORE, "BLEU-4 against the source", "lower"),
    "ibleu": Meaning(
        "iBLEU",
        (-20, 80),
        "0.8 times BLEU-4 against the references, less 0.2 times BLEU-4 against the source",
        "higher",
    ),
    "bag_precision": Meaning(
        "Bag precision", SHARE, "Share of bag words that are content words of a reference", "higher"
    ),
    "bag_recall": Meaning(
        "Bag recall", SHARE, "Share of the references' content words that are in the bag", "higher"
    ),
}
_EDITS = {
    "add": "writes all words added to the bag",
    "remove": "drops all words removed from the bag",
    "replace": "drops all replaced words and writes all new ones",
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
            f"copy_{name}": Meaning(
                f"{each.label} of a copy", each.range, f"{each.text}, for a copy of the source"
            )
            for name, each in _QUALITY.items()
        },
        "bleu4_over_copy": Meaning(
            "BLEU-4 over a copy", SIGNED_SCORE, "BLEU-4 less that of a copy of the source", "higher"
        ),
        "unchanged": Meaning("Unchanged outputs", SHARE, "Share of outputs that equal their source", "lower"),
        "new_words": Meaning("New words", SHARE, "Share of output words that are not in the source"),
        "bag_recall_new": Meaning(
            "Recall beyond the source",
            SHARE,
            "Share of the references' content words beyond the source's that are in the bag",
            "higher",
        ),
        "bag_use": Meaning("Output words in the bag", SHARE, "Share of output words that are in the bag"),
        "bag_written": Meaning("Bag words in the output", SHARE, "Share of bag words that are in the output"),
        "samples_differ": Meaning(
            "Two samples differ", SHARE, "Share of pairs of latent samples whose outputs differ"
        ),
        "samples_bleu4": Meaning(
            "BLEU-4 between samples",
            SCORE,
            "BLEU-4 between the outputs of two latent samples; lower is more varied",
        ),
        "samples_bag_overlap": Meaning(
            "Bag shared by two samples", SHARE, "Share of a sampled bag's words that a second sample has too"
        ),
        **{
            f"follows_{edit}_{count}": Meaning(
                f"Follows {edit} of {count}",
                SHARE,
                f"How often the output {what}, in edits of {count}",
                "higher",
            )
            for edit, what in _EDITS.items()
            for count in (1, 2, 3)
        },
        "swap_changed": Meaning(
            "Other bag: outputs change",
            SHARE,
            "Share of outputs that change when given another sentence's bag",
        ),
        "swap_bleu4_drop": Meaning(
            "Other bag: BLEU-4 lost", SIGNED_SCORE, "BLEU-4 lost with another sentence's bag"
        ),
        "swap_loss": Meaning(
            "Other bag: nats lost", ANY, "Nats lost on the first reference with another sentence's bag"
        ),
    }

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
