"""No model at all: latents or reconstructions that any framework saved, looked up by text."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vaeprobe.adapters.families.saved.columns import (
    as_latents,
    as_strings,
    read_columns,
    slot_counts,
    tensor_columns,
)
from vaeprobe.adapters.loading.locating import SAVED_OUTPUT_SUFFIXES, WEIGHT_SUFFIXES
from vaeprobe.adapters.loading.source import Source
from vaeprobe.corpus import Corpus, Document, Split, hash64
from vaeprobe.corpus.cleaning import clean
from vaeprobe.corpus.folders import SPLIT_WORDS
from vaeprobe.corpus.labels import read_labels
from vaeprobe.corpus.table import Origin
from vaeprobe.protocols import Capability, ModelInfo, Posterior, Prior
from vaeprobe.utils.errors import CannotRunError, suggest
from vaeprobe.utils.files import file_sha256

FAMILY = "saved-outputs"
SAME_LATENT = 1e-4  # batching moves a text's latent by less


class SavedOutputs:
    """`corpus` holds the file's own rows."""

    def __init__(
        self,
        texts: Sequence[str],
        posterior: Posterior,
        outputs: Sequence[str],
        corpus: Corpus,
        info: ModelInfo,
    ) -> None:
        self.rows = {text: row for row, text in reversed(list(enumerate(texts)))}  # a text's first row
        self.posterior = posterior
        self.outputs = outputs
        self.corpus = corpus
        self.info = info

    def encode(self, texts: Sequence[str]) -> Posterior:
        rows, saved = self._find(texts), self.posterior
        logvar, mask = (None if part is None else part[rows] for part in (saved.logvar, saved.mask))
        return Posterior(saved.mean[rows], logvar, mask)

    def generate(self, z: Tensor, sources: Sequence[str]) -> list[str]:
        return [self.outputs[row] for row in self._find(sources)]

    def _find(self, texts: Sequence[str]) -> list[int]:
        try:
            return [self.rows[text] for text in texts]
        except KeyError as error:
            raise CannotRunError(
                f"{self.info.path} has no row for {error.args[0][:60]!r}, and no model to encode it.",
                "Leave out --data and --train, so that the file's own rows are used.",
            ) from None


def detects_layout(source: Source) -> bool:
    return source.path.suffix.lower() in SAVED_OUTPUT_SUFFIXES and source.path.name != "config.json"


def detects(source: Source) -> bool:
    return source.path.suffix.lower() in WEIGHT_SUFFIXES and bool(tensor_columns(source.weights.content))


def load(source: Source) -> SavedOutputs:
    source.allow_options([])
    origin = Origin(str(source.path), source.path.suffix.lower())
    columns, sampled = read_columns(source, origin)
    origin.unit = "row"
    places = range(1, len(next(iter(columns.values()))) + 1)
    posterior = _posterior(columns, len(places), origin)
    strings = {
        name: as_strings(name, column, origin)
        for name, column in columns.items()
        if name not in ("mean", "logvar")
    }
    labels = read_labels(strings["label"], places, {}, origin) if "label" in strings else None
    outputs = clean(strings.get("reconstruction", []), places, "reconstruction", origin)
    texts = clean(strings["text"], places, "text", origin) if "text" in strings else None
    if texts is None and source.corpus is not None:
        texts = _texts_by_order(source.corpus, len(places), labels, origin)
    if texts is not None and "" in texts:
        raise origin.error("the text is empty", "Leave the row out.", texts.index("") + 1)
    names = _distinguished(texts or _row_names(posterior.mean), posterior, outputs)

    unavailable: dict[Capability, str] = {"score": "saved outputs hold no decoder to score with"}
    unavailable["states"] = "saved outputs hold no encoder states"
    if not outputs or texts is None:
        unavailable["decode"] = "the file does not hold both texts and their reconstructions"
    notes = [f"No model: {len(places):,} rows of {', '.join(columns)} from {source.path}.", *origin.notes]
    if posterior.logvar is not None:
        notes.append("The prior is taken to be N(0, I).")
    if sampled:
        notes.append("Sentence-VAE dumps one sample of z for each text, and no mean.")
    if outputs:
        notes.append("Reconstructions are used as saved, whatever --use and --decode say.")
    info = ModelInfo(
        family=FAMILY,
        prior=None if posterior.logvar is None else Prior(),
        has_latent="mean" in columns,
        has_mean=not sampled,
        has_text=texts is not None,
        recorded=True,
        unavailable=unavailable,
        path=source.name,
        sha256=file_sha256(source.path),
        files=[source.path],
        notes=notes,
    )
    documents = [Document(name, labels[row] if labels else None) for row, name in enumerate(names)]
    return SavedOutputs(
        names, posterior, outputs, _corpus(source, documents, strings.get("split"), origin), info
    )


def _posterior(columns: dict[str, Any], count: int, origin: Origin) -> Posterior:
    if "mean" not in columns:
        return Posterior(torch.zeros(count, 0))
    parts = [as_latents(name, columns[name], origin) for name in ("mean", "logvar") if name in columns]
    counts = slot_counts(columns["mean"])
    if parts[-1].shape != parts[0].shape or counts != slot_counts(columns.get("logvar", columns["mean"])):
        problem = f"`mean` has shape {list(parts[0].shape)}, `logvar` {list(parts[-1].shape)}"
        raise origin.error(problem, "Save one log-variance for each mean.")
    mask = None if counts is None else torch.arange(max(counts)) < torch.tensor(counts)[:, None]
    return replace(Posterior(*parts), mask=mask)


def _texts_by_order(corpus: Corpus, count: int, labels: Sequence[str] | None, origin: Origin) -> list[str]:
    fitting = [corpus[name] for name in corpus.readers if len(corpus[name]) == count]
    fix = "Leave out --data, give just the file that was encoded, or save the texts as `text`."
    if len(fitting) != 1:
        problem = f"it has no texts, and not exactly one split of {corpus.source} has its {count:,} rows"
        raise origin.error(problem, fix)
    documents = fitting[0].documents
    if labels and fitting[0].labelled:
        pairs = {(document.label, label) for document, label in zip(documents, labels, strict=True)}
        if len(pairs) > len(set(labels)):  # the two files may spell the classes differently
            raise origin.error(f"its labels show that its rows are not in the order of {corpus.source}", fix)
    origin.notes.append(f"The rows are taken to be those of {fitting[0].path or corpus.source}, in order.")
    return [document.text for document in documents]


def _row_names(mean: Tensor) -> list[str]:
    """Made from the latent, so that the order of the rows does not matter and copies count as one text."""
    return [f"row-{hash64(row.tobytes().hex()):016x}" for row in mean.numpy()]


def _distinguished(texts: Sequence[str], posterior: Posterior, outputs: Sequence[str]) -> list[str]:
    """Equal texts with different outputs are told apart by trailing spaces, which change no word."""
    values = posterior.mean if posterior.logvar is None else torch.cat([posterior.mean, posterior.logvar], 1)
    copies: defaultdict[str, list[int]] = defaultdict(list)
    for row, text in enumerate(texts):
        copies[text].append(row)
    names = list(texts)
    for text, rows in copies.items():
        if len(rows) == 1:
            continue
        same_output = not outputs or len({outputs[row] for row in rows}) == 1
        if not (same_output and torch.allclose(values[rows], values[rows[:1]], rtol=0, atol=SAME_LATENT)):
            rows.sort(key=lambda row: hash64(f"{outputs and outputs[row]}{values[row].tolist()}"))
            for spaces, row in enumerate(rows):
                names[row] = text + " " * spaces
    return names


def _corpus(
    source: Source, documents: Sequence[Document], splits: Sequence[str] | None, origin: Origin
) -> Corpus:
    parts: defaultdict[str, list[Document]] = defaultdict(list)
    for place, (document, name) in enumerate(
        zip(documents, splits or ["test"] * len(documents), strict=True), 1
    ):
        if name.lower() not in SPLIT_WORDS:
            raise origin.error(f"there is no split called {name!r}", suggest(name, SPLIT_WORDS), place)
        parts[SPLIT_WORDS[name.lower()]].append(document)
    return Corpus(
        source.name, {name: partial(Split, name, part, source.path) for name, part in parts.items()}
    )
