"""What the trainers' callbacks share: when a probe is due, and how it runs on a module that is being trained."""

import hashlib
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Unpack
from unittest.mock import patch

import torch
from torch import Tensor, distributed, nn

from vaeprobe.adapters.wrapping import unwrapped, wrap
from vaeprobe.api.best_checkpoint import failures_of
from vaeprobe.api.catalogue import installed, probe_names
from vaeprobe.api.job import Job, plan
from vaeprobe.api.live import preserve_training_state
from vaeprobe.api.options import Data, OptionsButData
from vaeprobe.api.runner import run
from vaeprobe.gate.rules import parse_rules
from vaeprobe.protocols import Encoder, info_of
from vaeprobe.results import Run
from vaeprobe.results.catalogue import probe_of
from vaeprobe.utils.arguments import checked
from vaeprobe.utils.errors import CannotRunError, InputError, ProbeError

# None of them searches: an untrained decoder never ends its sentences. The verdict brings the label's F1.
DEFAULT_PROBES = ("verdict", "budget", "likelihood")
PASSES = "verdict.passes"  # a logger takes no words
REHEARSAL_ROWS = 32


class Prober:
    @checked
    def __init__(
        self,
        data: Data,
        tokenizer: Any = None,
        *,
        make_adapter: Callable[[Any], Encoder] | None = None,
        probes: Sequence[str] | str | None = None,
        every_n_epochs: int | None = None,
        every_n_steps: int | None = None,
        **settings: Unpack[OptionsButData],
    ) -> None:
        """Probe the trainer's module on `data`: by default after each epoch, and on the `valid` split.

        Args:
            tokenizer: As for `vaeprobe.wrap`.
            make_adapter: In place of `tokenizer`, a function from the module to its adapter.
            probes: By default verdict, budget and likelihood. The probe of a monitored metric is added.
            settings: As for `vaeprobe.measure`. Pass `limit` to keep it quick.
        """
        if (tokenizer is None) == (make_adapter is None):
            raise InputError("The callback needs either `tokenizer` or `make_adapter`.", "Give exactly one.")
        intervals = [count for count in (every_n_epochs, every_n_steps) if count is not None]
        if len(intervals) > 1 or min(intervals, default=1) < 1:
            raise InputError(
                f"The callback cannot run with {every_n_epochs=} and {every_n_steps=}.",
                "Give one of them, as 1 or more.",
            )
        self.tokenizer, self.make_adapter = tokenizer, make_adapter
        self.probes = list(probe_names(probes) or DEFAULT_PROBES)
        self.every_n_epochs, self.every_n_steps = every_n_epochs if intervals else 1, every_n_steps
        self.settings = {"split": "valid", **settings, "data": data, "cache": False}
        self.monitored: list[str] = []
        self._probed: tuple[int, str] | None = None  # the step, and a hash of the weights
        self.metrics: dict[str, float] = {}  # the latest
        self.verdict: str | None = None  # likewise

    def rehearse(self, module: nn.Module, monitored: Mapping[str, bool]) -> None:
        """Raise now whatever would go wrong after an epoch. `monitored` says of a metric if more is preferred."""
        installed().require_measurable(monitored)
        for name, maximised in monitored.items():
            if (better := installed().meaning(name).better) and maximised != (better == "higher"):
                _warn(f"The trainer takes {name} the wrong way round: {better} is better.")
        if _is_sharded(module):
            raise InputError(
                "The model's weights are sharded over processes.", "Probe its saved checkpoints."
            )
        self.monitored, self._probed, self.metrics = list(monitored), None, {}
        _on_first_process(lambda: self._rehearse(module))

    def probe(self, module: nn.Module, step: int) -> bool:
        """Set `metrics` in every process. One that cannot be measured now is NaN, and never an earlier value.

        False if they were of this step and these weights already. The step alone would not tell, since
        averaged weights are swapped in and out between steps.
        """
        now = step, _on_first_process(lambda: _hash_of_weights(module))
        if now == self._probed:
            return False
        found, self.verdict = _on_first_process(lambda: self._measure(module, step))
        self.metrics = dict.fromkeys([*self.metrics, *self.monitored], math.nan) | found
        self._probed = now
        return True

    def _rehearse(self, module: nn.Module) -> None:
        with self._job(module) as job:
            rows = min(job.settings.limit or REHEARSAL_ROWS, REHEARSAL_ROWS)
            try:
                self._run_all(replace(job, settings=replace(job.settings, limit=rows, full=False)))
            except CannotRunError:  # it may only lack rows
                self._run_all(job)
            for warning in info_of(job.checkpoints[0]).warnings:
                _warn(warning)

    def _run_all(self, job: Job) -> None:
        result = self._run(job)
        for name in self._probes:
            if reason := result.skipped.get(name):
                raise CannotRunError(
                    f"The probe {name} cannot run: {reason}.", "Choose others with `probes`."
                )
        for name in self.monitored:
            if name not in result.metrics and name not in result.skipped:
                raise CannotRunError(f"{name} is monitored, but these settings do not measure it.")

    def _measure(self, module: nn.Module, step: int) -> tuple[dict[str, float], str | None]:
        """A model that has diverged or collapsed is the trainer's to stop."""
        try:
            with self._job(module) as job:
                result = self._run(job)
        except ProbeError as error:
            _warn(f"Nothing was measured at step {step}. {error}")
            return {}, None
        for name in (*self._probes, *self.monitored):
            if reason := result.skipped.get(name):
                _warn(f"{name} was not measured at step {step}: {reason.rstrip('.')}.")
        values = {name: float(metric.value) for name, metric in result.metrics.items()}
        if result.reasons:
            values[PASSES] = float(not failures_of(result, parse_rules(None, installed())))
        return values, result.verdict

    @property
    def _probes(self) -> list[str]:
        return list(dict.fromkeys([*self.probes, *map(probe_of, self.monitored)]))

    def _run(self, job: Job) -> Run:
        for probe in (installed()[name] for name in self._probes if name not in self.probes):
            job = replace(job, settings=probe.settings_for(self.monitored, job.settings, alone=False))
        return run(job, self._probes, strict=False).runs[0]

    @contextmanager
    def _job(self, module: nn.Module) -> Iterator[Job]:
        module = unwrapped(module)
        with preserve_training_state(module), _plain_float32(module):
            adapter = self.make_adapter(module) if self.make_adapter else wrap(module, self.tokenizer)
            with preserve_training_state(adapter):
                yield plan("report", adapter, self.settings)


def is_metric(name: str | None) -> bool:
    """Whether a monitored name is one of ours, perhaps misspelt."""
    return name is not None and "." in name and probe_of(name) in installed()


def is_due(count: int, interval: int | None) -> bool:
    return bool(interval and count and count % interval == 0)


def _is_sharded(module: nn.Module) -> bool:
    """By the marks of DeepSpeed's third stage, of distributed tensors and of FSDP."""
    marks = ("ds_id", "placements", "_is_fsdp_managed_module")
    return any(hasattr(part, mark) for part in (*module.parameters(), *module.modules()) for mark in marks)


def _hash_of_weights(module: nn.Module) -> str:
    content = hashlib.sha256()
    for tensor in (*module.parameters(), *module.buffers()):
        content.update(tensor.detach().to_dense().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return content.hexdigest()


@contextmanager
def holding(values: Mapping[Tensor, Tensor]) -> Iterator[None]:
    """Each weight with other values for a while. Its own are not written to, so they come back bit for bit."""
    own = {tensor: tensor.data for tensor in values}
    try:
        for tensor, value in values.items():
            tensor.data = value
        yield
    finally:
        for tensor, value in own.items():
            tensor.data = value


@contextmanager
def _plain_float32(module: nn.Module) -> Iterator[None]:
    """Without the 16-bit weights, compiled code and autocast that a trainer may have put on the module."""
    floats = filter(torch.is_floating_point, (*module.parameters(), *module.buffers()))
    with (
        torch.compiler.set_stance("force_eager"),
        holding({tensor: tensor.data.float() for tensor in floats}),
        ExitStack() as stack,
    ):
        # accelerate's `forward` turns autocast on by itself. A compiled wrapper passes only the original down.
        if {"forward", "_original_forward"} <= vars(module).keys():
            stack.enter_context(patch.object(module, "forward", module._original_forward))
        for part in module.modules():
            if isinstance(vars(part).get("_dtype"), torch.dtype):  # behind Lightning's `self.dtype`
                stack.enter_context(patch.object(part, "_dtype", torch.float32))
        yield


def _on_first_process(work: Callable[[], Any]) -> Any:
    """The others wait, and get its result or its error."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return work()
    outcome: list[Any] = [None]
    if distributed.get_rank() == 0:
        try:
            outcome = [work()]
        except ProbeError as error:
            outcome = [error]
    distributed.broadcast_object_list(outcome)
    if isinstance(outcome[0], ProbeError):
        raise outcome[0]
    return outcome[0]


def _warn(message: str) -> None:
    warnings.warn(f"vaeprobe: {message}", stacklevel=2)
