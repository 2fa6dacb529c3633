"""What word-level models with an RNN decoder share: finding the vocabulary, scoring and stepping."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from vaeprobe.adapters.families.common.word_level import BATCH_TOKENS, WordLevelAdapter
from vaeprobe.adapters.loading.source import Source
from vaeprobe.protocols import Design, ModelInfo, Posterior, States, Targets
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.padding import pad
from vaeprobe.reference_models.inference import shift_right, target_losses
from vaeprobe.reference_models.vocabulary import UNKNOWN, Vocabulary
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import digest, is_file


class WordTable(Vocabulary):
    """Another project's vocabulary. It gives both directions, since in some real files two words share an id."""

    def __init__(self, path: Path, index: dict[str, int], words: list[str], start: str) -> None:
        self.path, self.index, self.words = path, index, words
        self.start_id, self.end_id, self.unknown_id = index[start], index["<eos>"], index[UNKNOWN]
        self.fingerprint = digest(index, words)


def find_table(
    source: Source, nearby: Iterable[Path], read: Callable[[Path], WordTable], size: int, usual_name: str
) -> WordTable:
    """The vocabulary given with --vocab, or else the first nearby one of the right size."""
    fix = f"Give the run's {usual_name} with --vocab FILE."
    errors = []
    for path in [source.vocab] if source.vocab else filter(is_file, nearby):
        try:
            table = read(path)
        except InputError as error:
            errors.append(InputError(error.cause, fix))
            continue
        if len(table) == size:
            return table
        cause = f"The vocabulary {path} has {len(table):,} entries, the weights {size:,}."
        errors.append(InputError(cause, fix))
    if errors:
        raise errors[0]
    raise InputError(f"{source.name} has {size:,} words but no vocabulary: no {usual_name} is near it.", fix)


class RecurrentVae(nn.Module, ABC):
    """The encoder and the decoder both read the start token and the words. States are batch-first."""

    @abstractmethod
    def read(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Posterior]:
        """The encoder's states [batch, steps, components] and the posterior."""

    @abstractmethod
    def first_state(self, z: Tensor) -> Any: ...

    @abstractmethod
    def advance(self, state: Any, ids: Tensor) -> tuple[Tensor, Any]:
        """Feed ids [batch, steps]. Returns features [batch, steps, hidden] and the next state."""

    @property
    @abstractmethod
    def output(self) -> nn.Linear: ...


def run_packed(rnn: nn.RNNBase, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Any]:
    """The outputs and final state of a batch-first RNN that never reads padding."""
    outputs, final = rnn(pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False))
    return pad_packed_sequence(outputs, batch_first=True)[0], final


class RecurrentAdapter(WordLevelAdapter):
    def __init__(
        self,
        network: RecurrentVae,
        table: WordTable,
        info: ModelInfo,
        split_words: Callable[[str], list[str]] = str.split,
        max_words: int | None = None,
    ) -> None:
        super().__init__(table, split_words, max_words)
        self.network = network.to(info.device).eval()
        self.info = replace(
            info,
            batch_tokens=scaled(BATCH_TOKENS, info.device),
            design=Design("recurrent", "last"),
        )

    def encode(self, texts: Sequence[str]) -> Posterior:
        return self._read(texts)[1]

    def states(self, texts: Sequence[str]) -> States:
        values, _, lengths = self._read(texts)
        steps = torch.arange(values.shape[1], device=values.device)
        return States(values, torch.where(steps < lengths[:, None], steps, -1), lengths - 1)

    @torch.no_grad()
    def score(self, z: Tensor, targets: Targets) -> Tensor:
        inputs = shift_right(targets.ids, self.vocabulary.start_id)
        features, _ = self.network.advance(self.network.first_state(z), inputs)
        real = (torch.arange(inputs.shape[1]) < targets.lengths[:, None]).to(z.device)
        losses = z.new_zeros(real.shape)
        losses[real] = target_losses(self.network.output, features[real], targets.ids[real][:, None])[:, 0]
        return losses

    @torch.no_grad()
    def start(self, z: Tensor, sources: Sequence[str]) -> Any:
        return self.network.first_state(z)

    @torch.no_grad()
    def step(self, state: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        features, state = self.network.advance(state, tokens[:, None])
        return self.network.output(features[:, 0]), state

    @torch.no_grad()
    def _read(self, texts: Sequence[str]) -> tuple[Tensor, Posterior, Tensor]:
        ids, lengths = pad([[self.vocabulary.start_id, *self.tokenize(text).ids[:-1]] for text in texts])
        return *self.network.read(ids.to(self.info.device), lengths), lengths.to(self.info.device)
