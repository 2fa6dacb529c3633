"""Checkpoints from ChunyuanLI/Optimus (Li et al. 2020): a BERT encoder and a GPT-2 decoder."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.adapters.families.optimus.layout import PART, Half, read_step, steps_in
from vaeprobe.adapters.families.optimus.networks import build_decoder, build_encoder
from vaeprobe.adapters.families.optimus.settings import has_unit_variance, latent_paths, refuse_conditional
from vaeprobe.adapters.loading.hub import Pretrained
from vaeprobe.adapters.loading.provenance import provenance, recorded_splits
from vaeprobe.adapters.loading.size_limits import built_for
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.transformer import LatentDecoder, PooledEncoder, TransformerAdapter
from vaeprobe.engine.quiet import quietly
from vaeprobe.protocols import Posterior
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.progress import stage

FAMILY = "optimus"
OPTIONS = ("latent", "encoder_tokenizer", "decoder_tokenizer", "encoder_heads", "decoder_heads")
_SPECIALS = {"pad_token": "<PAD>", "bos_token": "<BOS>", "eos_token": "<EOS>"}  # added in this order
_STOCK_TOKENIZERS = {28996: "bert-base-cased", 30522: "bert-base-uncased", 50260: "gpt2"}


class _UnitVariance(nn.Module):
    """`use_deterministic_connect`, which despite its name still samples, with log-variance 0."""

    def __init__(self, projection: nn.Linear) -> None:
        super().__init__()
        self.projection = projection

    def forward(self, pooled: Tensor) -> Posterior:
        mean = self.projection(pooled).chunk(2, dim=-1)[0]
        return Posterior(mean, torch.zeros_like(mean))


def detects_layout(source: Source) -> bool:
    path = source.path.absolute()
    if path.is_dir():
        return bool(PART.fullmatch(path.name) or steps_in(path))
    return bool(PART.fullmatch(path.parent.name))


def detects(source: Source) -> bool:
    return any(key.endswith("transformer.linear_emb.weight") for key in source.weights.tensors)


def load(source: Source) -> TransformerAdapter:
    source.allow_options(OPTIONS)
    with stage(f"Loading {source.name}"), quietly():
        saved = read_step(source)
        with built_for(saved.encoder.weights.path):
            bert, head = build_encoder(saved.encoder, source)
        with built_for(saved.decoder.weights.path):
            gpt2, added, memory = build_decoder(saved.decoder, source, head.out_features // 2)
    arguments = saved.arguments
    refuse_conditional(source, arguments)
    paths = latent_paths(source, arguments)
    words = _find_tokenizer(source, arguments, "encoder", saved.encoder, bert.config.vocab_size)
    pieces = _find_tokenizer(source, arguments, "decoder", saved.decoder, gpt2.config.vocab_size)
    lowers = bool(arguments.get("do_lower_case"))  # it overrides the vocabulary's own default
    reader = words.tokenizer("BertTokenizerFast", **({"do_lower_case": lowers} if arguments else {}))
    writer = pieces.tokenizer("GPT2TokenizerFast")
    writer.add_special_tokens(_SPECIALS)
    for tokenizer, origin, model in ((reader, words, bert), (writer, pieces, gpt2)):
        if len(tokenizer) != model.config.vocab_size:
            raise InputError(
                f"The tokenizer {origin.name} has {len(tokenizer):,} entries, the weights "
                f"{model.config.vocab_size:,}.",
                f"Name the run's own with --set {'en' if model is bert else 'de'}coder_tokenizer=NAME.",
            )

    unit_variance = has_unit_variance(arguments)
    regularised = bool(arguments.get("beta", 1) != 0)
    notes = [*saved.notes, f"z enters as {' and '.join(paths)}. Tokenizers: {words} and {pieces}."]
    if unit_variance:
        notes.append("The log-variance is fixed at 0 (use_deterministic_connect).")
    if not regularised:
        notes.append("The KL weight was 0 when this step was saved.")
    configs = (bert.config.to_diff_dict(), gpt2.config.to_diff_dict())
    decisive = (configs, words.identity, pieces.identity, paths, lowers, unit_variance, regularised)
    info = replace(
        provenance(source, FAMILY, saved.sha256, *decisive, seed=arguments.get("seed")),
        regularised=regularised,
        files=saved.files,
        data=recorded_splits(source, arguments, train="train_data_file", test="eval_data_file"),
        architecture=f"Optimus-{'-'.join(paths)}",
        hyperparameters={"d": added.in_features}
        | {
            key: float(arguments[key])
            for key in ("beta", "dim_target_kl")
            if isinstance(arguments.get(key), float)
        },
        notes=notes,
    )
    encoder = PooledEncoder(bert, reader, _UnitVariance(head) if unit_variance else head, "pooler")
    decoder = LatentDecoder(
        gpt2,
        writer,
        embedding=added if "embedding" in paths else None,
        key_values=memory if "memory" in paths else None,
        prefix_space=True,
    )
    return TransformerAdapter(encoder, decoder, info)


def _find_tokenizer(
    source: Source, arguments: dict[str, Any], side: str, half: Half, size: int
) -> Pretrained:
    option = f"{side}_tokenizer"
    if half.folder and option not in source.options and any(half.folder.glob("vocab.*")):
        return Pretrained(str(half.folder), half.folder, None)
    name = arguments.get(f"{side}_tokenizer_name") or arguments.get(f"{side}_model_name_or_path")
    return Pretrained.find(name or _STOCK_TOKENIZERS.get(size), source, option)
