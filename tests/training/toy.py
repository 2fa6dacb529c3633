"""Runs small enough to take a fraction of a second."""

from dataclasses import replace

import torch

from vaeprobe.adapters import Source, load_checkpoint
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.settings.options import parse
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.run import train

CORPUS = replace(generated_corpus(train=96, valid=32, test=48), source="generated:reviews")
TOY = {
    "size": "tiny",
    "embedding_size": 6,
    "hidden_size": 8,
    "latent_size": 3,
    "dropout": 0.1,
    "epochs": 2,
    "pretrain_epochs": 1,
    "batch_size": 16,
}
FLAGS = [word for name, value in TOY.items() for word in (f"--{name.replace('_', '-')}", str(value))]


def options(preset="LSTM-last-LSTM", **changes):
    return parse(TrainOptions, {"preset": preset} | TOY | changes)


def trained(out, preset="LSTM-last-LSTM", corpus=CORPUS, **changes):
    train(options(preset, **changes), corpus, out)
    return content(out)


def content(path):
    return torch.load(path, weights_only=True)


def load(path, device="cpu"):
    return load_checkpoint(Source(str(path), path, device=device))


def same_weights(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def write_corpus(folder, splits=("train", "valid", "test")):
    folder.mkdir(parents=True)
    for name in splits:
        (folder / f"{name}.tsv").write_text(
            "".join(f"{row.label}\t{row.text}\n" for row in CORPUS[name].rows)
        )
    return folder
