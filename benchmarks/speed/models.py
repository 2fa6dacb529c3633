"""A model of the paper's size that writes real sentences, without hours of training."""

from dataclasses import asdict, replace
from pathlib import Path

import torch

from vaeprobe import ModelInfo
from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.reference_models.families import TEXT_VAE
from vaeprobe.reference_models.native import NativeFile
from vaeprobe.reference_models.vae import TextVae
from vaeprobe.reference_models.vocabulary import Vocabulary

EMBEDDING, HIDDEN, WORDS = 200, 512, 8411
UNLIKELY = -25.0


def widened(model: ReferenceAdapter) -> ReferenceAdapter:
    """The trained model inside a network of the paper's size.

    The added units have small random weights and the added words are unlikely, so the outputs stay as long as
    the original's, while every matrix is dense and costs what a trained one would.
    """
    small = model.network
    sizes = {
        "embedding_size": EMBEDDING,
        "encoder_size": HIDDEN,
        "decoder_size": HIDDEN,
        "vocabulary_size": WORDS,
    }
    sizes = {name: max(size, getattr(small.config, name)) for name, size in sizes.items()}
    torch.manual_seed(0)
    large = TextVae(replace(small.config, output_bias=True, **sizes))
    weights, known = large.state_dict(), len(model.vocabulary)
    for value in weights.values():
        value.uniform_(-1e-3, 1e-3)
    weights["decoder.output.bias"][known:] = UNLIKELY
    for name, source in small.state_dict().items():
        target = weights[name]
        if ".lstm." in name:  # four gates, one after another
            source, target = source.unflatten(0, (4, -1)), target.unflatten(0, (4, -1))
        if name == "decoder.lstm.weight_ih_l0":  # z follows the embedding
            code = source[..., small.config.embedding_size :]
            target[:, : code.shape[1], large.config.embedding_size :] = code
            source = source[..., : small.config.embedding_size]
        target[tuple(map(slice, source.shape))] = source
    words = [
        *model.vocabulary.words,
        *(f"<added {number}>" for number in range(known, sizes["vocabulary_size"])),
    ]
    return ReferenceAdapter(large, Vocabulary(words), ModelInfo(device=model.info.device), model.split_words)


def save(model: ReferenceAdapter, path: Path) -> None:
    """As a native checkpoint, which every release reads."""
    NativeFile(
        family=TEXT_VAE,
        preset="LSTM-last-LSTM-PreAE",
        config=asdict(model.network.config),
        vocabulary=model.vocabulary.words,
        tokenization="spaces",
        weights={name: value.cpu() for name, value in model.network.state_dict().items()},
        data={},
        columns={},
        settings={},
        key="widened",
        history=[],
        devices=["cpu"],
        versions={},
    ).save(path)
