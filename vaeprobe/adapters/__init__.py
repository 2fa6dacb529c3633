"""Reading checkpoints. Each family is a module with `load(source)` and a way to recognise its files."""

from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from vaeprobe.adapters.loading import custom
from vaeprobe.adapters.loading.fit import judge_fit, measure_fit
from vaeprobe.adapters.loading.locating import checkpoints_in, resolve
from vaeprobe.adapters.loading.source import Source, sample_texts
from vaeprobe.adapters.loading.state_dicts import OPTION as WEIGHT_SET, twin_prefixes
from vaeprobe.corpus import corpus_from_files
from vaeprobe.engine.devices import true_float32
from vaeprobe.protocols import Encoder, info_of, why_not
from vaeprobe.protocols.labels import any_label
from vaeprobe.utils.errors import InputError, ProbeError, suggest
from vaeprobe.utils.files import digest

__all__ = ["FAMILIES", "Source", "checkpoints_in", "identify", "load_checkpoint"]

# In the order of detection: first each family's `detects_layout`, from names alone, then each `detects`,
# from the file's content.
FAMILIES = {
    "native": "vaeprobe.adapters.families.native",
    "he-li-bosc": "vaeprobe.adapters.families.lineage",
    "sentence-vae": "vaeprobe.adapters.families.sentence_vae",
    "shen": "vaeprobe.adapters.families.shen",
    "optimus": "vaeprobe.adapters.families.optimus",
    "langvae": "vaeprobe.adapters.families.langvae",
    "calm": "vaeprobe.adapters.families.calm",
    "cola": "vaeprobe.adapters.families.cola",
    "ld4lg": "vaeprobe.adapters.families.ld4lg",
    "cosmos": "vaeprobe.adapters.families.cosmos",
    "sonar": "vaeprobe.adapters.families.sonar",
    "moses": "vaeprobe.adapters.families.moses",
    "sentence-embedder": "vaeprobe.adapters.families.embedder",
    "causal-lm": "vaeprobe.adapters.families.causal",
    "seq2seq": "vaeprobe.adapters.families.seq2seq",
    "saved-outputs": "vaeprobe.adapters.families.saved",
}
OWN_MODEL = "vaeprobe.adapters.wrapping.loading"
FEW_TEXTS = 16  # enough for a tokenizer that the user has named


@true_float32()
def load_checkpoint(source: Source, adapter: str | None = None) -> Encoder:
    """`adapter` is a family, an installed adapter's name or `module:factory`; by default it is detected."""
    if source.model is not None and adapter is not None:
        raise InputError("--model and --adapter both say how to read the checkpoint.", "Give one of them.")
    if (source.tokenizer or source.decoder_tokenizer) and source.model is None:
        raise InputError("--tokenizer goes with --model.", "Add --model FILE.py:CLASS, or use --vocab FILE.")
    if adapter is not None and adapter not in FAMILIES:
        return _with_common_options(custom.load(source, _factory_named(adapter)), source)
    if not source.name:
        raise InputError("No checkpoint is named.", "Give the path of a weights file or a run folder.")
    source = resolve(source)
    model = import_module(OWN_MODEL if source.model else FAMILIES[adapter or _detect(source)]).load(source)
    if WEIGHT_SET in source.options and not source.files_read:
        raise InputError(
            f"{source.name} has no sets of weights to pick from.", f"Leave out --set {WEIGHT_SET}."
        )
    return _checked(_with_common_options(model, source), source)


def identify(source: Source, adapter: str | None = None) -> tuple[str | None, list[str]]:
    """The family and whatever else the files show, for a checkpoint that cannot be loaded."""
    family, notes = None, []
    if source.model is None and (adapter is None or adapter in FAMILIES):
        with suppress(ProbeError):
            source = resolve(source)
            family = adapter or _detect(source)
            notes = [f"Read from {source.path}."]
            if describe := getattr(import_module(FAMILIES[family]), "describe", None):
                notes += describe(source)
    return family, notes


def _factory_named(adapter: str) -> str:
    if ":" in adapter or adapter.endswith(".py"):
        return adapter
    installed = custom.registered()
    if adapter not in installed:
        raise InputError(
            f"There is no adapter named {adapter!r}.",
            f"{suggest(adapter, [*FAMILIES, *installed])} For your own, write my_module:factory.",
        )
    return installed[adapter]


def _detect(source: Source) -> str:
    for test in ("detects_layout", "detects"):
        for name, module in FAMILIES.items():
            if (detects := getattr(import_module(module), test, None)) and detects(source):
                return name
    content = source.weights.content
    keys = source.weights.tensors or (content if isinstance(content, dict) else ())
    fix = "Name its class: --model FILE.py:CLASS --tokenizer PATH_OR_NAME (see docs/own-model.md)."
    if twins := twin_prefixes(source.weights.tensors):
        fix = (
            f"If {' and '.join(twins[:4])} are copies of one model, pick one: --set {WEIGHT_SET}=NAME. {fix}"
        )
    raise InputError(
        f"{source.name} is of no known family (its first keys: "
        f"{', '.join(map(str, list(keys)[:4])) or 'none'}).",
        fix,
    )


def _with_common_options(model: Any, source: Source) -> Encoder:
    info = info_of(model)
    if source.flag("encoder_only"):
        reason = "only the encoder was asked for (--set encoder_only=true)"
        model.info = replace(info, unavailable={**info.unavailable, "score": reason, "decode": reason})
    elif (steps := source.count("max_steps")) and hasattr(model, "token_space"):
        limit = getattr(model, "step_limit", None)
        model.token_space = replace(model.token_space, max_steps=min(steps, limit or steps))
        model.info = replace(info, fingerprint=info.fingerprint and digest(info.fingerprint, steps))
    assert isinstance(model, Encoder)
    return model


def _checked(model: Any, source: Source) -> Encoder:
    """Try a doubtful vocabulary on some text: the run's own where it can be found, since other text fits worse."""
    info = info_of(model)
    certain = info.vocabulary_certain or source.trust_vocab
    if not (certain or why_not(model, "score")) and (
        texts := _own_texts(model) or sample_texts(source.corpus)
    ):
        with any_label():
            judge_fit(measure_fit(model, texts[:FEW_TEXTS] if source.model else texts), source.name, certain)
    assert isinstance(model, Encoder)
    return model


def _own_texts(model: Encoder) -> list[str]:
    info = info_of(model)
    files = {name: path for name, path in info.data.items() if Path(path).is_file()}
    with suppress(InputError):  # a recorded file that cannot be read matters only if it is evaluated
        return sample_texts(corpus_from_files(files, **info.data_columns) if files else None)
    return []
