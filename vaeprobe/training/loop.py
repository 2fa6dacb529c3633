"""The optimisation of one phase.

All noise is seeded by the step's number, so a run that is stopped and resumed takes the same steps as one
left alone. The device is only waited for when losses are read, once in many steps.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.corpus import Row, hash64
from vaeprobe.training.examples import Batch
from vaeprobe.training.task import Task

READ_EVERY_STEPS = 100
READ_EVERY_SECONDS = 0.5
PATIENCE = 2
HALVINGS = 4

Weights = dict[str, Tensor]


class DivergedError(Exception):
    """The loss or a weight is no longer finite."""


@dataclass
class Position:
    """How far a phase has come. With the weights and the optimiser's state, it is all that resuming needs."""

    epoch: int = 0  # epochs done
    batch: int = 0  # batches done in the next one
    seen: int = 0
    sums: dict[str, float] = field(default_factory=dict)  # of this epoch's losses, over `seen` examples
    best_loss: float = math.inf
    loss_to_beat: float = math.inf  # the lowest since the last plateau, that epoch's included
    stale_epochs: int = 0
    halvings: int = 0  # plateaus met
    history: list[dict[str, Any]] = field(default_factory=list)


class Loop:
    def __init__(
        self,
        task: Task[Any],
        earlier: Mapping[str, Tensor] | None,
        train: Sequence[Row],
        valid: Sequence[Row],
        *,
        seed: int,
        device: str,
        bf16: bool,
    ) -> None:
        self.task, self.recipe, self.seed, self.device, self.bf16 = task, task.recipe, seed, device, bf16
        torch.default_generator.manual_seed(self._seed_for("weights"))
        self.network: nn.Module = task.build(earlier).to(device).eval()
        with torch.no_grad():
            self.train = task.examples(train, self.network, device)
            self.valid = task.examples(valid, self.network, device)
        self.trained = [weight for weight in self.network.parameters() if weight.requires_grad]
        kind = torch.optim.Adam if self.recipe.optimizer == "adam" else torch.optim.SGD
        self.optimizer = kind(self.trained, lr=self.recipe.learning_rate, fused=True)
        self.batches_per_epoch = math.ceil(len(self.train) / self.recipe.batch_size)
        self.position = Position()
        self.best: Weights | None = None
        self.last_good = self._untried = self._copy()

    @property
    def finished(self) -> bool:
        return self.position.epoch >= self.recipe.epochs or self.position.halvings >= HALVINGS

    @property
    def step(self) -> int:
        return self.position.epoch * self.batches_per_epoch + self.position.batch

    @property
    def result(self) -> Weights:
        return self.best or self._copy()

    def run(self) -> Iterator[dict[str, float]]:
        """Train to the end. Yields the latest mean losses whenever the state may be saved."""
        while not self.finished:
            groups = self.train.groups(self.recipe.batch_size, self._seed_for("order", self.position.epoch))
            self.network.train()
            pending, last_read, recent = [], time.monotonic(), {}
            for batch, size in self.train.batches(groups[self.position.batch :]):
                pending.append((self._take_step(batch), size))
                at_end = self.position.batch == len(groups)
                due = len(pending) >= READ_EVERY_STEPS or time.monotonic() - last_read > READ_EVERY_SECONDS
                if at_end or due:
                    recent = self._read(pending)
                    if not at_end:
                        yield recent
                    pending, last_read = [], time.monotonic()
            self._end_epoch()
            yield recent

    def state(self) -> dict[str, Any]:
        return {
            "position": asdict(self.position),
            "weights": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "best": self.best,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.position = Position(**state["position"])
        self.network.load_state_dict(state["weights"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.best = state["best"]
        self.last_good = self._untried = self._copy()

    def _take_step(self, batch: Batch) -> dict[str, Tensor]:
        self.optimizer.param_groups[0]["lr"] = self._learning_rate()
        losses = self._losses(batch, self.step / self.batches_per_epoch, self._seed_for("step", self.step))
        self.optimizer.zero_grad()
        losses["loss"].backward()
        if self.recipe.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.trained, self.recipe.clip_norm)
        self.optimizer.step()
        self.position.batch += 1
        return {name: value.detach() for name, value in losses.items()}

    def _losses(self, batch: Batch, epoch: float, seed: int) -> dict[str, Tensor]:
        kind = torch.device(self.device).type
        if kind == "cpu":
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)
        if not self.bf16:
            return self.task.losses(self.network, batch, epoch)
        with torch.autocast(kind, torch.bfloat16):
            return self.task.losses(self.network, batch, epoch)

    def _learning_rate(self) -> float:
        if self.recipe.schedule == "decay":
            remaining = 1 - self.step / (self.recipe.epochs * self.batches_per_epoch)
            return self.recipe.learning_rate * min(1, 2 * remaining)
        spared = 1 if self.recipe.schedule == "paper" else 0
        return self.recipe.learning_rate * 0.5 ** max(0, self.position.halvings - spared)

    def _read(self, pending: Sequence[tuple[dict[str, Tensor], int]]) -> dict[str, float]:
        sums: dict[str, float] = {}
        seen = _add_up(pending, sums, self.position.sums)
        self.position.seen += seen
        if not torch.stack([weight.isfinite().all() for weight in self.trained]).all():
            raise DivergedError
        # Weights count as good only once the steps that followed them had finite losses.
        self.last_good, self._untried = self._untried, self._copy()
        return {name: total / seen for name, total in sums.items()}

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        self.network.eval()
        batches = self.valid.batches(self.valid.groups(self.recipe.batch_size))
        results = [
            (self._losses(batch, math.inf, self._seed_for("valid", index)), size)
            for index, (batch, size) in enumerate(batches)
        ]
        sums: dict[str, float] = {}
        seen = _add_up(results, sums)
        return {name: total / seen for name, total in sums.items()}

    def _end_epoch(self) -> None:
        at, valid = self.position, self._validate()
        at.history.append(
            {
                "phase": self.task.preset,
                "epoch": at.epoch + 1,
                "step": self.step,
                "learning_rate": self.optimizer.param_groups[0]["lr"],
                "train": {name: total / at.seen for name, total in at.sums.items()},
                "valid": valid,
            }
        )
        at.epoch, at.batch, at.seen, at.sums = at.epoch + 1, 0, 0, {}
        if self.recipe.schedule != "decay":
            self._follow_validation(valid["loss"])

    def _follow_validation(self, loss: float) -> None:
        at, schedule = self.position, self.recipe.schedule
        at.stale_epochs += 1
        if loss < (at.loss_to_beat if schedule == "paper" else at.best_loss):
            at.loss_to_beat, at.stale_epochs = loss, 0
        if loss < at.best_loss:
            at.best_loss, self.best = loss, self._copy()
        if schedule != "constant" and at.epoch >= self.recipe.plateau_from and at.stale_epochs >= PATIENCE:
            at.halvings, at.stale_epochs, at.loss_to_beat = at.halvings + 1, 0, loss
            self.network.load_state_dict(self.result)

    def _copy(self) -> Weights:
        return {name: value.detach().clone() for name, value in self.network.state_dict().items()}

    def _seed_for(self, purpose: str, number: int = 0) -> int:
        # The preset's name keeps a reset decoder from starting where the first phase's did.
        return hash64(f"{self.seed} {self.task.preset} {purpose} {number}")


def _add_up(results: Sequence[tuple[dict[str, Tensor], int]], *totals: dict[str, float]) -> int:
    """Add batches' losses to each of `totals`, with one read from the device. Returns their size."""
    names = list(results[0][0])
    values = torch.stack([losses[name].float() for losses, _ in results for name in names])
    for row, (_, size) in zip(values.view(len(results), -1).tolist(), results, strict=True):
        for name, value in zip(names, row, strict=True):
            if not math.isfinite(value):
                raise DivergedError
            for total in totals:
                total[name] = total.get(name, 0.0) + value * size
    return sum(size for _, size in results)
