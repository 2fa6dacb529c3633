import numpy as np

from vaeprobe.engine.pickles import checked_loading, trusting
from vaeprobe.probe.agreement import Details
from vaeprobe.results import Findings, chance, statistics
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.classifiers.bag_of_words import BagOfWords, bag_of_words
from vaeprobe.study.classifiers.pretrained import Pretrained, load_pretrained
from vaeprobe.study.labels import Labelled, classes_of, labelled

MAX_CONFUSION_CLASSES = 50


def prepare(study: Study) -> None:
    """Its turn may come last, so a wrong name or label map would otherwise show only after the other probes."""
    if study.settings.classifier:
        _pretrained(study, study.settings.classifier)


def measure(study: Study) -> Findings[Details]:
    name = study.settings.classifier
    details = Details(**vars(study.decoding_method()), classifier=name or "bag of words")
    classifier: BagOfWords | Pretrained
    if name is None:
        data = labelled(study, DECODED_ROWS)
        classifier = bag_of_words(study, data)
    else:
        rows = study.rows(DECODED_ROWS)
        classes_of(rows)
        data = Labelled([], rows, classes_of(study.read().rows), [])
        classifier = _pretrained(study, name)
        details.label_map, details.classifier_sha256 = classifier.mapping, classifier.sha256

    rows, truth = data.test, data.codes(data.test)
    predicted = classifier.predict(study.reconstructions(rows))
    on_sources = classifier.predict([row.text for row in rows])
    ceiling = statistics.macro_f1(truth, [on_sources])
    findings = Findings(warnings=list(data.warnings), details=details)
    findings.add("agreement.f1", statistics.macro_f1(truth, [predicted]), rows)
    findings.add("agreement.classifier_f1", ceiling, rows)
    findings.add("agreement.f1_other", statistics.macro_f1(truth, [np.roll(predicted, 1)]), rows)
    count = len(data.classes)
    if count <= MAX_CONFUSION_CLASSES:
        confusion = np.bincount(truth * count + predicted, minlength=count**2).reshape(count, count)
        details.classes, details.confusion = data.classes, confusion.tolist()
    if chance.lead(truth, [on_sources], rows).slight:
        findings.warnings.append(
            f"The classifier is near chance on the sources themselves (F1 {ceiling.value:.2f}, chance "
            f"{chance.level(truth, on_sources):.2f}), so agreement says nothing about the model. "
            "Check the labels, --train and --label-map."
        )
    return findings


def _pretrained(study: Study, name: str) -> Pretrained:
    classes, settings = classes_of(study.read().rows), study.settings
    with trusting(settings.trusts_pickles), checked_loading():
        return study.shared(
            "pretrained classifier",
            lambda: load_pretrained(
                name, classes, settings.label_map, study.info.device, settings.trust_remote_code
            ),
        )
