"""Evaluated rows that the model was trained on flatter every number."""

from contextlib import suppress
from pathlib import Path

from vaeprobe.corpus import corpus_from_files
from vaeprobe.results.thresholds import TRAINING_OVERLAP
from vaeprobe.study import Study
from vaeprobe.utils.errors import InputError


def overlap_warnings(study: Study) -> list[str]:
    share = _seen_rows(study) / len(study.read())
    if share > TRAINING_OVERLAP:
        return [f"{share:.0%} of the evaluated rows are also training rows. Use a held-out split."]
    return []


def overlap_notes(study: Study) -> list[str]:
    seen, rows = _seen_rows(study), len(study.read())
    return [f"The training split has the text of {seen:,} of the {rows:,} evaluated rows."] if seen else []


def _seen_rows(study: Study) -> int:
    return study.shared("rows seen in training", lambda: _count(study))


def _count(study: Study) -> int:
    """Checks the corpus's training split, or else the one that the checkpoint records."""
    corpus, recorded = study.corpus, study.info.data.get("train")
    if study.adapter is None or study.settings.text or not study.info.has_text:
        return 0
    with suppress(InputError):  # a training file that cannot be read matters only to the probes that need it
        if "train" not in corpus and recorded and Path(recorded).is_file():
            corpus = corpus_from_files({"train": Path(recorded)}, **study.info.data_columns)
        if "train" in corpus:
            seen = {each.text for each in corpus["train"].documents}
            return sum(each.text in seen for each in study.read().documents)
    return 0
