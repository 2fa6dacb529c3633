"""A preset's phases in turn. Whatever is already there, finished or half done, is used."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from vaeprobe.corpus import Corpus, hold_out
from vaeprobe.engine.pickles import require_trust, trusting
from vaeprobe.reference_models.families import PARAPHRASER, preset_families
from vaeprobe.reference_models.native import NativeFile
from vaeprobe.reference_models.products import has_fast_bf16
from vaeprobe.training import paraphrase, vae
from vaeprobe.training.data import Division, TrainingData, dealt_in_turn, training_data
from vaeprobe.training.lock import locked
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.phase import Phase, Watcher, metrics_path, resume_path, write_metrics
from vaeprobe.training.task import Task
from vaeprobe.utils.errors import InputError, is_out_of_memory
from vaeprobe.utils.files import check_writable, is_file

FEW_STEPS = 500
BEGUN_EARLIER = (
    "An earlier release began this run, which keeps that release's recipe and rows. "
    "For today's, choose an --out in another folder."
)

Plan = tuple[list[Phase], list[str]]  # with its notes


@dataclass(frozen=True)
class Trained:
    path: Path
    finished: bool  # False when time ran out: the same call goes on from there
    history: Sequence[Mapping[str, Any]] = ()  # as in the metrics file: one entry an epoch


def train(
    options: TrainOptions,
    corpus: Corpus,
    out: Path,
    *,
    device: str = "cpu",
    columns: Mapping[str, str] | None = None,
    phases: Path | None = None,
    overwrite: bool = False,
    max_seconds: float = math.inf,
    watch: Watcher = lambda event: None,
) -> Trained:
    """Write `out`. First phases go to the folder `phases`, where runs with the same settings find them."""
    deadline = time.monotonic() + max_seconds
    for path in (out, metrics_path(out), resume_path(out)):
        check_writable(path, corpus.all_files)
    if options.bf16 and not has_fast_bf16(device):
        watch("This device has no fast bfloat16, so this run is in float32.")
        options = replace(options, bf16=False)
    folder = phases or out.parent / "pretraining"
    (*first, last), notes = _plan_to_follow(options, corpus, out, folder, columns, overwrite)
    for note in notes:
        watch(note)
    for name in last.data.carved:
        check_writable(Path(last.data.places[name]), corpus.all_files)
    if first:
        check_writable(folder / "phase.pt")

    def run(phase: Phase, path: Path, earlier: NativeFile | None) -> NativeFile | None:
        gpus = [torch.device(device)] if device.startswith("cuda") else []
        with torch.random.fork_rng(gpus), torch.enable_grad(), _enough_memory():
            return phase.train(path, earlier, device=device, watch=watch, deadline=deadline)

    with locked(out, until=0) as held:
        if not held:
            raise InputError(f"Another process is training {out}.", "Wait for it, or choose another --out.")
        if overwrite:
            try:
                last.saved_state(out)  # this run's own state stays, since resuming repeats the command
            except InputError:
                resume_path(out).unlink()
        elif last.saved_state(out) is None and out.exists():
            done = _same_run(last, out)
            watch(f"{out} is already trained with these settings.")
            return Trained(out, True, done.history)
        last.data.write_carved()

        earlier = None
        for phase in first:
            path = _kept_path(phase, folder)
            with locked(path, until=deadline) as held:  # so that runs side by side share the work
                if not held:
                    watch(f"Time ran out while another process trained {path}. Run the same command again.")
                    return Trained(out, False)
                found = _finished(phase, [path], watch)
                with trusting(False):  # the user's word is not for whatever lies beside the run
                    found = found or _finished(phase, sorted(out.parent.glob("*.pt")), watch)
                earlier = found or run(phase, path, earlier)
            if earlier is None:
                return Trained(out, False)
        if not overwrite and (result := _finished(last, [_kept_path(last, folder)], watch)):
            replace(result, data=last.data.record(out), columns=dict(last.data.columns)).save(out)
            write_metrics(out, result.history)
        else:
            result = run(last, out, earlier)
    return Trained(out, result is not None, result.history if result else ())


def _plan_to_follow(
    options: TrainOptions,
    corpus: Corpus,
    out: Path,
    folder: Path,
    columns: Mapping[str, str] | None,
    overwrite: bool,
) -> Plan:
    """Today's, unless the run was begun with an earlier recipe, and perhaps with rows held out the earlier way."""

    def divided(divide: Division) -> TrainingData:
        carved = out.with_name(f"{out.stem}.data")
        return training_data(corpus, carved, limit=options.limit, columns=columns, divide=divide)

    data = divided(hold_out)
    plans = [_plan(options, data, corpus.source, earlier_recipe=False)]
    if out.exists() or any(out.parent.glob("*.resume")) or any(folder.glob("*.resume")):
        for rows in [data] if "valid" in corpus else [data, divided(dealt_in_turn)]:
            phases, notes = _plan(options, rows, corpus.source, earlier_recipe=True)
            plans.append((phases, [*notes, BEGUN_EARLIER]))
    kept = [_kept_path(phase, folder) for phases, _ in plans for phase in phases]
    for path in filter(is_file, [*[out] * (not overwrite), *kept, *map(resume_path, [out, *kept])]):
        require_trust(path)  # now, since further on a file that cannot be read is replaced
    own = (plan for plan in plans if _left_at(out, plan[0][-1], overwrite))
    # A first phase under way counts second, since it may be another run's.
    shared = (
        plan for plan in plans if any(resume_path(_kept_path(x, folder)).exists() for x in plan[0][:-1])
    )
    return next(chain(own, shared, plans))


def _plan(options: TrainOptions, data: TrainingData, source: str, *, earlier_recipe: bool) -> Plan:
    family = preset_families()[options.preset]
    tasks: Sequence[Task[Any]] = (
        paraphrase.plan(options, data.train)
        if family == PARAPHRASER
        else vae.plan(options, data.train, earlier_recipe=earlier_recipe)
    )
    notes = [
        f"{options.preset} at size {options.size}, on {len(data.train):,} rows of {source}.",
        *data.notes,
    ]
    notes += [note for task in tasks for note in task.notes]
    recipe = tasks[-1].recipe
    if options.epochs is None and recipe.epochs * len(data.train) / recipe.batch_size < FEW_STEPS:
        notes.append(f"With so few rows, {recipe.epochs} epochs will teach the model little: raise --epochs.")
    phases: list[Phase] = []
    for task in tasks:
        key = phases[-1].key if phases else None
        phases.append(
            Phase(family=family, task=task, data=data, seed=options.seed, bf16=options.bf16, earlier_key=key)
        )
    return phases, notes


def _left_at(out: Path, last: Phase, overwrite: bool) -> bool:
    """Whether an earlier call left this last phase under way, or done and to be kept."""
    with suppress(InputError):
        return bool(last.saved_state(out) or (not overwrite and _same_run(last, out)))
    return False


def _kept_path(phase: Phase, folder: Path) -> Path:
    return folder / f"{phase.task.preset}-{phase.key[:12]}.pt"


def _read(path: Path) -> NativeFile | None:
    with suppress(Exception):  # anything may lie beside a run; mapping leaves large foreign files unread
        require_trust(path)
        return NativeFile.parse(torch.load(path, map_location="cpu", weights_only=True, mmap=True), path)
    return None


def _finished(phase: Phase, paths: Iterable[Path], watch: Watcher) -> NativeFile | None:
    for path in paths:
        if (file := _read(path)) and file.key == phase.key:
            watch(f"Reusing {phase.task.preset} from {path}.")
            return file
    return None


def _same_run(phase: Phase, out: Path) -> NativeFile:
    file = _read(out)
    if file is not None and file.key == phase.key:
        return file
    theirs = file and {"preset": file.preset} | file.config | file.settings
    detail = f", trained with {phase.differences(theirs)}" if theirs else ""
    raise InputError(
        f"{out} already exists{detail}.",
        "Delete it, choose another --out, or pass --overwrite to `probe train`.",
    )


@contextmanager
def _enough_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            "The model and its batches do not fit into memory.",
            "Lower --batch-size, --max-words, --vocabulary-size or --hidden-size.",
        ) from error
