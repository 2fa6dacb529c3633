"""What to change about the model at hand. docs/remedies.md has the evidence."""

from pathlib import Path

from vaeprobe.corpus import Corpus
from vaeprobe.protocols import Design, Remedy

# The best first.
_CHANGES: dict[Remedy, str] = {
    "unigram decoder": "train the encoder with a unigram decoder (one softmax from z for all words), freeze it, "
    "then train the real decoder",
    "bag of words": "take word order away from the encoder, by max-pooling its word embeddings",
    "language model": "freeze a language model as the encoder, and average its states",
}
_ON_LARGE_MODELS = (
    "Probe the model again afterwards. In one trial on MiniLM and DistilGPT-2, mean pooling changed little, and "
    "the unigram decoder took most word places out of z but not the length."
)
TARGET_RATES = (2, 8)  # nats
_POOLED = {"first": "the first token's state", "last": "the last state", "mean": "the mean"}


def against_memorising(design: Design, corpus: Corpus | None = None) -> list[str]:
    """The first piece of advice stands alone."""
    left = [remedy for remedy in _CHANGES if remedy not in design.remedies]
    if design.network != "recurrent" or design.remedies:  # it was only tried alone, and on an LSTM
        left = [remedy for remedy in left if remedy != "language model"]
    if not left:
        return [
            "This model already uses the remedies that help most. `probe saliency` shows which words move z."
        ]
    changes = [f"{_change(remedy, design)}{_preset(design, remedy)}." for remedy in left]
    lines = _lines_to_paste(design, corpus) if design.wrapped_with else []
    advice = [changes[0][0].upper() + changes[0][1:], *lines, *(f"Or {change}" for change in changes[1:])]
    return advice + [_ON_LARGE_MODELS] * (design.network == "transformer" and "unigram decoder" in left)


def against_collapse(design: Design, rate: float | None) -> list[str]:
    pretrain = f"pretrain the encoder{_preset(design, 'unigram decoder')}"
    if rate is not None and rate < TARGET_RATES[0] / 2:
        advice = "Give the KL term free bits (a target rate of {} to {} nats)".format(*TARGET_RATES)
        advice += f" and {pretrain}" * (design.network == "recurrent" and not design.remedies)
    else:
        spent = (
            "" if rate is None else f"The rate of {rate:.1f} nats is high enough, but the decoder ignores z. "
        )
        advice = (
            f"{spent}Feed z to the decoder at every step, drop some of its input words, or train it longer"
        )
    return [
        f"{advice}.",
        "Do not judge this model by μ: it can predict the label while the decoder gets nothing.",
    ]


def _lines_to_paste(design: Design, corpus: Corpus | None) -> list[str]:
    # A single file is the text that was judged, which must not be trained on.
    is_whole = corpus is not None and "train" in corpus and Path(corpus.source).is_dir()
    data = repr(corpus.source) if corpus and is_whole else "TRAINING_FILE"
    return [
        "These two lines pretrain and freeze the encoder of your class as it is. Put them after a new model is "
        "built, and train as before:",
        "from vaeprobe import remedies",
        f"remedies.pretrain_encoder({design.wrapped_with}, data={data})",
    ]


def _change(remedy: Remedy, design: Design) -> str:
    if remedy != "unigram decoder" or design.pooling == "max":
        return _CHANGES[remedy]
    in_place = f" in place of taking {_POOLED[design.pooling]}" if design.pooling else ""
    return f"max-pool the encoder's states{in_place}, {_CHANGES[remedy]}"  # as it was measured


def _preset(design: Design, remedy: Remedy) -> str:
    """The one that adds the remedy to those in use."""
    remedies = {remedy, *design.remedies}
    name = "BoW-max-LSTM" if "bag of words" in remedies else "LSTM-max-LSTM"
    name = (
        "LSTM-avg-LSTM-PreLM"
        if remedy == "language model"
        else name + "-PreUni" * ("unigram decoder" in remedies)
    )
    return f": `probe train {name}`" if design.has_presets else ""
