"""Label transfer: add the difference between two labels' mean codes (Shen et al. 2020)."""

from collections import Counter

import numpy as np
import torch

from vaeprobe.probe.explore import Request
from vaeprobe.probe.explore.codes import affordable, bag, codes, decoded, shifted, start_decoding, use
from vaeprobe.probe.explore.details import Moved, Transfer
from vaeprobe.results import Findings, statistics
from vaeprobe.study import Study
from vaeprobe.study.classifiers.bag_of_words import bag_of_words
from vaeprobe.study.labels import labelled
from vaeprobe.utils.errors import InputError, suggest


def transfer(study: Study, request: Request) -> Findings[Transfer]:
    """Each row moves to the label `request.to`, or else to the label after its own."""
    findings, typed = start_decoding(study), study.given_rows()
    data = labelled(study, affordable(study, "moved codes", 2))
    if request.to is not None and request.to not in data.classes:
        raise InputError(f"No training row has the label {request.to!r}.", suggest(request.to, data.classes))
    classifier = bag_of_words(study, data)
    rows = typed or [row for row in data.test if row.label != request.to]
    read = classifier.predict([row.text for row in rows])
    own = read if typed else data.codes(rows)
    wanted = (
        (own + 1) % len(data.classes)
        if request.to is None
        else np.full_like(own, data.classes.index(request.to))
    )

    each = study.effort.rows_for("class mean", len(data.classes))
    members = [[row for row in data.train if row.label == label][:each] for label in data.classes]
    means = torch.stack([codes(study, group).mean(0) for group in members])
    unmoved = study.decode(study.latents(rows, use(study)), rows)
    moved = study.decode(shifted(study, rows, request.strength * (means[wanted] - means[own])), rows)
    verdicts = classifier.predict(moved)

    findings.warnings += data.warnings
    examples = [
        Moved(
            rows[at].text,
            unmoved[at],
            moved[at],
            *(data.classes[each[at]] for each in (own, wanted, verdicts)),
        )
        for at in range(len(rows) if typed else min(request.count, len(rows)))
    ]
    findings.details = Transfer(**decoded(study), strength=request.strength, examples=examples)
    findings.add("explore.transfer_accuracy", statistics.share(verdicts == wanted), rows)
    findings.add(
        "explore.transfer_accuracy_unmoved", statistics.share(classifier.predict(unmoved) == wanted), rows
    )
    sources = [bag(study, row.text) for row in rows]
    pairs = {"": (moved, sources), "_unmoved": (unmoved, sources)}
    if not typed:
        findings.add("explore.transfer_classifier_accuracy", statistics.share(read == own), rows)
    if len(rows) > 1:
        pairs["_other"] = (moved, [*sources[1:], sources[0]])
    for suffix, (texts, bags) in pairs.items():
        overlaps = [_word_f1(bag(study, text), source) for text, source in zip(texts, bags, strict=True)]
        findings.add(f"explore.transfer_overlap{suffix}", statistics.mean(overlaps).within(0, 1), rows)
    return findings


def _word_f1(one: Counter[str], other: Counter[str]) -> float:
    return 2 * (one & other).total() / max(1, one.total() + other.total())
