"""What to run on what: checkpoints, settings and data, checked as far as that needs no model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vaeprobe.api import loading
from vaeprobe.api.catalogue import installed, own_options
from vaeprobe.corpus import Corpus, with_training_file
from vaeprobe.protocols import Model
from vaeprobe.results import Run
from vaeprobe.settings import Settings
from vaeprobe.settings.config import Config
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import check_outputs

TEXT_SOURCE = "--text"


@dataclass
class Job:
    command: str
    checkpoints: list[Any]  # names or live adapters; a gate or a comparison may also hold reports
    settings: Settings
    given_corpus: Corpus | None = None
    given_baseline: Model | None = None
    notes: list[str] = field(default_factory=list)  # what was picked for the user
    outputs: list[Path] = field(default_factory=list)  # files to be written, which no input may be
    config: Config = field(default_factory=Config)
    inputs: set[Path] = field(default_factory=set)  # the paths known so far to be read
    text_replaces_corpus: bool = True
    earlier: Run | None = None  # a saved run that the results will be compared with

    @cached_property
    def corpus(self) -> Corpus | None:
        """The data that was asked for; None leaves it to what each checkpoint records."""
        sentences = self._sentences if self.text_replaces_corpus else None
        corpus = self.given_corpus or sentences or loading.open_corpus(self.settings)
        self.protect(corpus.all_files if corpus else [])
        return corpus

    def corpus_for(self, checkpoint: object, model: object) -> Corpus:
        corpus = self.corpus or loading.recorded_corpus(model, self.settings) or self._sentences
        if corpus is None:
            name = checkpoint if isinstance(checkpoint, str) else "CHECKPOINT"
            cause = f"{name or 'the model'} records no {self.settings.split} file that can be found"
            raise InputError(
                f"No data was given, and {cause}." if checkpoint is not None else "No data was given.",
                f"Type: probe {self.command} {f'{name} ' if checkpoint else ''}--data FOLDER_OR_FILE",
            )
        return corpus

    def locate(self, checkpoints: Sequence[Any]) -> None:
        """Refuse whatever is missing now, and not after the models that come before it were measured."""
        if self.corpus is not None:
            self.corpus[self.settings.split]  # splits are read on first use
        loading.locate([name for name in checkpoints if isinstance(name, str)], self.settings)

    def protect(self, inputs: Sequence[Path]) -> None:
        self.inputs.update(inputs)
        check_outputs(self.outputs, inputs)

    @property
    def _sentences(self) -> Corpus | None:
        texts = self.settings.text
        return Corpus.of(TEXT_SOURCE, **{self.settings.split: texts}) if texts else None


def plan(
    command: str,
    checkpoints: Any = None,
    options: Mapping[str, Any] | None = None,
    *,
    config: Config | None = None,
    outputs: Sequence[Path] = (),
) -> Job:
    """Check what can be checked without a model. `options` are fields of `Settings`; `data` may also be
    a `Corpus` or a list of documents, and `baseline` a live language model."""
    options, config = dict(options or {}), config or Config()
    corpus, baseline = _take_corpus(options), _take_baseline(options)
    settings = config.settings(options, own_options())
    probe = next((probe for probe in installed() if probe.name == command.partition(" ")[0]), None)
    needs_model = probe is None or probe.needs_model
    if corpus is not None:
        corpus = corpus if isinstance(corpus, Corpus) else Corpus.of(**{settings.split: corpus})
        corpus = with_training_file(corpus, settings.train)
    notes = [f"Config: {config.path}."] if config.path else []

    models = [as_model(item) for item in as_list(checkpoints)]
    needs_none = not needs_model and (corpus is not None or settings.data is not None)
    if needs_none:
        models = []
    elif not models and config.checkpoints:
        models = list(config.checkpoints)
    elif not models and settings.adapter and ":" in settings.adapter:
        models = [""]  # the user's factory finds its own weights
    elif not models:
        try:
            models = [loading.only_checkpoint_here(command)]
            notes.append(f"Checkpoint: {models[0]}, the only one in this folder.")
        except InputError:
            if needs_model:
                raise
    if settings.group and len(settings.group) != len(models) and not needs_none:
        raise InputError(
            f"There are {len(models)} checkpoints and {len(settings.group)} values of --group.",
            "Give one --group MODEL or --group MODEL/VARIANT for each, in the same order.",
        )

    job = Job(command, models, settings, corpus, baseline, notes, list(outputs), config)
    job.text_replaces_corpus = probe is None or probe.text_replaces_corpus
    named = [Path(name) for name in (*models, config.path) if isinstance(name, str | Path)]
    job.protect([*named, *loading.named_files(settings)])
    return job


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def as_model(given: Any, methods: Sequence[str] = ("encode", "generate")) -> Any:
    """A name as text, or an adapter that has one of the methods."""
    model = os.fspath(given) if isinstance(given, os.PathLike) else given
    if isinstance(model, str) and "\0" in model:
        raise InputError(f"A checkpoint cannot be named {model!r}.", "Check the path.")
    if not isinstance(model, str) and (
        isinstance(model, type) or not any(hasattr(model, name) for name in methods)
    ):
        raise InputError(
            f"A {type(model).__name__} is neither a path nor an adapter.",
            f"Give a path, vaeprobe.wrap(module, tokenizer), or an object with `{methods[0]}` (see docs/adapters.md).",
        )
    return model


def _take_corpus(options: dict[str, Any]) -> Any:
    return options.pop("data") if isinstance(options.get("data"), Corpus | list | tuple) else None


def _take_baseline(options: dict[str, Any]) -> Any:
    named = isinstance(options.get("baseline"), str | os.PathLike | None)
    return None if named else as_model(options.pop("baseline"), ("score",))
