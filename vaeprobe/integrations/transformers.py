"""The callback for the `transformers` Trainer."""

import math
from typing import Any

from transformers import DefaultFlowCallback, TrainerCallback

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
    _due_at: int | None = None  # the step of its latest turn

    def attach(self, trainer: Any) -> "ProbeCallback":
        self._trainer = trainer
        trainer.pop_callback(self)
        # After the callback that schedules evaluations, and before early stopping, which reads what this adds.
        others = trainer.callback_handler.callbacks
        others.insert(sum(isinstance(each, DefaultFlowCallback) for each in others[:1]), self)
        return self

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._due_at = None
        self.rehearse(self._model, _monitored(args))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if is_due(state.global_step, self.every_n_steps):
            self._take_turn(state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if is_due(math.ceil(state.epoch), self.every_n_epochs):
            self._take_turn(state, control)

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if list(monitored := _monitored(args)) != self.monitored:  # `evaluate` may come before `train`
            self.rehearse(self._model, monitored)
        if monitored or self._due_at == state.global_step:
            self._log(state, control)
        # No others, since a hyperparameter search by default optimises the sum of all that it finds here.
        given["metrics"].update({PREFIX + name: self.metrics[name] for name in monitored})

    @property
    def _model(self) -> Any:
        if self._trainer is None:
            raise InputError(
                "The callback cannot reach the trainer's loggers from `callbacks=`.",
                "Use: ProbeCallback(data, tokenizer).attach(trainer)",
            )
        return self._trainer.model

    def _take_turn(self, state: Any, control: Any) -> None:
        """An evaluation comes first: for it, a schedule-free optimiser swaps in the weights that are then saved."""
        self._due_at = state.global_step
        if not control.should_evaluate:
            self._log(state, control)

    def _log(self, state: Any, control: Any) -> None:
        if self.probe(self._model, state.global_step):
            loss_is_due = control.should_log  # any logging clears it
            self._trainer.log({PREFIX + name: value for name, value in self.metrics.items()})
            control.should_log = loss_is_due


def _monitored(args: Any) -> dict[str, bool]:
    name = (args.metric_for_best_model or "").removeprefix(PREFIX)
    return {name: args.greater_is_better} if is_metric(name) else {}
