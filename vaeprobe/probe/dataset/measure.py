from collections import Counter

import numpy as np

from vaeprobe.corpus import SPLITS
from vaeprobe.probe.dataset import Details, Lengths
from vaeprobe.results import Findings, chance, statistics
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study import Study
from vaeprobe.study.classifiers.bag_of_words import bag_of_words
from vaeprobe.study.labels import labelled
from vaeprobe.study.words import UNSPACED, mostly_unspaced
from vaeprobe.utils.errors import CannotRunError

SHOWN_CLASSES = 20
_LABEL_METRICS = tuple(
    f"dataset.{name}" for name in ("f1_all_words", "f1_first_three", "f1_ratio", "label_entropy")
)


def measure(study: Study) -> Findings[Details]:
    details = Details(splits={})
    findings = Findings(details=details)
    rows = study.rows()
    split = study.unit.split
    findings.add("dataset.mean_length", statistics.mean([len(split(row.text)) for row in rows]), rows)
    for name in (name for name in SPLITS if name in study.corpus):
        lengths = [len(split(document.text)) for document in study.read(name).documents]
        details.splits[name] = Lengths(
            len(lengths), float(np.mean(lengths)), max(lengths), float(np.median(lengths))
        )
    if "train" in study.corpus:
        seen = {document.text for document in study.read("train").documents}
        findings.add("dataset.train_overlap", statistics.share([row.text in seen for row in rows]), rows)

    if mostly_unspaced([split(row.text) for row in rows]):  # no word would recur, whatever the texts tell
        findings.skip(_LABEL_METRICS, f"{UNSPACED[0]}; give --unit char")
        return findings
    try:
        data = labelled(study)
    except CannotRunError as reason:
        findings.skip(_LABEL_METRICS, reason.cause)
        return findings
    findings.warnings += data.warnings
    counts = Counter(str(row.label) for row in data.train)
    shares = np.array(list(counts.values())) / len(data.train)
    findings.add_value("dataset.label_entropy", float(-shares @ np.log(shares)), data.train)
    details.classes, details.labels = len(counts), dict(counts.most_common(SHOWN_CLASSES))
    texts, truth = [row.text for row in data.test], data.codes(data.test)
    answers = [bag_of_words(study, data, words).predict(texts) for words in (None, OPENING_WORDS)]
    whole, opening = (statistics.macro_f1(truth, [each]) for each in answers)
    details.near_chance = chance.lead(truth, answers[:1], data.test).slight
    findings.add("dataset.f1_all_words", whole, data.test)
    findings.add("dataset.f1_first_three", opening, data.test)
    findings.add("dataset.f1_ratio", statistics.ratio(opening.per_document, whole.per_document), data.test)
    return findings
