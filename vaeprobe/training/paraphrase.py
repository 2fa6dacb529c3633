"""Training the models of Fu et al. (2019): their sizes, pairs and losses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import isfinite
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vaeprobe.corpus import Row
from vaeprobe.reference_models.paraphrase.bag import TINY, Bag, choose
from vaeprobe.reference_models.paraphrase.content import is_content, target_bag
from vaeprobe.reference_models.paraphrase.layers import real_steps
from vaeprobe.reference_models.paraphrase.network import Paraphraser, Reading
from vaeprobe.reference_models.paraphrase.presets import PRESETS, ParaphraserConfig, Preset
from vaeprobe.training.examples import Batch, Examples, Ragged
from vaeprobe.training.objective import kl_to_prior
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.task import RECIPE_OPTIONS, Recipe, Task
from vaeprobe.training.words import choose_words
from vaeprobe.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Size:
    hidden_size: int
    head_size: int  # with the bias, 32 or 16 columns: widths that matrix kernels are fast at
    tied: bool = True
    vocabulary_size: int | None = 3000
    min_count: int = 1
    max_words: int = 16
    dropout: float
    embedding_deviation: float = 0.25
    weight_deviation: float | None = None  # None keeps torch's own initialisation
    most_pairs: int | None = 200_000  # over all epochs, so that a run takes minutes on any corpus
    recipe: Recipe


SIZES = {
    "tiny": Size(hidden_size=32, head_size=15, dropout=0.0, recipe=Recipe(learning_rate=0.01, epochs=6)),
    "small": Size(hidden_size=64, head_size=31, dropout=0.1, recipe=Recipe(learning_rate=0.006, epochs=10)),
    "paper": Size(
        hidden_size=500,
        head_size=500,
        tied=False,
        vocabulary_size=None,
        min_count=5,
        dropout=0.6,
        embedding_deviation=0.05,
        weight_deviation=0.05,
        most_pairs=None,
        recipe=Recipe(learning_rate=0.0008, schedule="constant", epochs=10, batch_size=100, clip_norm=None),
    ),
}
# What --set may change, with the appendix's values for pairs (Quora) and for larger groups (MSCOCO).
_PAIRS = {
    "bag_size": 11,
    "target_bag_size": 11,
    "source_in_bag": True,
    "bag_embedding": False,
    "copy": False,
    "beta": 0.001,
    "hints": 0.0,
}
_GROUPS = {**_PAIRS, "bag_size": 10, "target_bag_size": 25, "source_in_bag": False}
_VAE_OPTIONS = ("rate", "free_bits", "anneal_epochs", "pretrain_epochs", "latent_size", "embedding_size")


@dataclass(frozen=True, kw_only=True)
class Objective:
    embedding_deviation: float
    weight_deviation: float | None
    most_pairs: int | None  # of one epoch
    target_bag_size: int
    source_in_bag: bool
    beta: float


@dataclass(frozen=True, kw_only=True)
class HintedObjective(Objective):
    """The published bag is a function of the source, which the decoder also reads, so it learns to ignore it."""

    hints: float  # the share of training pairs whose bag gets one word of the target


class Pair(NamedTuple):
    source: list[int]
    target: list[int]  # with the start and end tokens
    bag: list[int]  # what the neighbour heads should predict
    true_bag: list[int]  # the target's own content words


def plan(options: TrainOptions, rows: Sequence[Row]) -> list["ParaphraseTask"]:
    groups = [(row.text, *row.references) for row in rows if row.references]
    if not groups:
        raise _no_groups(options.preset, "training")
    preset = PRESETS[options.preset]
    size = options.applied_to(SIZES[options.size], "hidden_size", "max_words", "dropout")
    switches, notes = _switches(options, preset, _GROUPS if median(map(len, groups)) > 2 else _PAIRS)
    texts = [text for group in groups for text in group]
    words = choose_words(
        options, texts, size=size.vocabulary_size, max_words=size.max_words, min_count=size.min_count
    )
    content_words = sum(map(is_content, words.vocabulary.words))
    if preset.has_bag and not content_words:
        raise InputError(
            f"The vocabulary has no content word, so {options.preset} has nothing to put in a bag.",
            "Give more rows, a larger --vocabulary-size, or a smaller --size.",
        )
    if len(groups) < len(rows):
        notes.append(f"{len(rows) - len(groups):,} training rows have no paraphrase and are left out.")

    recipe, most_pairs = options.applied_to(size.recipe, *RECIPE_OPTIONS), None
    if options.epochs is None and size.most_pairs is not None:
        most_pairs = size.most_pairs
        recipe = replace(recipe, epochs=max(1, min(recipe.epochs, most_pairs // len(texts))))
        if len(texts) > most_pairs:
            notes.append(f"Size {options.size} trains on {most_pairs:,} pairs; with --epochs it takes all.")
    config = ParaphraserConfig(
        preset.latent,
        preset.attends_source,
        vocabulary_size=len(words.vocabulary),
        hidden_size=size.hidden_size,
        head_size=min(size.head_size, size.hidden_size),
        tied=size.tied,
        dropout=size.dropout,
        max_words=size.max_words,
        bag_size=min(switches.pop("bag_size"), max(1, content_words)),
        bag_embedding=switches.pop("bag_embedding"),
        copy=switches.pop("copy"),
    )
    if (hints := switches.pop("hints")) > 1:
        raise InputError(f"--set hints cannot be {hints:g}.", "Give a share from 0 to 1.")
    objective = (partial(HintedObjective, hints=hints) if hints else Objective)(
        embedding_deviation=size.embedding_deviation,
        weight_deviation=size.weight_deviation,
        most_pairs=most_pairs,
        **switches,
    )
    task = ParaphraseTask(
        preset=options.preset,
        config=config,
        objective=objective,
        recipe=recipe,
        words=words,
        notes=[f"{len(groups):,} groups give {len(texts):,} pairs.", *words.notes, *notes],
    )
    return [task]


def _no_groups(preset: str, split: str) -> InputError:
    return InputError(
        f"{preset} learns from paraphrases, and the {split} rows have none.",
        "Give --data with tab-separated groups, Quora's TSV or COCO's captions, or generated:paraphrases.",
    )


def _switches(
    options: TrainOptions, preset: Preset, defaults: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The values of --set, and notes on the options that do not apply to this preset."""
    options.allow_extra(*defaults)
    chosen = {name: _parse(name, text, type(defaults[name])) for name, text in options.extra.items()}
    applies = {
        **dict.fromkeys(["bag_size", "bag_embedding", "copy"], preset.has_bag),
        **dict.fromkeys(["target_bag_size", "source_in_bag"], preset.predicts_bag),
        "beta": preset.latent == "gaussian",
        "hints": preset.weighted_bag,
    }
    notes = [f"--set {name} has no effect on {options.preset}." for name in chosen if not applies[name]]
    values = {**defaults, **{name: value for name, value in chosen.items() if applies[name]}}
    return values, notes + options.notes_on_ignored([*_VAE_OPTIONS, "reset_decoder"])


def _parse(name: str, text: str, kind: type) -> Any:
    text = str(text).strip().lower()
    try:
        if kind is bool:
            return {"true": True, "false": False}[text]
        if isfinite(value := kind(text)) and value >= (1 if kind is int else 0):
            return value
    except (KeyError, ValueError, OverflowError):
        pass
    expected = {bool: "true or false", int: "a whole number of at least 1", float: "a number of at least 0"}
    raise InputError(f"--set {name} cannot be {text!r}.", f"Give {expected[kind]}.")


@dataclass(frozen=True, kw_only=True)
class ParaphraseTask(Task[Paraphraser]):
    config: ParaphraserConfig
    objective: Objective

    def build(self, earlier: Mapping[str, Tensor] | None) -> Paraphraser:
        network = Paraphraser(self.config)
        if (deviation := self.objective.weight_deviation) is not None:
            for name, weight in network.named_parameters():
                nn.init.normal_(weight, std=0 if "bias" in name else deviation)
        nn.init.normal_(network.embed.weight, std=self.objective.embedding_deviation)
        network.content.copy_(torch.tensor(list(map(is_content, self.words.vocabulary.words))))
        return network

    def pairs(self, rows: Sequence[Row]) -> Iterator[Pair]:
        """Each sentence of a group is the source once, and the next one, cyclically, is its target."""
        words = self.words.vocabulary
        content = list(map(is_content, words.words))
        for row in filter(lambda row: row.references, rows):
            group = [self.words.ids(text) for text in (row.text, *row.references)]
            bags = [[word for word in sentence if content[word]] for sentence in group]
            for at, source in enumerate(group):
                others = bags[at + 1 :] + bags[:at]
                barred = () if self.objective.source_in_bag else source
                yield Pair(
                    source or [words.unknown_id],
                    [words.start_id, *group[(at + 1) % len(group)], words.end_id],
                    target_bag(others, self.objective.target_bag_size, without=barred),
                    target_bag(others[:1], self.config.bag_size),
                )

    def examples(self, rows: Sequence[Row], network: Paraphraser, device: str) -> Examples:
        pairs = list(islice(self.pairs(rows), self.objective.most_pairs))
        if not pairs:
            raise _no_groups(self.preset, "validation")
        columns = {name: Ragged([getattr(pair, name) for pair in pairs], device) for name in Pair._fields}
        # Batches agree in both lengths, so hardly any padding reaches a softmax over the vocabulary.
        both = columns["source"].lengths * (self.config.max_words + 3) + columns["target"].lengths
        return Examples(columns, both, device)

    def losses(self, network: Paraphraser, batch: Batch, epoch: float) -> dict[str, Tensor]:
        """Nats a pair: -log p(target), plus the target bag's loss or the β-VAE's KL term."""
        config, target, tokens = self.config, batch["target"], batch["target_lengths"] - 1
        reading = network.read(batch["source"], batch["source_lengths"]) if network.encoder else None
        latent: Bag | Tensor | None = None
        shown, penalty = {}, torch.zeros((), device=target.device)
        if reading and config.latent == "gaussian":
            mean, logvar = network.posterior(reading)
            latent = mean + (logvar / 2).exp() * torch.randn_like(mean)
            rate = kl_to_prior(mean, logvar).sum(1)
            shown["rate"] = rate.mean()
            penalty = self.objective.beta * (rate * tokens).mean()  # β weighs it against one token's loss
        if reading and config.predicts_bag:
            latent, penalty = self._predict_bag(network, reading, batch)
            shown["bag"] = penalty
        if config.has_bag and not config.weighted_bag:
            ids = batch["true_bag"]
            latent = Bag(ids, real_steps(batch["true_bag_lengths"], ids.shape[1]).float())
        losses = network.losses(network.start(reading, latent), target)
        sequence = (losses * real_steps(tokens, losses.shape[1])).sum(1).mean()
        return {"loss": sequence + penalty, "paraphrase": sequence, **shown}

    def _predict_bag(self, network: Paraphraser, reading: Reading, batch: Batch) -> tuple[Bag, Tensor]:
        """The chosen bag, and the negative log-likelihood of the target bag."""
        neighbours, wanted, k = network.neighbours(reading), batch["bag"], self.config.bag_size
        noise = torch.rand_like(neighbours.mixture) if self.config.latent == "gumbel" else None
        ids = choose(neighbours.mixture, k, noise)
        weights = neighbours.mixture_at(torch.cat([ids, wanted], dim=1))
        losses = -weights[:, k:].clamp_min(TINY).log() * real_steps(batch["bag_lengths"], wanted.shape[1])
        bag = Bag(ids, weights[:, :k])
        if isinstance(self.objective, HintedObjective) and network.training:
            bag = _with_hints(bag, batch["true_bag"], batch["true_bag_lengths"], self.objective.hints)
        return bag, losses.sum(1).mean()


def _with_hints(bag: Bag, words: Tensor, counts: Tensor, share: float) -> Bag:
    """One more slot, which in `share` of the rows holds one of the target's `words` that the bag lacks. It gets
    the heaviest word's weight, as a word that a user adds does."""
    lacking = real_steps(counts, words.shape[1]) & (words[:, :, None] != bag.ids[:, None]).all(2)
    draws, picks = (torch.rand(words.shape, device=words.device) * lacking).max(1, keepdim=True)
    given = (draws > 0) & (torch.rand_like(draws) < share)
    weights = bag.weights.detach().amax(1, keepdim=True) * given
    return Bag(torch.cat([bag.ids, words.gather(1, picks)], 1), torch.cat([bag.weights, weights], 1))
