"""The network that a state dict and its log describe."""

import math
import re
from dataclasses import replace
from typing import Any, cast

from vaeprobe.adapters.families.lineage.log import TrainingLog
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.loading.weights import Weights, filled
from vaeprobe.reference_models.config import LENGTH_CODE_SIZES, Pooling, VaeConfig
from vaeprobe.reference_models.vae import TextVae
from vaeprobe.utils.errors import InputError

_LOGGED_SIZES = {"ni": "embedding_size", "nz": "latent_size", "dec_nh": "decoder_size"}
_CLASS_WEIGHTS = ("decoder.loss.weight", "loss.weight")  # all ones
_MODEL_TYPE = re.compile(r"(?:^|_)(?:lstm|bow)_(?:pool_)?(max|avg)(?:_|$)")


def read_shapes(weights: Weights) -> VaeConfig:
    """All that the tensors show. They cannot tell last, max and average pooling apart."""
    keys = weights.tensors
    if "lstm.weight_hh_l0" in keys:
        words, embedding = weights.shape("embed.weight")
        return VaeConfig(
            vocabulary_size=words,
            encoder=None,
            embedding_size=embedding,
            decoder_size=weights.shape("lstm.weight_hh_l0")[1],
            latent_size=0,
            output_bias="pred_linear.bias" in keys,
        )
    if not any(key.startswith("decoder.") for key in keys):
        raise InputError(
            f"{weights.path} has an encoder but no decoder: it is a fine-tuned classifier, not a VAE.",
            "Use the model.pt of the VAE run that it started from.",
        )
    words, embedding = weights.shape("encoder.embed.weight")
    bow, unigram = "encoder.transform.weight" in keys, "decoder.first_layer.weight" in keys
    outputs, pooled = weights.shape("encoder.transform.weight" if bow else "encoder.linear.weight")
    width = embedding if bow else weights.shape("encoder.lstm.weight_hh_l0")[1]
    hidden, code = weights.shape("decoder.first_layer.weight" if unigram else "decoder.trans_linear.weight")
    codes = {size: name for name, size in LENGTH_CODE_SIZES.items()}
    return VaeConfig(
        vocabulary_size=words,
        encoder="bow" if bow else "lstm",
        pooling="max_avg" if pooled == 2 * width else "max" if bow else "last",
        decoder="unigram" if unigram else "lstm",
        embedding_size=embedding,
        encoder_size=width,
        decoder_size=hidden,
        latent_size=outputs // 2,
        output_bias="decoder.pred_linear.bias" in keys or "decoder.pred_layer.bias" in keys,
        length_code=None if unigram else codes.get(code - outputs // 2),
    )


def possible_poolings(config: VaeConfig) -> list[Pooling]:
    if config.pooling == "max_avg" or config.encoder is None:
        return [config.pooling]
    return ["max", "avg"] if config.encoder == "bow" else ["last", "max", "avg"]


def check_log_fits(log: TrainingLog, config: VaeConfig) -> None:
    """A log left by another run would silently give the wrong pooling."""
    for key, field in _LOGGED_SIZES.items():
        logged, actual = log.arguments.get(key), getattr(config, field)
        if isinstance(logged, int) and logged != actual and (key != "nz" or config.encoder):
            raise InputError(
                f"{log.path} says {key}={logged}, but the weights have {actual}: it is another run's log.",
                "Put the run's own log there, or move this one away.",
            )


def logged_pooling(log: TrainingLog, config: VaeConfig) -> Pooling:
    arguments = log.arguments
    if config.encoder == "bow":
        pooling = str(arguments.get("enc_type")).removesuffix("_pool")
    elif "pooling" in arguments:
        pooling = arguments["pooling"] or "last"
    else:  # He's and Li's code has no pooling at all
        pooling = named_pooling(str(arguments.get("model_type", ""))) or "last"
    if pooling not in possible_poolings(config):
        raise InputError(
            f"{log.path} gives the pooling as {pooling!r}, which these weights cannot have.",
            f"Put the run's own log there, or add --set pooling={'|'.join(possible_poolings(config))}.",
        )
    return pooling


def named_pooling(name: str) -> Pooling | None:
    """The pooling in a model type or a run folder's name, such as fs_fb1_8_wu0_lstm_max_nz16_sd1."""
    match = _MODEL_TYPE.search(name.lower().replace("-", "_"))
    return cast(Pooling, match[1]) if match else None


def with_hidden_options(config: VaeConfig, source: Source, arguments: dict[str, Any]) -> VaeConfig:
    """Apply the options that leave no trace in the weights: from --set, else from the log, else off."""

    def flag(name: str) -> bool:
        given = source.flag(name)
        return bool(arguments.get(name)) if given is None else given

    variance = source.options.get("fix_var", arguments.get("fix_var") or -1)
    try:
        fixed = float(variance)
    except (TypeError, ValueError, OverflowError):
        fixed = math.nan
    if not math.isfinite(fixed):
        raise InputError(
            f"fix_var is {variance!r}, not a number.", "Give it as --set fix_var=0.1, or -1 for off."
        )
    return replace(
        config,
        fixed_variance=fixed if fixed > 0 else None,
        reverse=flag("enc_reverse") and config.encoder == "lstm",
        skip_first_word=flag("skip_first_word") and config.encoder == "bow",
    )


def build(config: VaeConfig, weights: Weights) -> TextVae:
    if config.encoder is None:
        renames = {"decoder.": "", "decoder.output.": "pred_linear."}
    else:
        renames = {
            "encoder.posterior.": "encoder.transform." if config.encoder == "bow" else "encoder.linear.",
            "decoder.first_cell.": "decoder.trans_linear.",
            "decoder.hidden.": "decoder.first_layer.",
            "decoder.output.": "decoder.pred_layer."
            if config.decoder == "unigram"
            else "decoder.pred_linear.",
        }
    return filled(lambda: TextVae(config), weights, renames, ignored=_CLASS_WEIGHTS)
