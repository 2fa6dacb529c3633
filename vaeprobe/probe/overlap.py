"""Evaluated rows that the model was trained on flatter every number."""

from contextlib import suppress
from pathlib import Path

from vaeprobe.corpus import corpus_from_files
from vaeprobe.errors import InputError
from vaeprobe.probe.study import Study
from vaeprobe.results.thresholds import TRAINING_OVERLAP


def overlap_warnings(study: Study) -> list[str]:
    """Checks the corpus's training split, or else the one that the checkpoint records."""
    corpus, recorded = study.corpus, study.info.data.get("train")
    if study.settings.text or not study.info.has_text:
        return []
    with suppress(InputError):  # a training file that cannot be read matters only to the probes that need it
        if "train" not in corpus and recorded and Path(recorded).is_file():
            corpus = corpus_from_files({"train": Path(recorded)}, **study.info.data_columns)
        if "train" in corpus:
            seen, documents = {each.text for each in corpus["train"].documents}, study.read().documents
            share = sum(each.text in seen for each in documents) / len(documents)
            if share > TRAINING_OVERLAP:
                return [f"{share:.0%} of the evaluated rows are also training rows. Use a held-out split."]
    return []
