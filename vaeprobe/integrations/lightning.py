"""The callback for Lightning."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from vaeprobe.api.live import preserve_training_state
from vaeprobe.integrations.prober import Prober, holding, is_due, is_metric
from vaeprobe.utils.errors import InputError, needs_extra

# Lightning is published under two names, and each one's trainer wants its own base class.
_bases: list[type] = []
with suppress(ModuleNotFoundError):
    import pytorch_lightning

    _bases.append(pytorch_lightning.Callback)
with suppress(ModuleNotFoundError) if _bases else needs_extra("lightning", "This callback"):
    import lightning

    _bases.append(lightning.Callback)


class ProbeCallback(Prober, *_bases):  # type: ignore[misc]
    """Logs metrics under their own names, as in `ModelCheckpoint(monitor="verdict.local_share")`.

    It also probes whenever a monitor is about to read, or that would credit these weights with earlier numbers.
    Each hook below comes before the one in which monitors read, whatever the order of the callbacks.
    """

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        if any(saver._train_time_interval for saver in _ours(trainer.checkpoint_callbacks)):
            raise InputError(
                "A checkpoint that is saved by the clock cannot monitor a probe.",
                "Use `every_n_train_steps` in place of `train_time_interval`.",
            )
        # After the callbacks that average or swap weights, and before the checkpoints, which Lightning puts last.
        savers = trainer.checkpoint_callbacks
        others = [each for each in trainer.callbacks if each is not self and each not in savers]
        trainer.callbacks = [*others, self, *savers]
        modes = {each.monitor: each.mode for each in _ours([*savers, *trainer.early_stopping_callbacks])}
        modes |= {each.monitor: getattr(each.scheduler, "mode", None) for each in _plateaus(trainer)}
        self.rehearse(pl_module, {name: mode == "max" for name, mode in modes.items()})

    def on_train_batch_end(self, trainer: Any, pl_module: Any, *_: Any, **__: Any) -> None:
        loop = trainer.fit_loop.epoch_loop
        # `global_step` counts each wrapped optimiser's steps, and no others. Checkpoints go by it all the same.
        turns = [
            (trainer.global_step, each._every_n_train_steps) for each in _ours(trainer.checkpoint_callbacks)
        ]
        if not loop._should_accumulate():
            turns.append((loop._batches_that_stepped + 1, self.every_n_steps))
            turns += [(loop.batch_idx + 1, each.frequency) for each in _plateaus(trainer, "step")]
        if any(is_due(*turn) for turn in turns):
            self._log(trainer, pl_module)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if (
            trainer.state.fn == "fit"
            and not trainer.sanity_checking
            and _is_read(trainer, at_epoch_end=False)
        ):
            self._log(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        intervals = [self.every_n_epochs, *(each.frequency for each in _plateaus(trainer, "epoch"))]
        if any(is_due(trainer.current_epoch + 1, each) for each in intervals) or _is_read(
            trainer, at_epoch_end=True
        ):
            self._log(trainer, pl_module, is_counted=True)

    def _log(self, trainer: Any, module: Any, is_counted: bool = False) -> None:
        """Not by `module.log`, which would average the values of an epoch.

        The step is that of Lightning's own lines for the latest batch, which by an epoch's end `is_counted`.
        """
        step = trainer.fit_loop.epoch_loop._batches_that_stepped - is_counted
        with holding(_as_saved(trainer, module)):
            if not self.probe(module, step):
                return
        trainer.callback_metrics.update({name: torch.tensor(value) for name, value in self.metrics.items()})
        for logger in trainer.loggers:
            logger.log_metrics(self.metrics | {"epoch": trainer.current_epoch}, step=step)


def _as_saved(trainer: Any, module: Any) -> dict[Tensor, Tensor]:
    """Each weight's values in a checkpoint made now, where weight averaging, say, puts its own."""
    savers = _ours(trainer.checkpoint_callbacks) or trainer.checkpoint_callbacks
    weights_only = {getattr(each, "save_weights_only", False) for each in savers} == {True}
    with preserve_training_state(module):
        saved = trainer._checkpoint_connector.dump_checkpoint(weights_only).get("state_dict", {})
    return {
        tensor: saved[name].to(tensor)
        for name, tensor in module.state_dict(keep_vars=True).items()
        if isinstance(tensor, Tensor) and name in saved
    }


def _plateaus(trainer: Any, *intervals: str) -> list[Any]:
    """The schedulers that read one of our metrics."""
    found = _ours(trainer.lr_scheduler_configs)
    return [
        each for each in found if each.reduce_on_plateau and (not intervals or each.interval in intervals)
    ]


def _ours(monitors: list[Any]) -> list[Any]:
    return [each for each in monitors if is_metric(getattr(each, "monitor", None))]


def _is_read(trainer: Any, at_epoch_end: bool) -> bool:
    """A monitor reads either at the end of an epoch or after validation."""
    return any(
        stopper._check_on_train_epoch_end == at_epoch_end
        for stopper in _ours(trainer.early_stopping_callbacks)
    ) or any(
        saver._should_save_on_train_epoch_end(trainer) == at_epoch_end
        and (
            is_due(trainer.current_epoch + 1, saver.every_n_epochs)
            or getattr(saver, "_defer_save_until_validation", False)
        )
        for saver in _ours(trainer.checkpoint_callbacks)
    )
