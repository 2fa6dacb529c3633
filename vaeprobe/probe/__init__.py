"""One folder a probe. See docs/writing-a-probe.md.

__init__.py   its declaration, `PROBE`, and the dataclass of its details. It imports no torch.
measure.py    `measure(study) -> Findings`. It prints nothing.
view.py       `view(runs, report)`, which yields blocks. Without one, the metrics are shown as a table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic

from typing_extensions import TypeVar

from vaeprobe.corpus import Split
from vaeprobe.protocols.needs import Need
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Declaration
from vaeprobe.settings import Settings
from vaeprobe.settings.options import annotations_of, parse

DECODING = ("use", "decode", "beam_width")  # the settings of a probe that writes text


@dataclass(frozen=True)
class NoOptions:
    pass


@dataclass(frozen=True)
class Tool:
    """A subcommand. It sets the probe's option `tool`, and offers only some of the others."""

    question: str
    options: Sequence[str]


Details = TypeVar("Details", default=Any)
Options = TypeVar("Options", default=Any)


class Probe(Declaration, Generic[Details, Options]):
    """Subclass it, and set what differs. The command, the help, the report and the gate follow from that."""

    question: ClassVar[str]  # the command's help
    title: ClassVar[str] = ""  # the heading of its section, if not its name and its question
    needs: ClassVar[Sequence[Need]] = ()  # of the model; the first that it lacks is the reason for skipping
    needs_model: ClassVar[bool] = True  # False for a probe of the corpus alone
    needs_labels: ClassVar[bool] = False
    rests_on: ClassVar[Sequence[str]] = ()  # probes that run first; `measure` then also gets the run so far
    rank: ClassVar[int] = 100  # its place in a report
    tools: ClassVar[Mapping[str, Tool]] = {}
    text_replaces_corpus: ClassVar[bool] = True  # False if it takes the sentences of --text beside a corpus
    details: type[Details]
    options: ClassVar[type] = NoOptions  # a dataclass of its own options, annotated as `Settings` is

    def lacks(self, latent: Sequence[int], evaluated: Split | None) -> str | None:
        """For the doctor: why z's shape or the data, if there is any, will not do."""
        unlabelled = self.needs_labels and evaluated is not None and not evaluated.labelled
        return "the evaluated rows have no labels" if unlabelled else None

    def in_report(self, run: Run, evaluated: Split) -> bool:
        """Whether `probe report` runs it, given what was found so far. It is asked again after the verdict."""
        return True

    def settings_for(self, metrics: Sequence[str], settings: Settings, alone: bool) -> Settings:
        """Settings that give these metrics with the least work. Unless `alone`, other probes get them too."""
        return settings

    def details_of(self, run: Run) -> Details:
        return run.details_as(self.name, self.details)

    def options_of(self, settings: Settings) -> Options:
        own = {name: value for name, value in settings.own.items() if name in annotations_of(self.options)}
        return parse(self.options, own)

    def compared_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        own = self.options_of(Settings(own=settings))
        return super().compared_settings(settings) | vars(own)
