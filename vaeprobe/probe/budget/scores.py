"""What z tells about the label, the topic and the length, alone and once the opening is known."""

from dataclasses import dataclass

from vaeprobe.corpus import Row
from vaeprobe.corpus.limits import MAX_CLASSES
from vaeprobe.probe.budget.topics import NO_TOPIC, topics
from vaeprobe.results.copies import Floats, numbered
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study import Study
from vaeprobe.study.comparison_texts import comparison_texts
from vaeprobe.study.readout.classifier import Classifier, opening_cues
from vaeprobe.study.readout.targets import categorical, length_target
from vaeprobe.utils import cache


@dataclass(frozen=True)
class LabelAndLengthScores:
    """Nats, one value a row. Without labels, the first two are 0."""

    label: Floats  # I(label; z)
    label_later: Floats  # I(label; z | opening)
    topic_early: Floats  # I(topic; z) − I(topic; z | opening), for the topic of the later words
    length: Floats  # I(length; z | opening, label)
    length_loss: Floats  # H(length | opening, label)


def score_label_and_length(study: Study, rows: list[Row], with_label: bool) -> LabelAndLengthScores:
    known = comparison_texts(study)
    every, size = [*known.rows, *rows], len(known.rows)
    labels = [str(row.label) if with_label else "" for row in every]

    def compute() -> cache.Arrays:
        classifier, texts = Classifier(known, rows), [study.words(row.text) for row in every]
        cues = opening_cues(texts)
        lengths = length_target([len(words) for words in texts], size)
        _, without, both = classifier.read_beside(lengths, [*cues, numbered(labels)])
        found = {"length": both.nats - without.nats, "length_loss": without.ceiling - without.nats}
        clusters = topics([words[OPENING_WORDS:] for words in texts], size)
        topic = categorical([[str(code)] * int(code != NO_TOPIC) for code in clusters], size)
        alone, without, both = classifier.read_beside(topic, cues)
        found["topic_early"] = alone.nats - (both.nats - without.nats)
        classes = categorical([[label] for label in labels], size, MAX_CLASSES + 1)
        alone, without, both = classifier.read_beside(classes, cues)
        return found | {"label": alone.nats, "label_later": both.nats - without.nats}

    key = ("label and length", study.use, study.signature(every), labels)
    return LabelAndLengthScores(**study.cached(key, compute))
