"""A plain T5 or BART, or another sequence-to-sequence model, as a deterministic autoencoder."""

from typing import Any

import torch

from vaeprobe.adapters.hub import Pretrained
from vaeprobe.adapters.source import Source
from vaeprobe.adapters.transformer import LatentDecoder, PooledEncoder, TransformerAdapter
from vaeprobe.protocols import ModelInfo
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import digest

FAMILY = "seq2seq"


def detects_layout(source: Source) -> bool:
    return "model_type" in source.config


def load(source: Source) -> TransformerAdapter:
    source.allow_options([])
    base = Pretrained.named_by(source)
    config = base.config()
    if not config.is_encoder_decoder:
        raise InputError(
            f"{source.name} is a {config.model_type} model, not an encoder with a decoder such as T5 "
            "or BART.",
            "To use it as one half of a VAE, see TransformerAdapter in docs/adapters.md.",
        )
    tokenizer, model = base.tokenizer(), base.model("AutoModelForSeq2SeqLM")
    info = ModelInfo(
        family=FAMILY,
        device=source.device,
        regularised=False,
        path=source.name,
        sha256=base.identity,
        fingerprint=digest(FAMILY, base.identity),
        files=base.files,
        architecture=config.model_type,
        notes=[
            f"{base} is read as a deterministic autoencoder: its decoder attends to every encoder state, "
            "and their mean stands in for z."
        ],
    )
    decoder = LatentDecoder(model, tokenizer)
    _check_start(source, model, tokenizer, decoder.start_ids)
    return TransformerAdapter(PooledEncoder(model.get_encoder(), tokenizer), decoder, info)


def _check_start(source: Source, model: Any, tokenizer: Any, start_ids: list[int]) -> None:
    """mBART and PLBART train from the target's last token, a language code, whatever the config says."""
    shift = getattr(model, "prepare_decoder_input_ids_from_labels", None)
    if shift and getattr(model.config, "pad_token_id", None) is not None:  # it raises without one
        trained = shift(torch.tensor([tokenizer("a")["input_ids"]]))[0, : len(start_ids)].tolist()
        if trained != start_ids:
            raise InputError(
                f"In training, the decoder of {source.name} starts from the token ids {trained}, but its "
                f"config gives {start_ids}.",
                "Correct decoder_start_token_id in config.json, or wrap the model and pass --adapter.",
            )
