"""A model's outputs on some rows, beside their sources, references and bags."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from vaeprobe.corpus import Row, hash64
from vaeprobe.engine.checks import require_shape
from vaeprobe.probe.paraphrase.scores import Words, bleu
from vaeprobe.protocols.bags import BagModel
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Estimate
from vaeprobe.study import Study

Bag = dict[str, float]  # each word's weight, heaviest first


@dataclass
class Trial:
    study: Study
    rows: Sequence[Row]
    method: str
    draw: int = 0  # which sample of z; 0 is the one that the other probes see

    @cached_property
    def bag_model(self) -> BagModel | None:
        return self.study.model if isinstance(self.study.model, BagModel) else None

    @cached_property
    def inputs(self) -> list[Row]:
        """The rows as the model gets them. Another text or sample has another key, to keep caches apart."""
        cheats = self.bag_model is not None and self.bag_model.reads_reference
        if not cheats and not self.draw:
            return list(self.rows)
        return [
            row._replace(
                key=hash64(f"{row.key} paraphrase {self.draw}"),
                text=row.references[0] if cheats and row.references else row.text,
            )
            for row in self.rows
        ]

    @cached_property
    def sources(self) -> list[Words]:
        return [self.study.model_words(row.text) for row in self.rows]

    @cached_property
    def references(self) -> list[list[Words]]:
        return [[self.study.model_words(text) for text in row.references] for row in self.rows]

    @cached_property
    def outputs(self) -> list[Words]:
        return [self.study.model_words(text) for text in self.study.reconstructions(self.inputs, self.method)]

    @cached_property
    def z(self) -> Tensor:
        return self.study.latents(self.inputs)

    @cached_property
    def bag_index(self) -> dict[str, int]:
        """The component of z that stands for each word."""
        assert self.bag_model is not None
        return {word: index for index, word in enumerate(self.bag_model.bag_words) if word is not None}

    @cached_property
    def bags(self) -> list[Bag]:
        assert self.bag_model is not None
        words = self.bag_model.bag_words
        z = require_shape("the bags", self.z, (len(self.rows), len(words)))
        found: list[Bag] = [{} for _ in self.rows]
        for (row, index), weight in zip((z > 0).nonzero().tolist(), z[z > 0].tolist(), strict=True):
            if (word := words[index]) is not None:
                found[row][word] = weight
        return [dict(sorted(bag.items(), key=lambda entry: -entry[1])) for bag in found]

    def as_z(self, bags: Sequence[Bag]) -> Tensor:
        z = self.z.new_zeros(len(bags), self.z.shape[1])
        for row, bag in zip(z, bags, strict=True):
            row[[self.bag_index[word] for word in bag]] = z.new_tensor(list(bag.values()))
        return z

    def outputs_with(self, bags: dict[int, Bag]) -> list[Words]:
        """What is written for some rows, by their index, when only their bags change."""
        texts = self.study.decode(
            self.as_z(list(bags.values())), [self.inputs[at] for at in bags], self.method
        )
        return [self.study.model_words(text) for text in texts]

    def bleu(self, outputs: Sequence[Words], references: Sequence[Sequence[Words]]) -> dict[int, Estimate]:
        """Over --unit. Texts are kept as the model's words, since those are what a bag holds."""
        units = self.study.unit.of
        return bleu(list(map(units, outputs)), [list(map(units, own)) for own in references])

    def add_share(self, findings: Findings, name: str, counts: Sequence[tuple[int, int]], empty: str) -> None:
        """A share of words, pooled over each row's (part, whole). `empty` says why there may be none."""
        parts, wholes = zip(*counts, strict=True)
        if any(wholes):
            findings.add(f"paraphrase.{name}", statistics.ratio(parts, wholes).within(0, 1), self.rows)
        else:
            findings.skipped[f"paraphrase.{name}"] = empty
