"""Training a reference model."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from vaeprobe.api import loading
from vaeprobe.api.options import TrainingOptions
from vaeprobe.corpus import NAMED_CORPORA, Corpus, read_corpus
from vaeprobe.protocols import info_of
from vaeprobe.settings import Settings
from vaeprobe.settings.options import parse
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.words import read_vocabulary
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import InputError, suggest
from vaeprobe.utils.files import STANDARD_STREAM, check_writable, expanded

if TYPE_CHECKING:
    from vaeprobe.training.run import Trained

_SETTINGS = (
    "text_column",
    "label_column",
    "device",
    "model",
    "tokenizer",
    "vocab",
    "adapter",
    "set",
    "allow_pickle",
    "trust_checkpoint",
)
_OPTIONS = tuple(field.name for field in fields(TrainOptions) if field.name not in ("vocabulary", "extra"))


@checked
def train(
    preset: str,
    *,
    out: str | Path,
    data: str | Path | Corpus | None = None,
    like: str | Path | None = None,
    phases: str | Path | None = None,
    overwrite: bool = False,
    max_minutes: float | None = None,
    watch: Callable[[Any], None] | None = None,
    **options: Unpack[TrainingOptions],
) -> "Trained":
    """Train a preset and write the checkpoint `out`. Calling again resumes, or finds the work done.

    The arguments are the options of `probe train`. `watch` is called with each note and each `Progress`.
    """
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unknown := [name for name in options if name not in (*_SETTINGS, *_OPTIONS)]:
        raise InputError(f"Training has no option `{unknown[0]}`.", suggest(unknown[0], _SETTINGS + _OPTIONS))
    if max_minutes is not None and not max_minutes >= 0:
        raise InputError(f"--max-minutes cannot be {max_minutes}.", "Give a number of at least 0.")
    if str(out) == STANDARD_STREAM:
        raise InputError("A checkpoint cannot go to standard output.", "Give a file name as --out.")
    settings = Settings.parse({name: given.pop(name, None) for name in _SETTINGS})
    chosen, path = parse(TrainOptions, {"preset": preset, **given}), expanded(out)
    check_writable(path)
    columns = {name: value for name in ("text_column", "label_column") if (value := getattr(settings, name))}
    corpus = data if data is None or isinstance(data, Corpus) else _read(str(data), columns)
    inputs = [Path(settings.vocab)] if settings.vocab else []

    from vaeprobe.engine.pickles import trusting

    if like is not None:
        from vaeprobe.training.like import matching

        model = loading.open_model(str(like), replace(settings, device="cpu"), corpus)
        info = info_of(model)
        inputs += info.files
        if corpus is None:
            columns = {**info.data_columns, **columns}
            corpus = _recorded(model, settings, columns)
        with trusting(settings.trusts_pickles):
            chosen = matching(chosen, model, corpus, size_is_open="size" not in given)
    elif corpus is None:
        raise InputError("No data was given.", f"Type: probe train {chosen.preset} --data FOLDER_OR_FILE")
    elif settings.model or settings.tokenizer:
        raise InputError("--model and --tokenizer describe the --like checkpoint.", "Add --like CHECKPOINT.")
    else:
        vocabulary = read_vocabulary(Path(settings.vocab)) if settings.vocab else None
        chosen = replace(chosen, vocabulary=vocabulary, extra=settings.set)
    check_writable(path, inputs)

    from vaeprobe.engine.devices import pick_device
    from vaeprobe.training import run

    with trusting(settings.trusts_pickles):
        return run.train(
            chosen,
            corpus,
            path,
            device=pick_device(settings.device),
            columns=columns,
            phases=None if phases is None else expanded(phases),
            overwrite=overwrite,
            max_seconds=math.inf if max_minutes is None else 60 * max_minutes,
            watch=watch or (lambda event: None),
        )


def _read(name: str, columns: dict[str, str]) -> Corpus:
    """The corpus under the name that the checkpoint will record."""
    return replace(read_corpus(name, split="train", **columns), source=name)


def _recorded(model: object, settings: Settings, columns: dict[str, str]) -> Corpus:

    info = info_of(model)
    if (name := str(info.data.get("train"))).startswith(NAMED_CORPORA):
        return _read(name, columns)
    corpus = loading.recorded_corpus(model, settings, split="train")
    if corpus is None:
        raise InputError(
            f"{info.path} records no training file that can be found.", "Give its training data with --data."
        )
    return corpus
