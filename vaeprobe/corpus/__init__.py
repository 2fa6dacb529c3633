"""Corpora as people save them: documents with a text, and perhaps a label and reference texts."""

from vaeprobe.corpus.documents import SPLITS, Corpus, Document, Row, Split, hash64
from vaeprobe.corpus.holdout import hold_out
from vaeprobe.corpus.sources import corpus_from_files, read_corpus, with_training_file

NAMED_CORPORA = ("generated:", "hf:")  # sources that are no paths

__all__ = [
    "NAMED_CORPORA",
    "SPLITS",
    "Corpus",
    "Document",
    "Row",
    "Split",
    "corpus_from_files",
    "hash64",
    "hold_out",
    "read_corpus",
    "with_training_file",
]
