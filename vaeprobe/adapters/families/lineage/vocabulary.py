"""These runs save no vocabulary: it is a file named in the log, or the training file's words."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vaeprobe.adapters.families.lineage.log import TrainingLog
from vaeprobe.adapters.loading.source import Source
from vaeprobe.reference_models.vocabulary import END, SPECIALS, START, UNKNOWN, Vocabulary
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import is_file, read_text

NEARBY_FOLDERS = 2
_FIX = "Give the run's vocabulary file, or the exact file it was trained on, with --vocab FILE."


@dataclass(frozen=True)
class FoundVocabulary:
    vocabulary: Vocabulary
    path: Path
    certain: bool
    note: str
    labels_are_words: bool = False  # training read each label as its text's first word


def find_vocabulary(source: Source, log: TrainingLog | None, size: int) -> FoundVocabulary:
    arguments = log.arguments if log else {}
    whole_lines = _reads_whole_lines(arguments)
    named = source.locate(arguments.get("vocab_file"))
    if source.vocab is not None:
        if not source.vocab.is_file():
            raise InputError(f"The vocabulary {source.vocab} is not a file.", _FIX)
        certain = False
        with suppress(InputError):  # the given file may stand in for a logged one that cannot be read
            certain = named is not None and read_text(named, _FIX) == read_text(source.vocab, _FIX)
        return _read(source.vocab, size, certain, "as given", whole_lines)

    candidates = [(named, True, "named in the log")]
    candidates.append((source.locate(arguments.get("train_data")), False, "named in the log"))
    folders = list(source.path.absolute().parents)[:NEARBY_FOLDERS]
    candidates += [(folder / "vocab.txt", False, "found near the checkpoint") for folder in folders]
    if source.corpus is not None:
        files = source.corpus.files
        candidates += [
            (path.with_name("vocab.txt"), False, "found beside the data") for path in files.values()
        ]
        candidates.append((files.get("train"), False, "the training file of the data"))
    errors = []
    for path, certain, origin in dict.fromkeys(candidates):
        if path is not None and is_file(path):
            try:
                return _read(path, size, certain, origin, whole_lines)
            except InputError as error:
                if certain:
                    raise
                errors.append(error)
    if errors:
        raise errors[0]
    wanted = arguments.get("vocab_file") or arguments.get("train_data")
    detail = f"its log names {wanted}, which was not found" if wanted else "no log names one"
    raise InputError(f"{source.name} has {size:,} words but no vocabulary: {detail}.", _FIX)


def _reads_whole_lines(arguments: dict[str, Any]) -> bool:
    """Whether training took a label for a word. Li's lm.py does so even with label=True; Bosc's does not."""
    is_lis_lm = "decay_epoch" in arguments and not {"kl_start", "export_avg_loss_per_ts"} & arguments.keys()
    return is_lis_lm or arguments.get("label") is False


def _read(path: Path, size: int, certain: bool, origin: str, whole_lines: bool) -> FoundVocabulary:
    lines = read_text(path, _FIX).removesuffix("\n").split("\n")
    entries = [line.strip() for line in lines]
    if {START, END, UNKNOWN} <= set(entries):
        while len(entries) > size and not entries[-1]:
            entries.pop()
        if len(entries) != size:
            raise InputError(
                f"The vocabulary {path} has {len(entries):,} entries, the weights {size:,}.", _FIX
            )
        return FoundVocabulary(Vocabulary(entries), path, certain, f"Vocabulary: {path} ({origin}).")

    sizes = []
    for words, labels_are_words in _rebuilt(lines, whole_lines):
        if len(words) == size:
            note = f"Vocabulary: rebuilt from {path} ({origin})."
            return FoundVocabulary(Vocabulary(words), path, False, note, labels_are_words)
        sizes.append(len(words))
    raise InputError(
        f"The vocabulary rebuilt from {path} has {sizes[0]:,} entries, the weights {size:,}. "
        f"(A vocabulary file lists {START}, {END} and {UNKNOWN} on lines of their own; this one does not.)",
        _FIX,
    )


def _rebuilt(lines: list[str], whole_lines: bool) -> Iterator[tuple[list[str], bool]]:
    """The specials, then each word in order of first appearance, and whether labels count as words.

    Where the labels also occur in the texts, both readings have one size, so the logged one comes first.
    """
    readings = [lines]
    if all("\t" in line for line in lines if line.strip()):
        readings.insert(1 if whole_lines else 0, [line.split("\t")[1] for line in lines if "\t" in line])
    for texts in readings:
        words = dict.fromkeys(SPECIALS)
        for text in texts:
            words.update(dict.fromkeys(text.split()))
        yield list(words), texts is lines and len(readings) > 1
