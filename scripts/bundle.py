"""Retrain the weights behind `ref:PRESET`: python scripts/bundle.py [NAME ...]"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # the checkout need not be installed

from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.corpus.generated_paraphrases import generated_paraphrases
from vaeprobe.reference_models import presets
from vaeprobe.reference_models.families import BUNDLE
from vaeprobe.reference_models.paraphrase.presets import PRESETS as PARAPHRASERS
from vaeprobe.settings.options import parse
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.run import train
from vaeprobe.utils.errors import suggest

# A generated sentence holds about 20 nats: 3 in its first word, and 3 in its topic and sentiment. At this
# rate a model must choose among them. What it chooses varies with the seed (see docs/training.md).
SHARED = {"rate": 5.0, "seed": 1}

# Each file's name, and its options besides `size="tiny"`.
MODELS: dict[str, dict[str, Any]] = {
    **{name: {"preset": name, **SHARED} for name in presets.PRESETS},
    # At the tiny size, unigram pretraining finds the topic and stops there. This one also finds the sentiment.
    "BoW-max-LSTM-PreUni": {
        "preset": "BoW-max-LSTM-PreUni",
        **SHARED,
        "embedding_size": 96,
        "pretrain_epochs": 12,
    },
    # At the tiny size, a last state is slow to learn to hold the text, and the decoder goes without it.
    "AE": {"preset": "AE", **SHARED, "hidden_size": 80, "epochs": 12},
    "LSTM-last-LSTM-PreAE": {
        "preset": "LSTM-last-LSTM-PreAE",
        **SHARED,
        "hidden_size": 80,
        "pretrain_epochs": 12,
    },
    "LSTM-last-LSTM-ELBO": {"preset": "LSTM-last-LSTM", **SHARED, "rate": 0.0},
    **{name: {"preset": name, "extra": {"source_in_bag": "true"}} for name in PARAPHRASERS},
}


def train_bundled(name: str, folder: Path, device: str, **overrides: Any) -> Path:
    options = parse(TrainOptions, {"size": "tiny", **MODELS[name], **overrides})
    corpus = replace(generated_corpus(), source="generated:reviews")
    if options.preset in PARAPHRASERS:
        corpus = generated_paraphrases()
    return train(options, corpus, folder / f"{name}.pt", device=device).path


def main(names: Annotated[list[str] | None, typer.Argument()] = None, device: str = "cpu") -> None:
    """Train the named models, or all, and put them into the package."""
    for name in names or ():
        if name not in MODELS:
            raise typer.BadParameter(f"{name!r} is not bundled. {suggest(name, MODELS)}")
    torch.set_num_threads(1)  # sums are then taken in the same order on any number of cores
    BUNDLE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for name in names or MODELS:
            print(shutil.copy(train_bundled(name, Path(folder), device), BUNDLE), flush=True)


if __name__ == "__main__":
    typer.run(main)
