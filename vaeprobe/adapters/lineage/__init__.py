"""Checkpoints from the code of He et al. (2019), Li et al. (2019) and Bosc & Vincent (2020)."""

from dataclasses import asdict, replace
from typing import Any, cast

from vaeprobe.adapters.lineage import architecture
from vaeprobe.adapters.lineage.log import TrainingLog, find_log
from vaeprobe.adapters.lineage.pooling import infer_pooling
from vaeprobe.adapters.lineage.vocabulary import FoundVocabulary, find_vocabulary
from vaeprobe.adapters.reference import ReferenceAdapter
from vaeprobe.adapters.source import Source, sample_texts
from vaeprobe.files import digest
from vaeprobe.protocols import ModelInfo
from vaeprobe.reference_models.config import Pooling, VaeConfig

FAMILY = "he-li-bosc"
OPTIONS = ("pooling", "fix_var", "enc_reverse", "skip_first_word")
_DATA_FIELDS = {"train": "train_data", "valid": "val_data", "test": "test_data"}
_HYPERPARAMETERS = ("target_kl", "kl_start", "warm_up", "lr", "opt", "aggressive")


def detects(source: Source) -> bool:
    keys = source.weights.tensors.keys()
    return (
        "encoder.embed.weight" in keys or {"embed.weight", "lstm.weight_hh_l0", "pred_linear.weight"} <= keys
    )


def load(source: Source) -> ReferenceAdapter:
    source.allow_options(OPTIONS)
    weights = source.weights
    config = architecture.read_shapes(weights)
    architecture.build(config, weights)  # unknown keys matter more than a missing vocabulary
    log = find_log(source.path)
    arguments = log.arguments if log else {}
    if log:
        architecture.check_log_fits(log, config)
    config = architecture.with_hidden_options(config, source, arguments)
    words = find_vocabulary(source, log, config.vocabulary_size)
    data = {name: path for name, key in _DATA_FIELDS.items() if (path := source.locate(arguments.get(key)))}
    pooling, pooling_notes = _pooling(source, config, log, words)
    config = replace(config, pooling=pooling)

    seed = arguments.get("seed")
    log_note = (
        f"Settings: {log.path}."
        if log
        else "No log was found: fix_var, enc_reverse and skip_first_word are off unless given with --set."
    )
    info = ModelInfo(
        family=FAMILY,
        device=source.device,
        regularised=not (arguments.get("kl_start") == 0 and arguments.get("warm_up") == 0),
        path=source.name,
        sha256=weights.sha256,
        fingerprint=digest(FAMILY, weights.sha256, words.vocabulary.sha256, asdict(config), repr(arguments)),
        files=[source.path, words.path, *([log.path] if log else [])],
        data=data,
        architecture=_describe(config, arguments),
        hyperparameters={"d": config.latent_size, "hidden": config.decoder_size}
        | {
            key: arguments[key]
            for key in _HYPERPARAMETERS
            if isinstance(arguments.get(key), int | float | str)
        },
        seed=seed if isinstance(seed, int) else None,
        vocabulary_certain=words.certain,
        notes=[*weights.notes, log_note, words.note, *pooling_notes],
    )
    return ReferenceAdapter(architecture.build(config, weights), words.vocabulary, info)


def _pooling(
    source: Source, config: VaeConfig, log: TrainingLog | None, words: FoundVocabulary
) -> tuple[Pooling, list[str]]:
    candidates = architecture.possible_poolings(config)
    if given := source.choice("pooling", candidates):
        return cast(Pooling, given), [f"Pooling: {given}, as given."]
    if len(candidates) == 1:
        return candidates[0], []
    if log:
        return architecture.logged_pooling(log, config), []
    folder = source.path.absolute().parent.name
    if (named := architecture.named_pooling(folder)) and named in candidates:
        return named, [f"Pooling: {named}, from the folder's name ({folder})."]

    def adapter_with(pooling: Pooling) -> ReferenceAdapter:
        network = architecture.build(replace(config, pooling=pooling), source.weights)
        return ReferenceAdapter(network, words.vocabulary, ModelInfo(device=source.device))

    texts = sample_texts(source.corpus)
    pooling, note = infer_pooling(source.name, candidates, adapter_with, texts, source.trust_vocab)
    return pooling, [note]


def _describe(config: VaeConfig, arguments: dict[str, Any]) -> str:
    """The paper's name for the model, as far as the files show it."""
    if config.encoder is None:
        return "LSTM-LM"
    parts = ["BoW" if config.encoder == "bow" else "LSTM", config.pooling]
    parts.append("Uni" if config.decoder == "unigram" else "LSTM")
    if arguments.get("load_encoder"):
        parts.append("PreLM" if arguments.get("freeze_encoder_exc") else "pretrained")
    elif arguments.get("load_path"):
        parts.append("PreUni" if arguments.get("freeze_encoder") else "PreAE")
        if not arguments.get("reset_dec") and not arguments.get("freeze_encoder"):
            parts.append("no-reset")
    if arguments.get("fb") == 2:
        parts.append("per-component")
    flags = {
        "reversed": config.reverse,
        "skip-first": config.skip_first_word,
        "told-length": config.length_code,
    }
    return "-".join([*parts, *(name for name, on in flags.items() if on)])
