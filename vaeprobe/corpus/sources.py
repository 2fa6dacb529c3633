"""From what the user names to a corpus whose splits are read on first use."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vaeprobe.corpus import hub
from vaeprobe.corpus.documents import SPLITS, Corpus, Split
from vaeprobe.corpus.folders import SPLIT_WORDS, class_files_in, files_in, label_file, with_other_shards
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.corpus.generated_paraphrases import generated_paraphrases
from vaeprobe.corpus.labels import checked_against, spelled_like
from vaeprobe.corpus.profiles import profile
from vaeprobe.corpus.reading import read_classes, read_split
from vaeprobe.corpus.records import ClassNames
from vaeprobe.corpus.table import Choice
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import InputError, suggest
from vaeprobe.utils.files import STANDARD_STREAM, expanded

# A split spells its labels like those before it here. The small splits come first, so that evaluating
# never has to read the training file.
_SPELLING_ORDER = ("test", "valid", "train")
_GENERATED: dict[str, Callable[[], Corpus]] = {
    "generated:reviews": generated_corpus,
    "generated:paraphrases": generated_paraphrases,
}


class _Files(NamedTuple):
    paths: Sequence[Path]
    class_names: ClassNames
    classes: Sequence[str] = ()  # of the paths, if each holds one
    certain: bool = True  # that those are classes


@checked
def read_corpus(
    source: str | Path,
    *,
    train: str | Path | None = None,
    split: str = "test",
    text_column: str | None = None,
    label_column: str | None = None,
) -> Corpus:
    """A folder of splits, `hf:owner/name[:config]`, `generated:reviews`, or one file (`-` is standard input).

    One file becomes the split named by `split`, unless a `split` column divides it. `train` adds or replaces
    the train split. The columns are header names or numbers from 1, needed only for ambiguous tables;
    `label_column="none"` drops labels.
    """
    if (name := str(source)).startswith("generated:"):
        if name not in _GENERATED:
            raise InputError(f"There is no generated corpus named {name}.", suggest(name, _GENERATED))
        return with_training_file(
            _GENERATED[name](), train, text_column=text_column, label_column=label_column
        )
    if split not in SPLIT_WORDS:
        raise InputError(f"There is no split called {split!r}.", suggest(split, SPLITS))
    if str(source) == str(train) == STANDARD_STREAM:
        raise InputError("Standard input can be read only once.", "Give a file as --data or as --train.")
    splits = _locate(source, SPLIT_WORDS[split], without=() if train is None else ("train",))
    given = _given_train(train)
    piped: dict[Path, bytes] = {}
    corpus = _corpus(str(source), splits | given, text_column, label_column, piped)
    if len(splits) == 1 and not splits.keys() & given.keys():
        ((name, files),) = splits.items()
        with suppress(InputError):  # a fault is reported when the split is asked for
            if in_file := corpus[name].in_file:
                return _corpus(
                    str(source), dict.fromkeys(in_file, files) | given, text_column, label_column, piped
                )
    return corpus


def corpus_from_files(
    files: Mapping[str, Path],
    *,
    train: str | Path | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
) -> Corpus:
    """The splits that a checkpoint records. A file that is gone is an error only once its split is used."""
    given = _given_train(train)
    splits = {
        name: _Files(with_other_shards(Path(path)), {}) for name, path in files.items() if name not in given
    } | given
    source = ", ".join(str(each.paths[0]) for each in splits.values())
    return _corpus(source, splits, text_column, label_column, {})


def with_training_file(corpus: Corpus, train: str | Path | None, **columns: str | None) -> Corpus:
    if train is None:
        return corpus
    extra = corpus_from_files({}, train=train, **columns)
    readers, files = {**corpus.readers, **extra.readers}, {**corpus.files, **extra.files}
    return replace(
        corpus, readers=readers, files=files, later_shards=[*corpus.later_shards, *extra.later_shards]
    )


def _given_train(train: str | Path | None) -> dict[str, _Files]:
    if train is None:
        return {}
    found = _locate(train, "train", without=("valid", "test"))
    if "train" not in found:
        raise InputError(f"{train} has no train split.", "Give one file as --train.")
    return {"train": found["train"]}


def _locate(source: str | Path, split: str, without: Collection[str]) -> dict[str, _Files]:
    if str(source).startswith(hub.PREFIX):
        files, class_names = hub.fetch(str(source))
        return {name: _Files(paths, class_names) for name, paths in files.items()}
    if not str(source):
        raise InputError("The path of the corpus is empty.", "Give a file or a folder.")
    try:
        path = expanded(source)
        if str(path) != STANDARD_STREAM:
            path.stat()
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"Cannot read the corpus {source}: {reason}.", "Check the path.") from error
    if str(path) != STANDARD_STREAM and path.is_dir():
        if by_class := class_files_in(path):
            look = profile(list(next(iter(by_class.values()))))
            certain = look.usual_labels or (look.numeric and len(by_class) > 1)
            return {name: _Files([*each.values()], {}, [*each], certain) for name, each in by_class.items()}
        return {name: _Files(paths, {}) for name, paths in files_in(path, without).items()}
    return {split: _Files([path], {})}


def _corpus(
    source: str,
    splits: Mapping[str, _Files],
    text_column: str | None,
    label_column: str | None,
    piped: dict[Path, bytes],
) -> Corpus:
    choice = Choice(*(None if column is None else str(column) for column in (text_column, label_column)))

    faults: dict[str, InputError] = {}  # so that a faulty file is parsed once

    def read(name: str) -> Split:
        if name in faults:
            raise faults[name]
        paths, class_names, classes, certain = splits[name]
        try:
            if classes:
                split = read_classes(name, dict(zip(classes, paths, strict=True)), choice, certain=certain)
            else:
                split = read_split(name, paths, choice, class_names, piped)
        except InputError as error:
            faults[name] = error
            raise
        if not split.labelled or name not in _SPELLING_ORDER:
            return split
        earlier = []
        for other in _SPELLING_ORDER[: _SPELLING_ORDER.index(name)]:
            with suppress(InputError):  # an absent or faulty split is reported when it is asked for
                earlier.append(corpus[other])
        split = spelled_like(split, earlier)
        return checked_against(split, earlier) if name == "train" else split

    ordered = [name for name in dict.fromkeys([*SPLITS, *splits]) if name in splits]
    # A checkpoint records `paths`, and one class's file would not lead it to the others.
    named = [name for name in ordered if not splits[name].classes]
    paths = {name: splits[name].paths[0] for name in named if str(splits[name].paths[0]) != STANDARD_STREAM}
    later_shards = [path for name in ordered for path in splits[name].paths[name in named :]]
    later_shards += filter(None, map(label_file, paths.values()))
    corpus = Corpus(source, {name: partial(read, name) for name in ordered}, paths, later_shards)
    return corpus
