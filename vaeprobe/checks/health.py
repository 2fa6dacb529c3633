"""Checks of the weights, the outputs, the vocabulary and the posterior. See `consistency` for their form."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from types import SimpleNamespace
from typing import Any

from vaeprobe.checks.inputs import CheckInputs, CheckWarning
from vaeprobe.corpus import Corpus
from vaeprobe.engine.decoding import decode
from vaeprobe.engine.search import walk
from vaeprobe.protocols import END, StepDecoder, Tokenizer, Tokens
from vaeprobe.protocols.distributions import DiagonalGaussian
from vaeprobe.results.thresholds import COLLAPSED_NATS
from vaeprobe.settings import Settings
from vaeprobe.study import Study
from vaeprobe.study.fitness import measure_fitness
from vaeprobe.study.words import plain_words, unknown_words
from vaeprobe.utils.errors import CannotRunError, CheckFailedError

VOCABULARY_TEXTS = 256
MANY_UNKNOWN = 0.2  # of the words
CASING_GAIN = 0.02
TINY_LOGVAR = -10.0  # a standard deviation of 0.007
HUGE_LOGVAR = 20.0
DECODED_STEPS = 8


def weights(inputs: CheckInputs) -> str:
    count = 0
    for prefix, module in inputs.modules:
        parameters = dict(module.named_parameters())
        for name, tensor in chain(parameters.items(), module.named_buffers()):
            count += 1
            may_mask = name not in parameters or tensor.dim() == 1  # with -inf, in a buffer or an output bias
            if not (tensor.isfinite() | (tensor.isneginf() if may_mask else False)).all():
                raise CheckFailedError(
                    f"{prefix}{name} holds NaN or infinite values.",
                    "Training diverged: use an earlier checkpoint.",
                )
    if not count:
        raise CannotRunError("the adapter holds no torch weights")
    return f"All {count:,} tensors are finite."


def outputs(inputs: CheckInputs) -> str:
    shape = " × ".join(map(str, inputs.posterior.mean.shape[1:]))
    if not inputs.can("score"):
        return f"Latents (size {shape}) are finite."
    for text, tokens in zip(inputs.texts, inputs.tokens, strict=True):
        if fault := _token_fault(tokens, inputs.model.token_space.size):
            raise CheckFailedError(
                f"`tokenize` gives {fault} for {text[:60]!r}.", "See Tokens in docs/adapters.md."
            )
    if (least := float(inputs.losses.min())) < -inputs.tolerance:
        raise CheckFailedError(
            f"`score` gives a loss of {least:.3g}.",
            "Return -log p, which is never negative, rather than log p.",
        )
    return f"Latents (size {shape}) and losses are finite, and have the right shapes."


def _token_fault(tokens: Tokens, size: int) -> str | None:
    if not isinstance(tokens, Tokens):
        return f"a {type(tokens).__name__}"
    if len(tokens.ids) != len(tokens.word_index):
        return f"{len(tokens.ids)} ids but {len(tokens.word_index)} word indices"
    if outside := [index for index in tokens.ids if not 0 <= index < size]:
        return f"the id {outside[0]}, outside a vocabulary of {size:,} entries,"
    words = [word for word in tokens.word_index if word != END]
    if (
        END in tokens.word_index[:-1]
        or words != sorted(words)
        or any(not 0 <= w < len(tokens.words) for w in words)
    ):
        return "word indices that do not run through its words in order, with END only last,"
    return None


def decoding(inputs: CheckInputs) -> str:
    inputs.require("decode")
    model, sources = inputs.model, inputs.texts[:2]
    if isinstance(model, StepDecoder):
        space = replace(model.token_space, max_steps=min(DECODED_STEPS, model.token_space.max_steps))
        brief: Any = SimpleNamespace(start=model.start, step=model.step, token_space=space, info=inputs.info)
        texts = [model.detokenize(ids) for ids in walk(brief, inputs.z[:2].to(inputs.info.device), sources)]
    else:
        texts = decode(model, inputs.means[:2], sources)
    if not any(text.strip() for text in texts):
        raise CheckWarning(
            "Reconstructions are empty.", "Check the start and end tokens, and the base model."
        )
    return f"A reconstruction starts {texts[0][:50]!r}."


def vocabulary(inputs: CheckInputs) -> str:
    model = inputs.model
    if not isinstance(model, Tokenizer) or not inputs.given:
        raise CannotRunError(
            "it needs --data" if isinstance(model, Tokenizer) else "the adapter has no tokenizer"
        )
    texts = inputs.given[:VOCABULARY_TEXTS]
    tokens = [model.tokenize(text) for text in texts]
    unknown = _unknown_share(tokens, model)
    cut = sum(item.truncated for item in tokens) / len(tokens)
    found = f"{unknown:.1%} of the corpus's words are unknown to the model"
    if len(texts) == VOCABULARY_TEXTS:
        found = f"In a sample of {len(texts)} rows, {found}"
    too_long = f"{cut:.1%} of the texts are cut at the model's length limit"
    if cut:
        found += f", and {too_long}"
    if unknown > CASING_GAIN:
        lowered, split = (
            _unknown_share([model.tokenize(prepare(text)) for text in texts], model)
            for prepare in (str.lower, _lower_and_split)
        )
        if split < min(unknown, lowered) - CASING_GAIN:
            raise CheckWarning(
                f"{found}, but {split:.1%} in lower case with the punctuation split off.",
                "Tokenise the corpus as in training.",
            )
        if lowered < unknown - CASING_GAIN:
            raise CheckWarning(
                f"{found}, but {lowered:.1%} in lower case.", "Lower-case the corpus, as in training."
            )
    if unknown > MANY_UNKNOWN:
        raise CheckWarning(
            f"{found}.", "Check the vocabulary, and that the text is cased and split as in training."
        )
    if cut:
        raise CheckWarning(f"{too_long}.", "The numbers cover only the part that it reads.")
    return f"{found}."


def _lower_and_split(text: str) -> str:
    return " ".join(plain_words(text.lower()))


def _unknown_share(tokens: Sequence[Tokens], model: Tokenizer) -> float:
    counts = [unknown_words(item, model.token_space.unknown_id) for item in tokens]
    return sum(unknown for unknown, _ in counts) / max(sum(scored for _, scored in counts), 1)


def fit(inputs: CheckInputs) -> str:
    inputs.require("score")
    if not inputs.given:
        raise CannotRunError("it needs --data")
    at_means = Settings(use="mu", cache=False)  # the variance has a check of its own
    found = measure_fitness(Study(inputs.model, Corpus.of(test=inputs.given), at_means))
    if found is None:
        raise CannotRunError("the saved vectors come without their texts")
    if found.fault:
        fix = "The model is untrained, the text is unlike its own, or its vocabulary is in another order."
        raise CheckWarning(found.fault, fix)
    return f"The loss is {found.loss:.1f} nats a token; a uniform guess gives {found.uniform:.1f}."


def variance(inputs: CheckInputs) -> str:
    inputs.require(latent=True)
    if not isinstance(found := inputs.posterior.units, DiagonalGaussian):
        raise CannotRunError(
            "the posterior is not Gaussian" if found.has_rate else "the encoder gives no variance"
        )
    logvar = found.logvar
    low, high = float(logvar.min()), float(logvar.max())
    span = f"Log-variances run from {low:.3g} to {high:.3g}"
    if high > HUGE_LOGVAR:
        raise CheckWarning(f"{span}, so z is mostly noise and the KL is huge.", "Training may have diverged.")
    if float(logvar.median()) < TINY_LOGVAR:
        raise CheckWarning(
            f"{span}: the posterior is nearly deterministic.", "Its KL says little about the latent."
        )
    return f"{span}."


def posterior(inputs: CheckInputs) -> str:
    inputs.require(latent=True)
    found, prior = inputs.posterior, inputs.info.prior
    if len(found.mean) > 1 and (found.units.mean == found.units.mean[0]).all():
        raise CheckWarning(
            "Every text has exactly the same mean.",
            "The latent has collapsed, or `encode` ignores its texts.",
        )
    if not found.has_rate or prior is None or prior.log_density is not None:
        return "The means differ between texts."
    rate = float(found.double().rate(prior).sum(1).mean())
    if rate < COLLAPSED_NATS:
        raise CheckWarning(f"The KL is {rate:.2g} nats a text: the posterior has collapsed to the prior.")
    return f"The KL is {rate:.3g} nats a text, over {len(found.mean)} texts."
