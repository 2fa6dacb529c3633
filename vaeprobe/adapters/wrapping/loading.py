"""`--model FILE.py:CLASS`: the user's class, filled from a checkpoint and wrapped."""

import sys
from contextlib import redirect_stdout
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vaeprobe.adapters.loading.custom import blamed_on, find
from vaeprobe.adapters.loading.source import COMMON_OPTIONS, Source, read_json
from vaeprobe.adapters.loading.weights import Weights, as_arguments
from vaeprobe.adapters.wrapping import WrappedModel, wrap
from vaeprobe.adapters.wrapping.building import build, parameters_of, typed
from vaeprobe.adapters.wrapping.filling import fill
from vaeprobe.adapters.wrapping.fingerprint import fingerprint
from vaeprobe.adapters.wrapping.keywords import MANUAL, Keywords
from vaeprobe.adapters.wrapping.temporary_state import seeded
from vaeprobe.adapters.wrapping.tokenizer_files import read_tokenizer
from vaeprobe.engine.quiet import quietly
from vaeprobe.protocols import Prior
from vaeprobe.utils.errors import InputError, suggest

PREFIX = "wrap."
KEYWORDS = [field.name for field in fields(Keywords)]
_FUNCTIONS = ("forward", "encode", "decode", "split", "prior")
_LISTS = ("unused_parts", "label_order")
_PRIORS = {"standard": Prior(), "none": None}


def load(source: Source) -> WrappedModel:
    target, name = source.model, source.tokenizer or source.vocab
    assert target is not None
    if name is None:
        raise InputError("--model needs the model's tokenizer.", "Add --tokenizer PATH_OR_NAME.")
    if not all(target.rpartition(":")):
        raise InputError(f"--model {target} names no class.", "Write --model FILE.py:CLASS.")
    tokenizer, files = read_tokenizer(str(name), source)
    decoder_tokenizer, more = (
        read_tokenizer(source.decoder_tokenizer, source) if source.decoder_tokenizer else (None, [])
    )
    files += more
    with blamed_on(f"--model {target}", MANUAL), redirect_stdout(sys.stderr), seeded(0, torch.device("cpu")):
        factory = _found(target, files)  # first, since a pickled model needs its class
        weights, saved = _weights(source)
        keywords, arguments = _split_options(source, factory, files)
        size = len(tokenizer.get_vocab() if hasattr(tokenizer, "get_vocab") else tokenizer)

    def built(seed: int) -> tuple[Any, str]:
        with (
            blamed_on(f"--model {target}", MANUAL),
            redirect_stdout(sys.stderr),
            seeded(seed, torch.device("cpu")),
            quietly(),
        ):
            return build(factory, arguments, saved, None if decoder_tokenizer else size, source.device)

    module, note = built(0)
    if not isinstance(module, nn.Module):
        raise InputError(f"{target} gives a {type(module).__name__}, which is no nn.Module.", MANUAL)
    filled = fill(module, weights, lambda: built(1)[0])
    try:
        model = wrap(
            module.to(source.device).eval(), tokenizer, decoder_tokenizer=decoder_tokenizer, **keywords
        )
    except InputError as error:
        if source.device == "cpu":
            raise
        model = load(replace(source, device="cpu"))  # much code makes its positions and masks on the CPU
        note = f"It runs on the CPU, since it cannot be read on {source.device}: {error.cause}"
        model.info = replace(model.info, warnings=[*model.info.warnings, note])
        return model
    if source.corpus is not None:
        model.learn_width(source.corpus)
    names = " and ".join(filter(None, [str(name), source.decoder_tokenizer]))
    model.info = replace(
        model.info,
        path=source.name,
        sha256=weights.sha256,
        fingerprint=fingerprint(model, (note, sorted(source.options.items()))),
        files=[weights.path, *files],
        vocabulary_certain=False,
        notes=[f"Model: {target}. Tokenizer: {names}.", note, *filled, *weights.notes, *model.info.notes],
    )
    return model


def _found(target: str, files: list[Path]) -> Any:
    module, found = find(target)
    files += [Path(module.__file__)] if module.__file__ else []
    return found


def _weights(source: Source) -> tuple[Weights, dict[str, Any]]:
    """With the settings that were saved in the file, or beside it by `save_pretrained`."""
    if source.path.is_dir():
        files = [
            file
            for name in ("model.safetensors", "pytorch_model.bin")
            if (file := source.path / name).is_file()
        ]
        if files:
            return source.read(files[0]), read_json(source.path / "config.json")
    weights = source.weights
    entries = as_arguments(weights.content)
    saved = (as_arguments(entries.get(name)) for name in ("hparams", "config", "model_args", "model_config"))
    return weights, weights.arguments or next(filter(None, saved), {})


def _split_options(source: Source, factory: Any, files: list[Path]) -> tuple[dict[str, Any], dict[str, str]]:
    """`wrap`'s keywords and the constructor's arguments. A name that both take is the constructor's."""
    keywords: dict[str, Any] = {}
    arguments, parameters = {}, parameters_of(factory)
    for option, text in source.options.items():
        name = option.removeprefix(PREFIX)
        if option in parameters or option not in (*KEYWORDS, *COMMON_OPTIONS, PREFIX + name):
            arguments[option] = text
        elif option in COMMON_OPTIONS:
            continue
        elif name not in KEYWORDS:
            raise InputError(f"--set {option} is not a keyword of wrap.", suggest(name, KEYWORDS))
        elif name in _FUNCTIONS and ":" in text:
            keywords[name] = _found(text, files)
        elif name == "prior" and text.lower() in _PRIORS:
            keywords[name] = _PRIORS[text.lower()]
        elif name in _FUNCTIONS[1:]:
            raise InputError(
                f"--set {option}={text} names nothing in a file.", f"Write {option}=FILE.py:NAME."
            )
        elif name in _LISTS and text.lower() != "false":
            keywords[name] = text.split(",")
        else:
            value = typed(option, text, False if name == "one_by_one" else None)
            keywords[name] = value if isinstance(value, int) else text  # [EOS] and ... are tokens
    return keywords, arguments
