"""The callback for Lightning."""

from contextlib import suppress
from typing import Any

import torch

from vaeprobe.integrations.prober import Prober, is_due, is_metric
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
    """Logs metrics under their own names, as in `ModelCheckpoint(monitor="budget.local_excess")`.

    It also probes whenever a monitor is about to read, or that would credit these weights with earlier numbers.
    Each hook below comes before the one in which monitors read, whatever the order of the callbacks.
    """

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        if any(saver._train_time_interval for saver in _ours(trainer.checkpoint_callbacks)):
            raise InputError(
                "A checkpoint that is saved by the clock cannot monitor a probe.",
                "Use `every_n_train_steps` in place of `train_time_interval`.",
            )
        monitors = _ours([*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks])
        self.rehearse(pl_module, {each.monitor: each.mode == "max" for each in monitors})

    def on_train_batch_end(self, trainer: Any, pl_module: Any, *_: Any, **__: Any) -> None:
        savers = _ours(trainer.checkpoint_callbacks)
        intervals = [self.every_n_steps, *(saver._every_n_train_steps for saver in savers)]
        if any(is_due(trainer.global_step, interval) for interval in intervals):
            self._log(trainer, pl_module)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if (
            trainer.state.fn == "fit"
            and not trainer.sanity_checking
            and _is_read(trainer, at_epoch_end=False)
        ):
            self._log(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if is_due(trainer.current_epoch + 1, self.every_n_epochs) or _is_read(trainer, at_epoch_end=True):
            self._log(trainer, pl_module)

    def _log(self, trainer: Any, module: Any) -> None:
        """Not by `module.log`, which would average the values of an epoch."""
        if self.probed_step == trainer.global_step:
            return
        self.probe(module, trainer.global_step)
        trainer.callback_metrics.update({name: torch.tensor(value) for name, value in self.metrics.items()})
        for logger in trainer.loggers:
            logger.log_metrics(self.metrics | {"epoch": trainer.current_epoch}, step=trainer.global_step)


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
