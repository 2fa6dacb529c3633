"""Does a classifier give the reconstruction the source's label? (Bosc & Vincent, section 6)"""

from typing import Any

import numpy as np

from vaeprobe.results import Findings, chance, statistics
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.classifiers.bag_of_words import BagOfWords, bag_of_words
from vaeprobe.study.classifiers.pretrained import Pretrained, load_pretrained
from vaeprobe.study.labels import Labelled, classes_of, labelled

MAX_CONFUSION_CLASSES = 50


def measure(study: Study) -> Findings:
    study.require("decode")
    settings = study.settings
    details: dict[str, Any] = {
        "use": study.use,
        "decode": study.decoding(),
        "beam_width": settings.beam_width,
    }
    classifier: BagOfWords | Pretrained
    if settings.classifier is None:
        data = labelled(study, DECODED_ROWS)
        classifier = bag_of_words(study, data)
        details["classifier"] = "bag of words"
    else:
        rows = study.rows(DECODED_ROWS)
        classes_of(rows)
        data = Labelled([], rows, classes_of(study.read().rows), [])
        classifier = load_pretrained(
            settings.classifier,
            data.classes,
            settings.label_map,
            study.info.device,
            settings.trust_remote_code,
        )
        details |= {"classifier": settings.classifier, "label_map": classifier.mapping}
        details["classifier_sha256"] = classifier.sha256

    rows, truth = data.test, data.codes(data.test)
    predicted = classifier.predict(study.reconstructions(rows))
    on_sources = classifier.predict([row.text for row in rows])
    ceiling = statistics.macro_f1(truth, [on_sources])
    findings = Findings(warnings=list(data.warnings), details={"agreement": details})
    findings.add("agreement.f1", statistics.macro_f1(truth, [predicted]), rows)
    findings.add("agreement.classifier_f1", ceiling, rows)
    findings.add("agreement.f1_other", statistics.macro_f1(truth, [np.roll(predicted, 1)]), rows)
    count = len(data.classes)
    if count <= MAX_CONFUSION_CLASSES:  # [source label][label of the reconstruction]
        confusion = np.bincount(truth * count + predicted, minlength=count**2).reshape(count, count)
        details |= {"classes": data.classes, "confusion": confusion.tolist()}
    if chance.lead(truth, [on_sources], rows).slight:
        findings.warnings.append(
            f"The classifier is near chance on the sources themselves (F1 {ceiling.value:.2f}, chance "
            f"{chance.level(truth, on_sources):.2f}), so agreement says nothing about the model. "
            "Check the labels, --train and --label-map."
        )
    return findings
