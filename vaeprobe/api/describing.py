"""What a report says beside its numbers: which model and data they are of, and what to doubt."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from vaeprobe.api.job import TEXT_SOURCE, Job
from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Checkpoint, Data, Run
from vaeprobe.results.groups import grouping_warnings, identical_weights

if TYPE_CHECKING:
    from vaeprobe.study import Study

PREFLIGHT_ROWS = 256


def model_warnings(study: "Study") -> list[str]:
    """The cheap checks, and what the model says of itself that changes how numbers read."""
    if study.adapter is None:
        return []
    from vaeprobe.checks import preflight
    from vaeprobe.checks.overlap import overlap_warnings
    from vaeprobe.checks.unfit_rows import unfit_warnings
    from vaeprobe.study.typical import overlong_warnings

    info = study.info
    warnings = [
        *info.warnings,
        *preflight(study.model, [row.text for row in study.read().shuffled[:PREFLIGHT_ROWS]]),
        *unfit_warnings(study),
        *overlong_warnings(study),
        *overlap_warnings(study),
    ]
    if slots := info.has_latent and needs.encoder(study.model) is None and study.has_slots:
        warnings.append(
            "The number of slots follows the length, so length matches say little about z. Classifiers of the "
            "label and searches for neighbours read the mean of a text's slots."
        )
    if info.sees_source:
        warnings.append("The decoder also sees the source, so what it copies need not have passed through z.")
    if info.told_length and not slots:
        warnings.append(
            "The decoder is told the length, so length matches and the end's loss say nothing about z."
        )
    return list(dict.fromkeys(warnings))


def fitness_warnings(study: "Study") -> list[str]:
    from vaeprobe.study.fitness import measure_fitness

    found = measure_fitness(study)
    return [f"The model does not model this text. {found.fault}"] if found and found.fault else []


def run_notes(study: "Study", job: Job) -> list[str]:
    from vaeprobe.checks.overlap import overlap_notes
    from vaeprobe.checks.unfit_rows import unfit_notes

    notes = [*filter(None, [study.unit.note]), *study.info.notes, *unfit_notes(study), *overlap_notes(study)]
    if job.corpus is None and study.corpus.source != TEXT_SOURCE:
        notes.append(f"Data: {study.read().path or study.corpus.source}, as the checkpoint records.")
    return notes + [
        f"{name.capitalize()} split: {note}"
        for name, split in study.splits_read.items()
        for note in split.notes
    ]


def data_of(study: "Study") -> Data:
    split = study.read()
    hashes = {name: read.sha256 for name, read in sorted(study.splits_read.items())}
    return Data(str(split.path or study.corpus.source), split.name, len(split), hashes)


def short_names(paths: Sequence[str | None]) -> list[str]:
    """What tells the paths apart: runs/a/model.pt and runs/b/model.pt are `a` and `b`."""
    parts = [list(Path(path or "model").parts) or ["."] for path in paths]
    if len(parts) == 1:
        return ["/".join(parts[0][-2:]).replace("//", "/")]
    for side in (0, -1):
        while all(len(each) > 1 for each in parts) and len({each[side] for each in parts}) == 1:
            for each in parts:
                each.pop(side)
    names = [str(Path(*each)) for each in parts]
    return [f"{name} #{at + 1}" if names.count(name) > 1 else name for at, name in enumerate(names)]


def identity(study: "Study") -> Checkpoint:
    if study.adapter is None:
        return Checkpoint()
    info, space = study.info, getattr(study.model, "token_space", None)
    return Checkpoint(
        path=info.path,
        sha256=info.sha256,
        family=info.family,
        vocabulary_sha256=getattr(space, "sha256", None),
        model=info.architecture,
        variant=" ".join(f"{key}={value}" for key, value in info.hyperparameters.items()),
        seed=info.seed,
    )


def cross_warnings(runs: Sequence[Run], probes: Sequence[Probe]) -> list[str]:
    warnings = grouping_warnings(runs) if any("group" in probe.settings for probe in probes) else []
    if len({run.data.sha256[run.data.split] for run in runs if run.data}) > 1:
        warnings.append("The checkpoints were evaluated on different data. Give --data to compare them.")
    return [*warnings, *identical_weights(runs)]
