"""Which runs a gate judges together, as the training seeds of one model."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from vaeprobe.results import Run
from vaeprobe.results.comparison import seeds_by_model
from vaeprobe.utils.errors import InputError


def subjects(runs: Sequence[Run], over_seeds: bool) -> list[tuple[str, list[Run]]]:
    """A name for each thing that is judged, and its runs."""
    models = seeds_by_model(runs) if over_seeds else {}
    together = {f"{model} ({len(seeds)} seeds)": seeds for model, seeds in models.items() if len(seeds) > 1}
    for seeds in together.values():
        require_distinct(seeds)
    grouped = {id(run) for seeds in together.values() for run in seeds}
    return [*together.items(), *((run.checkpoint.name, [run]) for run in runs if id(run) not in grouped)]


def require_distinct(seeds: Sequence[Run]) -> None:
    """A copy would weigh twice and narrow the interval. Live or saved again, only its numbers give it away."""
    for one, other in combinations(seeds, 2):
        same_file = one.checkpoint.sha256 and one.checkpoint.sha256 == other.checkpoint.sha256
        same_numbers = all(
            getattr(one, part) == getattr(other, part) for part in ("metrics", "per_document", "details")
        )
        if same_file or (one.metrics and same_numbers):
            raise InputError(
                f"{one.checkpoint.name} and {other.checkpoint.name} have identical "
                f"{'weights' if same_file else 'results'}, so they are not two seeds.",
                "Give each training run once.",
            )


def seed_warnings(seeds: Sequence[Run]) -> Iterator[str]:
    for one, other in combinations((run.checkpoint for run in seeds), 2):
        if one.seed is not None and one.seed == other.seed:
            yield f"{one.name} and {other.name} record the same seed, so the interval over seeds may be too narrow."
