"""One phase and its files: the checkpoint, the state to resume from, the metrics, the last good weights."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from vaeprobe.engine.pickles import load_plain
from vaeprobe.reference_models.native import NativeFile, save_plain
from vaeprobe.training.data import TrainingData
from vaeprobe.training.loop import DivergedError, Loop, Weights
from vaeprobe.training.signals import deferred_signals
from vaeprobe.training.task import Task, recorded
from vaeprobe.utils import consent
from vaeprobe.utils.errors import CheckFailedError, InputError
from vaeprobe.utils.files import digest, file_sha256, write_text
from vaeprobe.utils.version import __version__

SAVE_EVERY_SECONDS = 20.0


@dataclass(frozen=True)
class Progress:
    phase: str
    step: int
    steps: int  # at most
    epoch: int  # the one under way, from 1
    epochs: int
    losses: Mapping[str, float]  # over the latest steps
    ended: Mapping[str, Any] | None = None  # the history's new entry, when an epoch has just ended


Watcher = Callable[[Progress | str], None]  # is also given notes, as text


def resume_path(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name}.resume")


def metrics_path(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.stem}.metrics.jsonl")


@dataclass(frozen=True, kw_only=True)
class Phase:
    family: str
    task: Task[Any]
    data: TrainingData
    seed: int
    bf16: bool
    earlier_key: str | None

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {
            **recorded(self.task.objective),
            **recorded(self.task.recipe),
            "seed": self.seed,
            "bf16": self.bf16,
            "training_rows": len(self.data.train),
            "data": self.data.sha256,
            "first_phase": self.earlier_key,
        }

    @cached_property
    def identity(self) -> dict[str, Any]:
        task = self.task
        words = {"vocabulary": task.words.vocabulary.sha256, "tokenization": task.words.tokenization}
        return {"preset": task.preset, **asdict(task.config), **self.settings, **words}

    @property
    def key(self) -> str:
        return digest(self.family, self.identity)

    def differences(self, identity: Mapping[str, Any]) -> str:
        """How another run's settings differ from these, in words."""
        hashed = ("data", "vocabulary", "first_phase")
        found = [
            f"another {name.replace('_', ' ')}" if name in hashed else f"{name} {identity[name]}, not {value}"
            for name, value in self.identity.items()
            if identity.get(name, value) != value
        ]
        return "; ".join(found[:3]).replace("another data", "other data") or "other settings"

    def train(
        self, path: Path, earlier: NativeFile | None, *, device: str, watch: Watcher, deadline: float
    ) -> NativeFile | None:
        """Train, or go on training, and write `path`. None if stopped early, with the state saved."""
        state = self.saved_state(path)
        loop = Loop(
            self.task,
            earlier.weights if earlier else None,
            self.data.train,
            self.data.valid,
            seed=self.seed,
            device=device,
            bf16=self.bf16,
        )
        before = earlier.history if earlier else []
        devices = {_device_name(device), *(earlier.devices if earlier else ())}
        if state is not None:
            loop.restore(state)
            devices.update(state["devices"])
            watch(f"Resuming {self.task.preset} from step {loop.step:,}.")

        def file(weights: Weights, key: str, at: Path) -> NativeFile:
            return self._file(weights, key, at, [*before, *loop.position.history], sorted(devices))

        try:
            with deferred_signals() as signals:
                last_saved = time.monotonic()
                for losses in loop.run():
                    if loop.position.batch == 0:
                        write_metrics(path, [*before, *loop.position.history])
                    watch(_progress(loop, losses))
                    now = time.monotonic()
                    stop = bool(signals) or now >= deadline
                    if not loop.finished and (stop or now - last_saved >= SAVE_EVERY_SECONDS):
                        saved = {"identity": self.identity, "devices": sorted(devices), **loop.state()}
                        _replace_state(path, saved)
                        last_saved = time.monotonic()
                        if stop:
                            watch(f"Stopped at step {loop.step:,}. Run the same command again to go on.")
                            return None
                result = file(loop.result, self.key, path)
                result.save(path)
                _replace_state(path, None)
        except DivergedError:
            kept = path.with_name(f"{path.stem}.last-good.pt")
            file(loop.last_good, "", kept).save(kept)
            _replace_state(path, None)  # the same steps would only diverge again
            raise CheckFailedError(
                f"The loss of {self.task.preset} stopped being finite by step {loop.step:,}. "
                f"The last good weights are in {kept}.",
                "Lower --learning-rate" + (" or leave out --bf16." if self.bf16 else "."),
            ) from None
        return result

    def saved_state(self, path: Path) -> dict[str, Any] | None:
        """What an interrupted run of this very phase left, if anything."""
        saved = resume_path(path)
        if not saved.exists():
            return None
        try:
            state: dict[str, Any] = load_plain(saved)
            identity = dict(state["identity"])
        except Exception as error:  # damaged bytes surface as almost any exception type
            raise InputError(f"{saved} is damaged.", "Delete it to start this phase again.") from error
        if identity != self.identity:
            repeat = (
                "Leave out --bf16" if self.bf16 and not identity.get("bf16") else "Repeat that run's options"
            )
            raise InputError(
                f"{saved} holds an unfinished run with {self.differences(identity)}.",
                f"{repeat} to go on, delete that file, or choose another --out.",
            )
        return state

    def _file(
        self, weights: Weights, key: str, path: Path, history: list[dict[str, Any]], devices: list[str]
    ) -> NativeFile:
        return NativeFile(
            family=self.family,
            preset=self.task.preset,
            config=asdict(self.task.config),
            vocabulary=self.task.words.vocabulary.words,
            unknown_id=self.task.words.vocabulary.unknown_id,
            tokenization=self.task.words.tokenization,
            weights={name: value.cpu() for name, value in weights.items()},
            data=self.data.record(path),
            columns=dict(self.data.columns),
            settings=self.settings,
            key=key,
            history=history,
            devices=devices,
            versions={"vaeprobe": __version__, "torch": str(torch.__version__)},
        )


def write_metrics(checkpoint: Path, history: list[dict[str, Any]]) -> None:
    write_text(metrics_path(checkpoint), "".join(json.dumps(entry) + "\n" for entry in history))


def _replace_state(checkpoint: Path, state: Mapping[str, Any] | None) -> None:
    """The earlier state is forgotten, or a long run would leave thousands of marks of consent."""
    path = resume_path(checkpoint)
    earlier = path.is_file() and file_sha256(path)
    if state is None:
        path.unlink(missing_ok=True)
    else:
        save_plain(state, path)
    if earlier:
        consent.withdraw(earlier)


def _progress(loop: Loop, losses: Mapping[str, float]) -> Progress:
    at, epochs = loop.position, loop.recipe.epochs
    ended = at.history[-1] if at.batch == 0 else None
    steps = loop.step if loop.finished else epochs * loop.batches_per_epoch
    return Progress(loop.task.preset, loop.step, steps, at.epoch + (ended is None), epochs, losses, ended)


def _device_name(device: str) -> str:
    return torch.cuda.get_device_name(device) if device.startswith("cuda") else device
