from collections.abc import Iterator
from typing import Any

from vaeprobe.probe.ssl import PROBE, chance_of
from vaeprobe.reporting.blocks import Block, Chart, Paragraph, Table, Term
from vaeprobe.reporting.tables import MISSING, about, curve_of, method_notes, number, with_margin
from vaeprobe.results import Results, Run

UNBALANCED_CHANCE = 0.03
_SYMBOLS = {"z": "z", "mu": "μ", "gap": "μ − z"}


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    details = PROBE.details_of(runs[0])
    uses = details.uses
    regimes = [r for r in details.regimes if any(f"ssl.{uses[0]}.f1_{r}" in run.metrics for run in runs)]
    regimes.sort(key=lambda regime: (regime == "all", len(regime), regime))
    rows: list[list[str]] = []
    curves = []
    for run in runs:
        prefix = f"{run.checkpoint.name} " if len(runs) > 1 else ""
        for use in [*uses, "gap"] if len(uses) == 2 else uses:
            names = [f"ssl.{use}.f1_{regime}" for regime in regimes]
            metrics = [run.metrics.get(name) for name in names]
            rows.append(
                [Term(prefix + _SYMBOLS[use], f"ssl.{use}.f1_N", _explained(use)), *map(with_margin, metrics)]
            )
            if use != "gap":
                curves.append(curve_of(prefix + _SYMBOLS[use], metrics))
            if use != "gap" and _unbalanced(run):
                levels = (chance_of(run, name) if name in run.metrics else None for name in names)
                rows.append(["  chance", *map(number, levels)])
    alone = len(report.probes) == 1
    title, drawn = "Label prediction, with 95% intervals", alone and len(runs) == 1
    yield Chart("ssl", title, "labels a class", "macro F1, 0 to 1", regimes, curves, drawn)
    yield Table(["labels a class", *regimes], rows, title="Macro F1")
    if alone or any(
        len(variant["checkpoints"]) > 1 for group in report.groups for variant in group["variants"]
    ):
        yield from _by_model(report.groups, uses, regimes)
    yield from (about(run, runs, _meaning(run, uses[0])) for run in runs)
    yield from method_notes(runs, _method)


def _explained(use: str) -> str:
    """A row holds every regime, so it is explained without one."""
    meaning = PROBE.metrics[f"{use}.f1_all"]
    return f"{meaning.label.rpartition(',')[0]}. {meaning.explanation}"


def _unbalanced(run: Run) -> bool:
    """Chance is then not what a reader expects, and differs from one regime to the next."""
    expected = 1 / len(PROBE.details_of(run).classes)
    return abs(run.metrics["ssl.chance"].value - expected) > UNBALANCED_CHANCE


def _method(run: Run) -> str:
    count = next(metric.n for name, metric in run.metrics.items() if name.startswith("ssl."))
    return (
        f"Scored on {count:,} distinct texts; ± is a 95% interval. "
        "Logistic regression on five subsamples, and an MLP for all labels."
    )


def _by_model(groups: list[dict[str, Any]], uses: list[str], regimes: list[str]) -> Iterator[Block]:
    rows, choices = [], []
    for group in (group for group in groups if group["ssl"]):
        for use in uses:
            results = [group["ssl"].get(f"ssl.{use}.f1_{regime}", {}) for regime in regimes]
            for key, label in (
                ("value", f"{group['model']} {_SYMBOLS[use]}"),
                ("sigma", "  σ"),
                ("sigma_init", "  σ_init"),
            ):
                cells = [number(result.get(key), ".3f") for result in results]
                if set(cells) != {MISSING}:
                    rows.append([label, *cells])
        if len(group["variants"]) > 1 or len(group["variants"][0]["checkpoints"]) > 1:
            picks = [pick for result in group["ssl"].values() for pick in result["selected"]]
            choices += [
                f"{group['model']} {variant['variant']}: {', '.join(variant['checkpoints'])}; "
                f"selected on {picks.count(variant['variant'])} of {len(picks)} subsamples."
                for variant in group["variants"]
            ]
    yield Table(
        ["labels a class", *regimes], rows, title="By model, with hyperparameters selected on each subsample"
    )
    yield from (Paragraph(choice, "note", bullet=True) for choice in choices)
    yield Paragraph(
        "σ is the spread over subsamples. σ_init needs several seeds, and is √g times the spread of the seeds' "
        "means (g subsamples), as in the paper.",
        "note",
    )


def _meaning(run: Run, use: str) -> str:
    name = PROBE.best_score(run, use)
    if name is None:
        return f"{_SYMBOLS[use]} was not measured."
    verb = "predicts" if PROBE.predicts_label(run, use) else "does not clearly predict"
    return (
        f"{_SYMBOLS[use]} {verb} the label: F1 {run.metrics[name].value:.2f}, "
        f"where chance is {chance_of(run, name):.2f}."
    )
