"""A plain T5 or BART, or another sequence-to-sequence model, as a deterministic autoencoder."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from types import SimpleNamespace
from typing import Any

import torch

from vaeprobe.adapters.loading.hub import Pretrained
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.source import Source, sample_texts
from vaeprobe.adapters.transformer import LatentDecoder, PooledEncoder, TransformerAdapter
from vaeprobe.engine.search import walk
from vaeprobe.protocols import Design
from vaeprobe.utils.errors import InputError

FAMILY = "seq2seq"
TRIED_TEXTS, TRIED_WORDS = 8, 12
WRITTEN_BACK = 0.8  # of the words, in order
_PLAIN_TEXTS = (
    "The train left before we reached the station.",
    "She keeps two goats behind her house.",
    "It rained all week.",
)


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
            "If it is a part of your own model, name that model's class with --model (see docs/own-model.md).",
        )
    tokenizer, model = base.tokenizer(), base.model("AutoModelForSeq2SeqLM")
    info = replace(
        provenance(source, FAMILY, base.identity),
        regularised=False,
        files=base.files,
        architecture=config.model_type,
        notes=[
            f"{base} is read as a deterministic autoencoder: its decoder attends to every encoder state, "
            "and their mean stands in for z."
        ],
    )
    decoder = LatentDecoder(model, tokenizer)
    _check_start(source, model, tokenizer, decoder.start_ids)
    adapter = TransformerAdapter(PooledEncoder(model.get_encoder(), tokenizer), decoder, info)
    if warning := _rewrites(adapter, sample_texts(source.corpus)[:TRIED_TEXTS] or _PLAIN_TEXTS):
        adapter.info = replace(
            adapter.info, warnings=[warning], doubts={"decoding": warning}, design=Design(trainable=False)
        )
    return adapter


@torch.no_grad()
def _rewrites(adapter: TransformerAdapter, texts: Sequence[str]) -> str | None:
    """Most such models were trained to translate, summarise or fill gaps."""
    texts = [" ".join(text.split()[:TRIED_WORDS]) for text in texts]
    space = replace(adapter.token_space, max_steps=min(adapter.token_space.max_steps, 4 * TRIED_WORDS))
    brief: Any = SimpleNamespace(start=adapter.start, step=adapter.step, token_space=space)
    outputs = list(map(adapter.detokenize, walk(brief, adapter.encode(texts).mean, texts)))
    read, written = ([re.findall(r"\w+", text.casefold()) for text in side] for side in (texts, outputs))
    shares = [SequenceMatcher(None, a, b).ratio() for a, b in zip(read, written, strict=True)]
    if (share := sum(shares) / len(shares)) >= WRITTEN_BACK:
        return None
    worst = shares.index(min(shares))
    return (
        f"This model is no autoencoder: it writes back {share:.0%} of its input's words. For "
        f"{texts[worst][:60]!r} it writes {outputs[worst][:60]!r}. Only the probes of its encoder say what z holds."
    )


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
