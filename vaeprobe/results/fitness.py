"""What a run says to the question whether its model models the text."""

from dataclasses import dataclass

from vaeprobe.results.report import Run

KEY = "fitness"  # in a run's details


@dataclass(frozen=True)
class Fitness:
    """Losses are in nats a token."""

    fault: str | None  # why the model is unfit
    rows: int | None = None
    loss: float | None = None
    uniform: float | None = None
    frequencies: float | None = None


def fitness_of(run: Run) -> Fitness | None:
    return run.details_as(KEY, Fitness) if KEY in run.details else None


def unfit_because(run: Run) -> str | None:
    if found := fitness_of(run):
        return found.fault
    # Reports from before the check have only a warning.
    return next((warning for warning in run.warnings if "than a uniform guess" in warning), None)
