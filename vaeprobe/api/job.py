"""What to run on what: checkpoints, settings and data, resolved into one study per checkpoint."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vaeprobe.api import loading
from vaeprobe.config import Config
from vaeprobe.corpus import Corpus
from vaeprobe.errors import InputError
from vaeprobe.files import check_outputs
from vaeprobe.settings import Settings

if TYPE_CHECKING:
    from vaeprobe.probe.study import Study


@dataclass
class Job:
    command: str
    checkpoints: list[Any]  # names, or live adapters
    settings: Settings
    given_corpus: Corpus | None = None
    given_baseline: Any = None
    notes: list[str] = field(default_factory=list)  # what was picked for the user
    outputs: list[Path] = field(default_factory=list)  # files to be written, which no input may be
    config: Config = field(default_factory=Config)
    inputs: set[Path] = field(default_factory=set)  # the paths known so far to be read

    @cached_property
    def corpus(self) -> Corpus | None:
        """The data that was asked for; None leaves it to what each checkpoint records."""
        corpus = self.given_corpus or loading.open_corpus(self.settings)
        self.protect(corpus.all_files if corpus else [])
        return corpus

    def studies(self) -> Iterator["Study"]:
        """One at a time, so that only one model is in memory."""
        from vaeprobe.probe.precision import rounded
        from vaeprobe.probe.study import Study
        from vaeprobe.protocols import info_of

        baseline = self.given_baseline
        recorded: dict[str, Corpus] = {}  # seeds of one run share their files
        for checkpoint in self.checkpoints or [None]:
            model = self._model(checkpoint)
            corpus = self.corpus or loading.recorded_corpus(model, self.settings)
            if corpus is None:
                name = checkpoint if isinstance(checkpoint, str) else "CHECKPOINT"
                cause = f"{name or 'the model'} records no {self.settings.split} file that can be found"
                raise InputError(
                    f"No data was given, and {cause}." if checkpoint is not None else "No data was given.",
                    f"Type: probe {self.command} {f'{name} ' if checkpoint else ''}--data FOLDER_OR_FILE",
                )
            if corpus.files and self.corpus is None:
                corpus = recorded.setdefault(repr((corpus.files, info_of(model).data_columns)), corpus)
            if baseline is None and self.settings.baseline != "self":
                own = {name: value for name, value in self.settings.set.items() if name == "trust_vocab"}
                settings = replace(self.settings, adapter=None, set=own)
                baseline = loading.open_model(self.settings.baseline, settings, corpus)
            self.protect([*corpus.all_files, *loading.files_of(model), *info_of(baseline).files])
            yield rounded(Study(model, corpus, self.settings, baseline))

    def protect(self, inputs: Sequence[Path]) -> None:
        self.inputs.update(inputs)
        check_outputs(self.outputs, inputs)

    def _model(self, checkpoint: Any) -> Any:
        if isinstance(checkpoint, str):
            return loading.open_model(checkpoint, self.settings, self.corpus)
        return checkpoint


def plan(
    command: str,
    checkpoints: Any = None,
    options: dict[str, Any] | None = None,
    *,
    config: Config | None = None,
    outputs: Sequence[Path] = (),
) -> Job:
    """Check what can be checked without a model. `options` are fields of `Settings`; `data` may also be
    a `Corpus` or a list of documents, and `baseline` a live language model."""
    options, config = dict(options or {}), config or Config()
    corpus, baseline = _take_corpus(options), _take_baseline(options)
    settings = config.settings(options)
    if corpus is not None:
        corpus = corpus if isinstance(corpus, Corpus) else Corpus.of(**{settings.split: corpus})
        corpus = loading.with_training_file(corpus, settings.train)
    notes = [f"Config: {config.path}."] if config.path else []

    given = (
        checkpoints if isinstance(checkpoints, list | tuple) else [] if checkpoints is None else [checkpoints]
    )
    models = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in given]
    for model in models:
        if not isinstance(model, str) and not any(hasattr(model, name) for name in ("encode", "generate")):
            raise InputError(
                f"A {type(model).__name__} is neither a path nor an adapter.",
                "Give a path, or an object with `encode` (see docs/adapters.md).",
            )
    needs_none = command == "dataset" and (corpus is not None or settings.data is not None)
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
            if command != "dataset":
                raise
    if settings.group and len(settings.group) != len(models) and not needs_none:
        raise InputError(
            f"There are {len(models)} checkpoints and {len(settings.group)} values of --group.",
            "Give one --group MODEL or --group MODEL/VARIANT for each, in the same order.",
        )

    job = Job(command, models, settings, corpus, baseline, notes, list(outputs), config)
    named = [Path(name) for name in (*models, config.path) if isinstance(name, str | Path)]
    job.protect([*named, *loading.named_files(settings)])
    return job


def _take_corpus(options: dict[str, Any]) -> Any:
    return options.pop("data") if isinstance(options.get("data"), Corpus | list | tuple) else None


def _take_baseline(options: dict[str, Any]) -> Any:
    return None if isinstance(options.get("baseline"), str | os.PathLike | None) else options.pop("baseline")
