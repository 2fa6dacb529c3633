"""Training the models of Bosc & Vincent (2020): their sizes, phases and losses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from vaeprobe.corpus import Row
from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.decoders import UnigramDecoder
from vaeprobe.reference_models.presets import PRESETS, Preset
from vaeprobe.reference_models.vae import TextVae
from vaeprobe.training.cross_entropy import summed_cross_entropy
from vaeprobe.training.examples import Batch, Examples, Ragged
from vaeprobe.training.objective import Objective, kl_to_prior, unigram_loss
from vaeprobe.training.options import DEFAULT_LATENT_SIZE, DEFAULT_RATE, TrainOptions
from vaeprobe.training.task import RECIPE_OPTIONS, Recipe, Task
from vaeprobe.training.words import Words, choose_words
from vaeprobe.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Size:
    embedding_size: int
    hidden_size: int
    latent_size: int = DEFAULT_LATENT_SIZE
    vocabulary_size: int | None = 2000
    max_words: int = 256
    dropout: float
    weight_range: float = 0.08
    embedding_range: float = 0.3
    output_bias: bool = False  # of an LSTM decoder; a unigram decoder has one unless the user says otherwise
    recipe: Recipe
    pretrain_epochs: int


SIZES = {
    "tiny": Size(
        embedding_size=24,
        hidden_size=48,
        dropout=0.0,
        recipe=Recipe(learning_rate=0.01, epochs=6),
        pretrain_epochs=6,
    ),
    "small": Size(
        embedding_size=64,
        hidden_size=128,
        dropout=0.2,
        recipe=Recipe(learning_rate=0.004, epochs=4),
        pretrain_epochs=2,
    ),
    "paper": Size(
        embedding_size=200,
        hidden_size=512,
        vocabulary_size=None,
        dropout=0.5,
        weight_range=0.01,
        embedding_range=0.1,
        output_bias=True,
        recipe=Recipe(optimizer="sgd", learning_rate=0.5, schedule="paper", plateau_from=16, epochs=200),
        pretrain_epochs=200,
    ),
}
# What stored runs may have been begun with. They are finished as they began.
_EARLIER_SIZES = SIZES | {
    "paper": replace(
        SIZES["paper"],
        output_bias=False,
        recipe=Recipe(optimizer="sgd", learning_rate=0.5, schedule="plateau", epochs=100),
        pretrain_epochs=100,
    )
}
_SIZE_OPTIONS = ("embedding_size", "hidden_size", "latent_size", "max_words", "dropout", "pretrain_epochs")
_LEARNING_RATES = {"adam": 0.001, "sgd": 0.5}


def plan(options: TrainOptions, rows: Sequence[Row], *, earlier_recipe: bool = False) -> list["VaeTask"]:
    options.allow_extra()
    if options.free_bits == "none" and options.rate:
        raise InputError("--free-bits none is the plain ELBO, which has no --rate.", "Give only one of them.")
    preset = PRESETS[options.preset]
    size = options.applied_to((_EARLIER_SIZES if earlier_recipe else SIZES)[options.size], *_SIZE_OPTIONS)
    recipe = size.recipe
    if options.optimizer not in (None, recipe.optimizer):
        recipe = replace(recipe, learning_rate=_LEARNING_RATES[options.optimizer])
    recipe = options.applied_to(recipe, *RECIPE_OPTIONS)
    texts = [row.text for row in rows]
    words = choose_words(options, texts, size=size.vocabulary_size, max_words=size.max_words)
    notes = [*words.notes, *options.notes_on_ignored(preset.ignores)]
    samples = not earlier_recipe and (preset.deterministic or preset.pretraining == "PreAE")
    last = replace(_task(preset, options, size, recipe, words, samples), notes=notes)
    if preset.first_phase is None:
        return [last]
    pretraining = replace(recipe, epochs=size.pretrain_epochs)
    return [_task(preset.first_phase, options, size, pretraining, words, samples), last]


def _task(
    preset: Preset, options: TrainOptions, size: Size, recipe: Recipe, words: Words, autoencoder_samples: bool
) -> "VaeTask":
    if preset.encoder is None and recipe.schedule == "paper":  # the authors' script for it is another
        recipe = replace(recipe, schedule="plateau", plateau_from=1)
    usual_bias = size.output_bias or preset.decoder == "unigram"
    config = VaeConfig(
        vocabulary_size=len(words.vocabulary),
        encoder=preset.encoder,
        pooling=preset.pooling,
        decoder=preset.decoder,
        embedding_size=size.embedding_size,
        encoder_size=size.hidden_size,
        decoder_size=size.hidden_size,
        latent_size=size.latent_size if preset.encoder else 0,
        dropout=size.dropout,
        output_bias=usual_bias if options.output_bias is None else options.output_bias,
        deterministic=preset.deterministic,
    )
    keeps_decoder = preset.pretraining == "PreAE" and not options.reset_decoder
    objective = Objective(
        inherits="PreAE-no-reset" if keeps_decoder else preset.pretraining,
        weight_range=size.weight_range,
        embedding_range=size.embedding_range,
        max_words=size.max_words,
        autoencoder_samples=autoencoder_samples,
    )
    if preset.variational:
        objective = replace(objective, anneal_epochs=options.anneal_epochs or 0.0)
        if options.free_bits != "none" and options.rate != 0:
            rate = options.rate or DEFAULT_RATE
            objective = replace(objective, rate=rate, free_bits=options.free_bits or "delta")
    return VaeTask(
        preset=preset.name,
        config=config,
        objective=objective,
        recipe=recipe,
        words=words,
    )


@dataclass(frozen=True, kw_only=True)
class VaeTask(Task[TextVae]):
    config: VaeConfig
    objective: Objective

    def build(self, earlier: Mapping[str, Tensor] | None) -> TextVae:
        network = TextVae(self.config)
        for name, weight in network.named_parameters():
            bound = self.objective.embedding_range if ".embed." in name else self.objective.weight_range
            nn.init.uniform_(weight, -bound, bound)
        if earlier is None:
            return network
        encoder = network.encoder
        assert encoder is not None
        match self.objective.inherits:
            case "PreAE-no-reset":
                network.load_state_dict(earlier)
            case "PreAE" | "PreUni":
                encoder.load_state_dict(_part(earlier, "encoder."))
                encoder.requires_grad_(self.objective.inherits == "PreAE")
            case "PreLM":
                for name in ("embed", "lstm"):
                    encoder.get_submodule(name).load_state_dict(_part(earlier, f"decoder.{name}."))
                    encoder.get_submodule(name).requires_grad_(False)
        return network

    def examples(self, rows: Sequence[Row], network: TextVae, device: str) -> Examples:
        start, end = self.words.vocabulary.start_id, self.words.vocabulary.end_id
        ids = Ragged([[start, *self.words.ids(row.text), end] for row in rows], device)
        examples = Examples({"ids": ids}, ids.lengths, device)
        encoder = network.encoder
        if encoder is None or encoder.embed.weight.requires_grad:
            return examples
        groups = examples.groups(4 * self.recipe.batch_size)
        pooled = [
            encoder.represent(batch["ids"], batch["ids_lengths"]) for batch, _ in examples.batches(groups)
        ]
        places = torch.from_numpy(np.argsort(np.concatenate(groups))).to(device)
        return replace(examples, columns={"ids": ids, "pooled": torch.cat(pooled)[places]})

    def losses(self, network: TextVae, batch: Batch, epoch: float) -> dict[str, Tensor]:
        ids, lengths = batch["ids"], batch["ids_lengths"]
        encoder = network.encoder
        if encoder is None:
            no_latent = torch.zeros(len(ids), 0, device=ids.device)
            return {"loss": _reconstruction(network, no_latent, ids, lengths)}
        pooled = batch["pooled"] if "pooled" in batch else encoder.represent(ids, lengths)
        mean, logvar = (part.float() for part in encoder.gaussian(pooled))
        if self.config.deterministic and not self.objective.autoencoder_samples:
            return {"loss": _reconstruction(network, mean, ids, lengths)}
        deviation = (logvar / 2).exp()
        reconstruction = _reconstruction(network, mean + deviation * torch.randn_like(mean), ids, lengths)
        if self.config.deterministic:  # nothing opposes a narrow posterior, so σ falls towards 0
            return {"loss": reconstruction, "sigma": deviation.mean()}
        kl = kl_to_prior(mean, logvar)
        # Validation takes the plain ELBO. Only stored runs have "plateau" here, whose best loss has the floor.
        is_plain = epoch == math.inf and self.recipe.schedule != "plateau"
        charged = kl.sum(1) if is_plain else self.objective.penalty(kl, epoch)
        return {
            "loss": reconstruction + charged.mean(),
            "reconstruction": reconstruction,
            "rate": kl.sum(1).mean(),
        }


def _reconstruction(network: TextVae, z: Tensor, ids: Tensor, lengths: Tensor) -> Tensor:
    """The mean loss of a document, for ids `<s> w1..wn </s>` [batch, steps + 1]."""
    decoder = network.decoder
    targets = ids[:, 1:]
    real = torch.arange(1, ids.shape[1], device=ids.device) < lengths[:, None]
    if isinstance(decoder, UnigramDecoder):
        return unigram_loss(decoder, z, targets, real)
    features = decoder(z, ids[:, :-1], lengths - 1).flatten(0, 1)
    return summed_cross_entropy(decoder.output, features, targets.flatten(), real.flatten()) / len(ids)


def _part(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
