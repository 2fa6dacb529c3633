"""The options that make a model match a user's checkpoint, so that it can serve as its baseline."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vaeprobe.adapters.families import native
from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.adapters.loading.source import sample_texts
from vaeprobe.adapters.loading.weights import read_weights
from vaeprobe.corpus import Corpus
from vaeprobe.protocols import StepDecoder, info_of
from vaeprobe.reference_models.tokenization import SPLITTERS
from vaeprobe.reference_models.vocabulary import Vocabulary
from vaeprobe.settings.options import parse
from vaeprobe.training.options import TrainOptions
from vaeprobe.utils.errors import InputError

_AWKWARD_TEXT = 'Well, "They" DON’T mind :) (at $3.50)!'  # tells splitters apart where the corpus does not
# Our option, and the name under which families record it.
_RECORDED = {
    "hidden_size": "hidden",
    "embedding_size": "embedding_size",
    "dropout": "dropout",
    "max_words": "max_words",
    "epochs": "epochs",
    "batch_size": "batch_size",
}


def matching(options: TrainOptions, model: object, corpus: Corpus, *, size_is_open: bool) -> TrainOptions:
    """Take the vocabulary and tokenisation, and whichever sizes and settings the user has left open."""
    info = info_of(model)
    if options.vocabulary or options.vocabulary_size or options.tokenization:
        raise InputError(
            "--like takes the vocabulary and the tokenisation from the checkpoint.",
            "Leave out --vocabulary-size and --tokenization.",
        )
    words = _words_of(model, [*sample_texts(corpus), _AWKWARD_TEXT])
    if words is None:
        raise InputError(
            f"No reference model can match {info.path or 'the checkpoint'}: its decoder does not write "
            "whole words from a fixed list.",
            "Keep the default --baseline self, or give a language model that has the same tokenizer.",
        )
    recorded = dict(info.hyperparameters)
    if info.family == native.FAMILY:
        saved = read_weights(info.files[0]).content
        recorded |= saved["config"] | saved["settings"]
    found: dict[str, Any] = {option: recorded[name] for option, name in _RECORDED.items() if name in recorded}
    if isinstance(model, ReferenceAdapter):
        config = model.network.config
        found |= {"embedding_size": config.embedding_size, "hidden_size": config.decoder_size}
    optimizer = recorded.get("optimizer", recorded.get("opt"))
    if size_is_open and options.optimizer is None and optimizer in ("adam", "sgd"):
        learning_rate = recorded.get("learning_rate", recorded.get("lr"))
        found["learning_rate"] = learning_rate
        options = replace(options, size="paper" if optimizer == "sgd" else "small")
    left_open = {name: value for name, value in found.items() if getattr(options, name) is None}
    # Another project's way of splitting words is not among those that the option offers.
    splitting: dict[str, Any] = {"vocabulary": words[0], "tokenization": words[1]}
    return replace(parse(TrainOptions, vars(options) | left_open), **splitting)


def _words_of(model: object, texts: Sequence[str]) -> tuple[Vocabulary, str] | None:
    """A vocabulary and a splitter that are seen to give the model's own ids."""
    if not isinstance(model, StepDecoder):
        return None
    space = model.token_space
    with suppress(KeyError):
        vocabulary = Vocabulary([model.detokenize([index]) for index in range(space.size)], space.unknown_id)
        if (vocabulary.sha256, vocabulary.end_id) != (space.sha256, space.end_id):
            return None
        theirs = [model.tokenize(text) for text in texts]
        for name, split in SPLITTERS.items():
            if all(
                (words := split(text)) == list(tokens.words)
                and vocabulary.ids(words)[: len(tokens.ids) - 1] == list(tokens.ids[:-1])
                for text, tokens in zip(texts, theirs, strict=True)
            ):
                return vocabulary, name
    return None
