"""Single sentences: input, neighbours, bag and output (appendix, Figures 1 and 2), and the user's edits."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from vaeprobe.probe.paraphrase.control import Edit
from vaeprobe.probe.paraphrase.trial import Trial
from vaeprobe.protocols.bags import NeighbourViewer
from vaeprobe.settings import Settings
from vaeprobe.utils.errors import CannotRunError, InputError


@dataclass(frozen=True, kw_only=True)
class EditSettings(Settings):
    """The settings of a run that edits the bag of each --text, with the words as typed."""

    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    replace: tuple[tuple[str, str], ...] = ()


def examples(trial: Trial) -> list[dict[str, Any]]:
    model, settings = trial.study.model, trial.study.settings
    shown: list[dict[str, Any]] = [
        {"source": row.text, "references": list(row.references), "output": list(output)}
        for row, output in zip(trial.rows, trial.outputs, strict=True)
    ]
    if trial.bag_model is not None:
        for example, row, bag in zip(shown, trial.rows, trial.bags, strict=True):
            example["bag"] = bag
            if isinstance(model, NeighbourViewer):
                content = set(trial.bag_model.content_words(row.text))
                example["neighbours"] = [
                    [word, list(near)] for word, near in model.neighbours(row.text) if word in content
                ]
    if isinstance(settings, EditSettings):
        edit = _checked_edit(trial, settings)
        bags = [edit.applied_to(bag) for bag in trial.bags]
        for example, bag, output in zip(shown, bags, trial.outputs_with(dict(enumerate(bags))), strict=True):
            example["edit"] = {
                "entering": edit.entering,
                "leaving": edit.leaving,
                "bag": bag,
                "output": list(output),
                "followed": edit.followed_by(output),
            }
    return shown


def _checked_edit(trial: Trial, settings: EditSettings) -> Edit:
    if trial.bag_model is None:
        raise CannotRunError("this model has no bag of words to edit", "Try ref:LBOW-TopK.")

    def known(typed: str) -> str:
        for word in (" ".join(trial.study.words(typed)), typed.lower()):
            if word in trial.bag_index:
                return word
        near = get_close_matches(typed.lower(), trial.bag_index, n=1, cutoff=0.75)
        raise InputError(
            f"{typed!r} cannot be in a bag: it is not one of the model's content words.",
            f"Did you mean {near[0]!r}?" if near else "Give one word that is common in its training data.",
        )

    edit = Edit(
        [known(word) for word in settings.add],
        [known(word) for word in settings.remove],
        [(known(old), known(new)) for old, new in settings.replace],
    )
    words = [*edit.entering, *edit.leaving]
    if repeated := [word for word in words if words.count(word) > 1]:
        raise InputError(f"The edit names {repeated[0]!r} twice.", "Name each word once.")
    for row, bag in zip(trial.rows, trial.bags, strict=True):
        if absent := [word for word in edit.leaving if word not in bag]:
            raise InputError(
                f"{absent[0]!r} is not in the bag of {row.text!r}.",
                f"It holds: {', '.join(bag) or 'nothing'}.",
            )
    return edit
