"""From names and settings to models and corpora."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

from vaeprobe.api.catalogue import own_options
from vaeprobe.api.options import Options
from vaeprobe.corpus import NAMED_CORPORA, Corpus, corpus_from_files, read_corpus, with_training_file
from vaeprobe.protocols import Model, info_of
from vaeprobe.settings import PATHS, Settings
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import expanded
from vaeprobe.utils.progress import stage


@checked
def load(checkpoint: str | Path, **settings: Unpack[Options]) -> Model:
    """Read a checkpoint, run folder or `ref:PRESET` as an adapter.

    Takes the settings that shape loading: `model`, `tokenizer`, `decoder_tokenizer`, `vocab`, `adapter`,
    `set`, `device`, `allow_pickle`, `trust_checkpoint`, `trust_remote_code`, and `data` where a vocabulary or a
    pooling must be worked out from text.
    """
    parsed = Settings.parse(settings, own=own_options())
    model = open_model(os.fspath(checkpoint), parsed, open_corpus(parsed))
    from vaeprobe.api.weight_changes import remember

    remember(model)
    return model


def open_corpus(settings: Settings) -> Corpus | None:
    if settings.data is None:
        return None
    return read_corpus(settings.data, train=settings.train, split=settings.split, **_columns(settings))


def recorded_corpus(model: object, settings: Settings, split: str | None = None) -> Corpus | None:
    """The data that a model carries, or that its run recorded."""
    info, split = info_of(model), split or settings.split
    columns = _columns(settings, info.data_columns)
    if isinstance(carried := getattr(model, "corpus", None), Corpus):
        return with_training_file(carried, settings.train, **columns)
    if named := next((str(path) for path in info.data.values() if str(path).startswith(NAMED_CORPORA)), None):
        return read_corpus(named, train=settings.train, split=split, **columns)
    if split not in info.data:
        return None
    return corpus_from_files(info.data, train=settings.train, **columns)


def prepared(model: object, corpus: Corpus, split: str) -> Corpus:
    """A wrapped model may need the rows' labels, or their lengths."""
    from vaeprobe.adapters.wrapping import WrappedModel

    return model.prepared(corpus, split) if isinstance(model, WrappedModel) else corpus


def files_of(model: object) -> list[Path]:
    """What a model was read from, and the data that it records."""
    info = info_of(model)
    try:
        return [*info.files, *corpus_from_files(info.data).all_files]
    except InputError:  # a missing shard matters only when the data is used
        return [*info.files, *info.data.values()]


def named_files(settings: Settings) -> list[Path]:
    """The paths among the settings, and the files of a classifier's folder."""
    named = {name: expanded(value) for name in PATHS if (value := getattr(settings, name))}
    classifier = named.get("classifier")
    return [*named.values(), *(classifier.glob("*") if classifier and os.path.isdir(classifier) else ())]  # noqa: PTH112


def locate(checkpoints: Sequence[str], settings: Settings) -> None:
    """Find the models that a job names, without reading any."""
    from vaeprobe.adapters import FAMILIES, Source
    from vaeprobe.adapters.loading.locating import resolve

    names = list(checkpoints) if settings.adapter in (None, *FAMILIES) else []  # a factory takes any name
    for name in filter(None, [*names, *[settings.baseline] * (settings.baseline != "self")]):
        resolve(Source(name, Path(name)))


def open_model(name: str, settings: Settings, corpus: Corpus | None) -> Model:
    with stage(f"Loading {name or settings.adapter}"):
        from vaeprobe.adapters import load_checkpoint
        from vaeprobe.adapters.loading.source import Source
        from vaeprobe.engine.devices import pick_device
        from vaeprobe.engine.pickles import trusting

        source = Source(
            name=name,
            path=Path(name),
            vocab=Path(settings.vocab) if settings.vocab else None,
            options=settings.set,
            corpus=corpus,
            device=pick_device(settings.device),
            allow_pickle=settings.allow_pickle,
            trust_remote_code=settings.trust_remote_code,
            model=settings.model,
            tokenizer=settings.tokenizer,
            decoder_tokenizer=settings.decoder_tokenizer,
        )
        with trusting(settings.trusts_pickles):
            return cast(Model, load_checkpoint(source, settings.adapter))


def open_baseline(settings: Settings, corpus: Corpus | None) -> Model:
    """Without the options that describe the model itself."""
    own = {name: value for name, value in settings.set.items() if name == "trust_vocab"}
    plain = replace(settings, adapter=None, model=None, tokenizer=None, decoder_tokenizer=None, set=own)
    return open_model(settings.baseline, plain, corpus)


def only_checkpoint_here(command: str) -> str:
    from vaeprobe.adapters import checkpoints_in

    found = [path.name for path in checkpoints_in(Path())]
    if len(found) == 1:
        return found[0]
    here = f"this folder holds {len(found)} ({', '.join(found[:5])})" if found else "this folder holds none"
    raise InputError(
        f"No checkpoint was named or configured, and {here}.",
        f"Type: probe {command} {found[0] if found else 'path/to/model.pt'}",
    )


def _columns(settings: Settings, recorded: Any = None) -> dict[str, str | None]:
    return {
        name: getattr(settings, name) or (recorded or {}).get(name)
        for name in ("text_column", "label_column")
    }
