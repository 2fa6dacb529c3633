"""Does the output follow the bag? Fu et al. show it by examples (appendix, Figure 3); this counts it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from vaeprobe.corpus import hash64
from vaeprobe.engine.scoring import score
from vaeprobe.probe.paraphrase.scores import MAX_ORDER, Words, weighted_sum
from vaeprobe.probe.paraphrase.trial import Bag, Trial
from vaeprobe.protocols import why_not
from vaeprobe.results import Findings, statistics

EDIT_SIZES = (1, 2, 3)
DONOR_ROWS = 20  # how far to look for words to add
_SWAPS = ("paraphrase.swap_changed", "paraphrase.swap_bleu4_drop", "paraphrase.swap_loss")


@dataclass(frozen=True)
class Edit:
    add: Sequence[str] = ()
    remove: Sequence[str] = ()
    replace: Sequence[tuple[str, str]] = ()  # (old, new)

    @property
    def entering(self) -> list[str]:
        return [*self.add, *(new for _, new in self.replace)]

    @property
    def leaving(self) -> list[str]:
        return [*self.remove, *(old for old, _ in self.replace)]

    def applied_to(self, bag: Bag) -> Bag:
        """A replacement takes the old word's weight, and an added word that of the bag's heaviest."""
        kept = {word: weight for word, weight in bag.items() if word not in self.leaving}
        added = dict.fromkeys(self.add, max(bag.values(), default=1.0))
        return kept | {new: bag[old] for old, new in self.replace} | added

    def followed_by(self, output: Words) -> bool:
        return set(self.entering) <= set(output) and set(self.leaving).isdisjoint(output)


def add_edits(findings: Findings, trial: Trial) -> None:
    """Words leave only if the output had them, and enter only if it had not: an ignored edit scores 0."""
    places = range(len(trial.rows))
    used = [_shuffled(trial, at, trial.bags[at].keys() & trial.outputs[at]) for at in places]
    foreign = [_foreign_words(trial, at) for at in places]
    for size in EDIT_SIZES:
        old = {at: words[:size] for at, words in enumerate(used) if len(words) >= size}
        new = {at: words[:size] for at, words in enumerate(foreign) if len(words) >= size}
        kinds = {
            "add": {at: Edit(add=words) for at, words in new.items()},
            "remove": {at: Edit(remove=words) for at, words in old.items()},
            "replace": {
                at: Edit(replace=list(zip(old[at], new[at], strict=True))) for at in old if at in new
            },
        }
        for kind, edits in kinds.items():
            name = f"paraphrase.follows_{kind}_{size}"
            if not edits:
                findings.skipped[name] = "no row has enough words for such an edit"
                continue
            outputs = trial.outputs_with({at: edit.applied_to(trial.bags[at]) for at, edit in edits.items()})
            followed = [edit.followed_by(words) for edit, words in zip(edits.values(), outputs, strict=True)]
            findings.add(name, statistics.share(followed), [trial.rows[at] for at in edits])


def add_swap(findings: Findings, trial: Trial) -> None:
    """The rows are in hash order, so the next row's bag is a random other one."""
    study, rows = trial.study, trial.rows
    if len(rows) < 2:
        findings.skip(_SWAPS, "one row has no other to swap bags with")
        return
    changed, drop, loss = _SWAPS
    outputs = trial.outputs_with(dict(enumerate(trial.bags[1:] + trial.bags[:1])))
    differ = [list(own) != list(other) for own, other in zip(trial.outputs, outputs, strict=True)]
    findings.add(changed, statistics.share(differ), rows)
    before, after = (trial.bleu(texts, trial.references)[MAX_ORDER] for texts in (trial.outputs, outputs))
    findings.add(drop, weighted_sum((1, before), (-1, after)), rows)
    if reason := why_not(study.model, "score"):
        findings.skipped[loss] = reason
        return
    targets, sources = [study.tokens(row.references[0]) for row in rows], [row.text for row in trial.inputs]
    with_own, with_other = (
        score(study.model, targets, sources, z[:, None]).sum((1, 2)) for z in (trial.z, trial.z.roll(-1, 0))
    )
    findings.add(loss, statistics.mean((with_other - with_own).numpy()), rows)


def _shuffled(trial: Trial, at: int, words: Collection[str]) -> list[str]:
    salt = f"{trial.study.settings.seed} {trial.rows[at].key}"
    return sorted(words, key=lambda word: hash64(f"{salt} {word}"))


def _foreign_words(trial: Trial, at: int) -> list[str]:
    """Words that the model wrote from the next rows' bags, and that this row has nowhere."""
    count = len(trial.rows)
    own = {*trial.bags[at], *trial.sources[at], *trial.outputs[at]}
    donors = (other % count for other in range(at + 1, at + min(DONOR_ROWS + 1, count)))
    words = dict.fromkeys(
        word
        for other in donors
        for word in _shuffled(trial, at, (trial.bags[other].keys() & trial.outputs[other]) - own)
    )
    return list(islice(words, max(EDIT_SIZES)))
