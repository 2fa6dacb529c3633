"""Single sentences: input, neighbours, bag and output (appendix, Figures 1 and 2), and the user's edits."""

from difflib import get_close_matches

from vaeprobe.probe.paraphrase import PROBE, Edited, Edits, Example
from vaeprobe.probe.paraphrase.control import Edit
from vaeprobe.probe.paraphrase.trial import Trial
from vaeprobe.protocols.bags import NeighbourViewer
from vaeprobe.utils.errors import CannotRunError, InputError


def examples(trial: Trial) -> list[Example]:
    model, edits = trial.study.model, PROBE.options_of(trial.study.settings)
    shown = [
        Example(row.text, list(row.references), list(output))
        for row, output in zip(trial.rows, trial.outputs, strict=True)
    ]
    if trial.bag_model is not None:
        for example, row, bag in zip(shown, trial.rows, trial.bags, strict=True):
            example.bag = bag
            if isinstance(model, NeighbourViewer):
                content = set(trial.bag_model.content_words(row.text))
                example.neighbours = [
                    (word, list(near)) for word, near in model.neighbours(row.text) if word in content
                ]
    if edits != Edits():
        edit = _checked_edit(trial, edits)
        bags = [edit.applied_to(bag) for bag in trial.bags]
        for example, bag, output in zip(shown, bags, trial.outputs_with(dict(enumerate(bags))), strict=True):
            example.edit = Edited(edit.entering, edit.leaving, bag, list(output), edit.followed_by(output))
    return shown


def _checked_edit(trial: Trial, edits: Edits) -> Edit:
    if trial.bag_model is None:
        raise CannotRunError("this model has no bag of words to edit", "Try ref:LBOW-TopK.")

    def known(typed: str) -> str:
        for word in (" ".join(trial.study.model_words(typed)), typed.lower()):
            if word in trial.bag_index:
                return word
        near = get_close_matches(typed.lower(), trial.bag_index, n=1, cutoff=0.75)
        raise InputError(
            f"{typed!r} cannot be in a bag: it is not one of the model's content words.",
            f"Did you mean {near[0]!r}?" if near else "Give one word that is common in its training data.",
        )

    edit = Edit(
        [known(word) for word in edits.add],
        [known(word) for word in edits.remove],
        [(known(old), known(new)) for old, new in edits.replace],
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
