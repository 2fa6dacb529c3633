"""What comparing, gating and drawing need to know about probes. They are handed a catalogue, and know no name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic

from typing_extensions import TypeVar

from vaeprobe.results.metrics import Meaning
from vaeprobe.results.report import Run
from vaeprobe.utils.errors import InputError, suggest

Fields = Iterable[tuple[str, object, object]]  # a field's name, and its value in each of two runs
Variants = Mapping[str, Sequence[Run]]  # the seeds of each setting of one model

_SHAPE_NUMBERS = ("use", "decode", "beam_width", "classifier", "label_map")


class Declaration:
    """The defaults suit most probes. They also stand in for one that is not installed."""

    name: ClassVar[str] = ""
    metrics: ClassVar[Mapping[str, Meaning]] = {}  # by the name after the probe's
    retired: ClassVar[Mapping[str, Meaning]] = {}  # likewise; stored results may hold them
    settings: ClassVar[Sequence[str]] = (
        "use",
    )  # the fields of `Settings` that it reads, beyond the common ones
    defaults: ClassVar[Mapping[str, str]] = {}  # for those, where they are not the usual ones
    other_splits: ClassVar[Sequence[str] | None] = None  # behind its numbers; None if it may read any
    curves: ClassVar[Sequence[str]] = ()  # series that are summarised over seeds, and drawn in a comparison

    def meaning(self, metric: str) -> Meaning | None:
        """Here and below, `metric` is the full name."""
        name = metric.partition(".")[2]
        return self.metrics.get(name) or self.retired.get(name)

    def compared_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a run's settings that must be the same in any run that it is compared with."""
        return {name: settings.get(name) for name in self.settings if name in _SHAPE_NUMBERS}

    def compared_methods(self, metric: str, before: Run, after: Run) -> Fields:
        """What the probe itself settled on, and must be the same too."""
        return ()

    def compared_splits(self, metric: str, before: Run, after: Run) -> Sequence[str]:
        """The splits behind a metric, besides the evaluated one."""
        if self.other_splits is not None:
            return self.other_splits
        return ["train"] if all(run.data and "train" in run.data.sha256 for run in (before, after)) else []

    def leaves_out(self, metric: str, before: Run, after: Run) -> bool:
        """Whether the models themselves, and no setting, keep a metric from being compared."""
        return False

    def caveats(self, runs: Sequence[Run]) -> Iterable[str]:
        """Why a comparison of these runs may be unfair."""
        return ()

    def repetitions(self, metric: str, run: Run) -> Sequence[float]:
        """Values whose mean is the metric, and whose spread another --seed would add to a change."""
        return ()

    def over_variants(self, variants: Variants) -> dict[str, Any] | None:
        """By metric, the result of choosing among a model's settings without looking at the evaluated rows."""
        return None

    def can_choose_by(self, metric: str) -> bool:
        """Whether `over_variants` covers the metric."""
        return False

    def proposed_limits(self, good: Run) -> Iterable[tuple[str, str, str]]:
        """For a first config: a metric, what its limit guards against, and the limit."""
        return ()


Declared = TypeVar("Declared", bound=Declaration, default=Declaration, covariant=True)


class Catalogue(Generic[Declared]):
    """The probes, in the order of a report."""

    def __init__(self, probes: Iterable[Declared]) -> None:
        self._probes = {probe.name: probe for probe in probes}
        self.metrics = {
            f"{probe.name}.{name}": meaning for probe in self for name, meaning in probe.metrics.items()
        }

    def __iter__(self) -> Iterator[Declared]:
        return iter(self._probes.values())

    def __contains__(self, name: str) -> bool:
        return name in self._probes

    def __getitem__(self, name: str) -> Declared:
        if name not in self:
            raise InputError(f"There is no probe named {name!r}.", suggest(name, self._probes))
        return self._probes[name]

    def owner(self, metric: str) -> Declaration:
        return self._probes.get(probe_of(metric)) or Declaration()

    def find(self, metric: str) -> Meaning | None:
        return self.owner(metric).meaning(metric)

    def label(self, metric: str) -> str:
        """A name that no probe declares stays as it is."""
        return found.label if (found := self.find(metric)) else metric

    def meaning(self, metric: str) -> Meaning:
        """A misspelt name is an error with a suggestion."""
        if (found := self.find(metric)) is None:
            raise InputError(f"There is no metric named {metric!r}.", suggest(metric, self.metrics))
        return found

    def successor(self, metric: str) -> str | None:
        return found.successor if (found := self.find(metric)) else None

    def require_measurable(self, metrics: Iterable[str]) -> None:
        for metric in filter(self.successor, metrics):
            raise InputError(
                f"{metric} is no longer measured, though saved results still hold it.",
                f"Use {self.successor(metric)} in its place. Its values differ, so choose any limit anew.",
            )

    @property
    def example_rules(self) -> list[str]:
        return [f'"{name}" = {{ {each.example} }}' for name, each in self.metrics.items() if each.example]


def probe_of(metric: str) -> str:
    return metric.partition(".")[0]
