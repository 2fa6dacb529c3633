"""Checkpoints from the code of He et al. (2019), Li et al. (2019) and Bosc & Vincent (2020)."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, cast

from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.adapters.families.lineage import architecture, descendants
from vaeprobe.adapters.families.lineage.log import TrainingLog, find_log
from vaeprobe.adapters.families.lineage.pooling import infer_pooling
from vaeprobe.adapters.families.lineage.vocabulary import find_vocabulary
from vaeprobe.adapters.loading.provenance import provenance, recorded_splits
from vaeprobe.adapters.loading.source import Source, sample_texts
from vaeprobe.protocols import ModelInfo
from vaeprobe.reference_models.config import Pooling, VaeConfig
from vaeprobe.reference_models.presets import Preset
from vaeprobe.utils.errors import InputError

FAMILY = "he-li-bosc"
OPTIONS = ("pooling", "fix_var", "enc_reverse", "skip_first_word", "label_in_text", *descendants.OPTIONS)
_HYPERPARAMETERS = (
    "target_kl",
    "kl_start",
    "warm_up",
    "lr",
    "opt",
    "aggressive",
    "gamma",
    "delta_rate",
    "beta",
)
_OFF_AT = {"fix_var": -1, "iw_train_nsamples": -1, "cycle": 0, "p_drop": 0}  # listed only when they are on


def detects(source: Source) -> bool:
    keys = source.weights.tensors.keys()
    return (
        "encoder.embed.weight" in keys or {"embed.weight", "lstm.weight_hh_l0", "pred_linear.weight"} <= keys
    )


def describe(source: Source) -> list[str]:
    """What the files show, even if the model cannot be loaded."""
    weights = source.weights
    config = architecture.read_shapes(weights)
    kinds = {descendants.FLOW: "a flow (IAF) posterior", descendants.BATCH_NORM: "a batch norm on the mean"}
    extras = [kind for prefix, kind in kinds.items() if weights.under(prefix).tensors]
    flow = weights.tensors.get(f"{descendants.FLOW}0.sigmoid_arg_bias")
    log = _find_log(source)
    origin = "DU-VAE" if log and "delta_rate" in log.arguments else "BN-VAE or DU-VAE"
    latent_size = config.latent_size if flow is None else flow.numel()
    return [
        f"Network: {config.encoder or 'no'} encoder, {config.decoder} decoder, "
        f"{config.vocabulary_size:,} words, latent size {latent_size}.",
        *([f"It descends from He's code ({origin}), with {' and '.join(extras)}."] if extras else []),
        f"Settings: {log.path}."
        if log
        else "No log was found, so the pooling is unknown: --data tries each, or give --set pooling=NAME.",
    ]


def load(source: Source) -> ReferenceAdapter:
    source.allow_options(OPTIONS)
    descendants.refuse_flow(source)
    weights = source.weights.without(descendants.BATCH_NORM)
    config = architecture.read_shapes(weights)
    architecture.build(config, weights)  # unknown keys matter more than a missing vocabulary
    log = _find_log(source)
    arguments = log.arguments if log else {}
    if log:
        architecture.check_log_fits(log, config)
    config = architecture.with_hidden_options(config, source, arguments)
    adjustment = descendants.find_adjustment(source, arguments, config.latent_size)
    words = find_vocabulary(source, log, config.vocabulary_size)
    if words.labels_are_words and not source.flag("label_in_text"):
        raise InputError(
            f"Training read each label of {words.path} as its text's first word, so {source.name} gives too high "
            "a loss to texts without one.",
            "Give texts that start with their label, with --label-column none and --set label_in_text=true.",
        )

    def adapter_with(pooling: Pooling, info: ModelInfo | None = None) -> ReferenceAdapter:
        network = architecture.build(replace(config, pooling=pooling), weights)
        info = info or ModelInfo(device=source.device)
        if adjustment is None:
            return ReferenceAdapter(network, words.vocabulary, info)
        return descendants.AdjustedAdapter(network, words.vocabulary, info, adjustment)

    pooling, pooling_notes = _pooling(source, config, log, adapter_with, adjustment is not None)
    config = replace(config, pooling=pooling)

    log_note = (
        f"Settings: {log.path}."
        if log
        else "No log was found: fix_var, enc_reverse and skip_first_word are off unless given with --set, "
        "and it is taken to be a VAE, not an autoencoder, a DU-VAE or a delta-VAE, which only a log shows."
    )
    decisive = (words.vocabulary.sha256, asdict(config), repr(arguments), adjustment and adjustment.floor)
    info = replace(
        provenance(source, FAMILY, weights.sha256, *decisive, seed=arguments.get("seed")),
        regularised=_has_kl_term(arguments),
        files=[source.path, words.path, *([log.path] if log else [])],
        data=recorded_splits(source, arguments, train="train_data", valid="val_data", test="test_data"),
        architecture=_paper_name(config, arguments) + (f"-{adjustment.name}" if adjustment else ""),
        hyperparameters={"d": config.latent_size, "hidden": config.decoder_size}
        | {
            key: arguments[key]
            for key in (*_HYPERPARAMETERS, *_OFF_AT)
            if isinstance(arguments.get(key), int | float | str) and arguments[key] != _OFF_AT.get(key)
        },
        vocabulary_certain=words.certain,
        notes=[
            *weights.notes,
            log_note,
            words.note,
            *pooling_notes,
            *([adjustment.note] if adjustment else []),
        ],
    )
    return adapter_with(pooling, info)


def _has_kl_term(arguments: dict[str, Any]) -> bool:
    """Every script logs kl_start and warm_up, but each weights the KL in its own way."""
    if "beta" in arguments:  # Li's text_beta.py, which uses neither
        return bool(arguments["beta"] != 0)
    if "delta_rate" in arguments:  # DU-VAE, where no warm-up means weight 1
        return True
    warm_up = arguments.get("warm_up")
    return not (arguments.get("kl_start") == 0 and isinstance(warm_up, int | float) and warm_up <= 0)


def _find_log(source: Source) -> TrainingLog | None:
    """The log, or else the same arguments saved beside the state dict."""
    saved = source.weights.arguments
    return find_log(source) or (
        TrainingLog(source.path, saved) if {"nz", "enc_type"} <= saved.keys() else None
    )


def _pooling(
    source: Source,
    config: VaeConfig,
    log: TrainingLog | None,
    adapter_with: Callable[[Pooling], ReferenceAdapter],
    descendant: bool,
) -> tuple[Pooling, list[str]]:
    candidates = architecture.possible_poolings(config)
    if given := source.choice("pooling", candidates):
        return cast(Pooling, given), [f"Pooling: {given}, as given."]
    if len(candidates) == 1:
        return candidates[0], []
    if log:
        return architecture.logged_pooling(log, config), []
    if descendant and config.encoder == "lstm":
        return "last", []  # their code has no other
    folder = source.path.absolute().parent.name
    if (named := architecture.named_pooling(folder)) and named in candidates:
        return named, [f"Pooling: {named}, from the folder's name ({folder})."]
    texts = sample_texts(source.corpus)
    pooling, note = infer_pooling(source.name, candidates, adapter_with, texts, source.trust_vocab)
    return pooling, [note]


def _paper_name(config: VaeConfig, arguments: dict[str, Any]) -> str:
    """The paper's name for the model, as far as the files show it."""
    parts = [Preset(config.encoder, config.pooling, config.decoder).name]
    if config.encoder is None:
        return parts[0]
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
