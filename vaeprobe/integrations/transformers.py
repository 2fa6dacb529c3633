"""The callback for the `transformers` Trainer."""

import math
from typing import Any

from transformers import TrainerCallback

from vaeprobe.integrations.prober import Prober, is_due, is_metric
from vaeprobe.utils.errors import InputError, needs_extra

with needs_extra("trainer", "The Trainer"):
    import accelerate  # noqa: F401

PREFIX = "eval_"  # the Trainer looks for `metric_for_best_model` under it


class ProbeCallback(Prober, TrainerCallback):
    """Use it as `ProbeCallback(data, tokenizer).attach(trainer)`, since only the trainer can reach its loggers.

    If `metric_for_best_model` is one of its metrics, it also probes at every evaluation.
    """

    _trainer: Any = None
    _training = False

    def attach(self, trainer: Any) -> "ProbeCallback":
        self._trainer = trainer
        trainer.pop_callback(self)
        trainer.callback_handler.callbacks.insert(0, self)  # early stopping reads what it adds
        return self

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._trainer is None:
            raise InputError(
                "The callback cannot reach the trainer's loggers from `callbacks=`.",
                "Use: ProbeCallback(data, tokenizer).attach(trainer)",
            )
        name = (args.metric_for_best_model or "").removeprefix(PREFIX)
        self.rehearse(self._trainer.model, {name: args.greater_is_better} if is_metric(name) else {})
        self._training = True

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if is_due(state.global_step, self.every_n_steps):
            self._log(state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if is_due(math.ceil(state.epoch), self.every_n_epochs):
            self._log(state, control)

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not self._training:  # other weights may have been loaded, at the same step
            self.probed_step = None
        if self.monitored:
            self._log(state, control)
        if self.probed_step == state.global_step:
            given["metrics"].update(self._prefixed)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._training = False

    @property
    def _prefixed(self) -> dict[str, float]:
        return {PREFIX + name: value for name, value in self.metrics.items()}

    def _log(self, state: Any, control: Any) -> None:
        if self.probed_step == state.global_step:
            return
        self.probe(self._trainer.model, state.global_step)
        loss_is_due = control.should_log  # any logging clears it
        self._trainer.log(self._prefixed)
        control.should_log = loss_is_due
