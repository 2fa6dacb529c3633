"""Jobs for probes that take the user's sentences beside a corpus, and not in its place."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from vaeprobe.api import loading
from vaeprobe.api.job import Job
from vaeprobe.corpus import Corpus

if TYPE_CHECKING:
    from vaeprobe.study import Study


@dataclass
class SentenceJob(Job):
    """Its studies have the sentences in `settings.text`. They are the corpus too, if it has no other."""

    shared: Mapping[str, Any] = field(default_factory=dict)  # given to each study

    @classmethod
    def of(cls, job: Job, shared: Mapping[str, Any] | None = None) -> "SentenceJob":
        return cls(**_fields(job), shared=shared or {})

    def studies(self) -> Iterator["Study"]:
        from vaeprobe.adapters.gradients import tracer_of
        from vaeprobe.probe.saliency import TRACER

        plain = replace(Job(**_fields(self)), settings=replace(self.settings, text=()))
        plain.locate(self.checkpoints)
        for checkpoint in self.checkpoints:
            corpus = plain.corpus
            if corpus is None and self.settings.text:
                if isinstance(checkpoint, str):
                    checkpoint = loading.open_model(checkpoint, plain.settings, None)
                if loading.recorded_corpus(checkpoint, plain.settings) is None:
                    corpus = Corpus.of("--text", **{self.settings.split: self.settings.text})
            for study in replace(plain, checkpoints=[checkpoint], given_corpus=corpus).studies():
                study.settings = self.settings
                for name, value in {TRACER: tracer_of(study.model), **self.shared}.items():
                    study.shared(name, lambda value=value: value)  # type: ignore[misc]
                yield study


def _fields(job: Job) -> dict[str, Any]:
    return {item.name: getattr(job, item.name) for item in fields(Job)}
