"""Checks that a model answers the same question in the same way, and only from what it may see.

Each returns what it found, or raises: CheckFailedError for a fault, CannotRunError where it does not apply.
"""

import torch

from vaeprobe.checks.inputs import CheckInputs, CheckWarning
from vaeprobe.engine.checks import require_shape
from vaeprobe.engine.search import take_rows
from vaeprobe.protocols import END, StepDecoder
from vaeprobe.protocols.labels import like
from vaeprobe.protocols.padding import pad
from vaeprobe.utils.errors import CannotRunError, CheckFailedError

STEPS = 12
RIVAL_TOKENS = 12


def repeatable(inputs: CheckInputs) -> str:
    fix = "Turn off dropout and word dropout (call .eval()), and return the mean rather than a sample."
    if gap := inputs.gap(inputs.encode(inputs.texts), inputs.encode(inputs.texts)):
        raise CheckFailedError(f"Encoding the same texts twice gives posteriors {gap:.3g} apart.", fix)
    rows = range(len(inputs.texts))
    if inputs.can("score") and (gap := inputs.gap(inputs.score_texts(rows), inputs.score_texts(rows))):
        raise CheckFailedError(f"Scoring twice with the same latent gives losses {gap:.3g} nats apart.", fix)
    return "A second call gives the same numbers."


def order(inputs: CheckInputs) -> str:
    fix = "If the model sorts a batch by length, undo the sort before returning."
    if gap := inputs.gap(inputs.encode(inputs.texts), inputs.encode(inputs.texts[::-1]).flip(0)):
        raise CheckFailedError(f"Reversing a batch changes a text's posterior by {gap:.3g}.", fix)
    if inputs.can("score"):
        count = len(inputs.z)
        rows, sources = [inputs.tokens[-1].ids] * count, [inputs.texts[-1]] * count
        if gap := inputs.gap(
            inputs.score(rows, inputs.z, sources), inputs.score(rows, inputs.z.flip(0), sources).flip(0)
        ):
            raise CheckFailedError(f"Reversing a batch changes a token's loss by {gap:.3g} nats.", fix)
    return "The order of a batch changes nothing."


def batch_mates(inputs: CheckInputs) -> str:
    """The mates have the text's own length, so that padding plays no part."""
    fix = (
        "Look for a reshape of [layers, batch, hidden] without a transpose, or a batch norm in training mode."
    )
    text = inputs.texts[-1]
    mate = " ".join(reversed(text.split()))
    if gap := inputs.gap(inputs.encode([text, text])[0], inputs.encode([text, mate])[0]) or inputs.gap(
        inputs.encode([text])[0], inputs.encode([text, text])[0]
    ):
        raise CheckFailedError(f"Another text in the batch changes a text's posterior by {gap:.3g}.", fix)
    if inputs.can("score"):
        ids = inputs.tokens[-1].ids
        together = inputs.score([ids, ids], inputs.z[[-1, 0]], [text, text])
        if gap := inputs.gap(inputs.score_texts([-1])[0], together[0]):
            raise CheckFailedError(f"Another row in the batch changes a token's loss by {gap:.3g} nats.", fix)
    return "The other texts of a batch change nothing."


def padding(inputs: CheckInputs) -> str:
    fix = "Pack or mask the padding, in the pooling too."
    short, long = inputs.texts[-1], inputs.texts[0]
    if len(long.split()) <= len(short.split()):
        long = f"{long} {short}"
    if gap := inputs.gap(inputs.encode([short])[0], inputs.encode([long, short])[1]):
        raise CheckFailedError(f"Beside a longer text, a text's posterior changes by {gap:.3g}.", fix)
    if inputs.can("score"):
        ids = inputs.tokens[-1].ids
        rows = sorted([inputs.model.tokenize(long).ids, ids], key=len, reverse=True)
        padded = inputs.score([rows[0], ids], inputs.z[[0, -1]], [long, short])[1, : len(ids)]
        if gap := inputs.gap(inputs.score_texts([-1])[0], padded):
            raise CheckFailedError(f"Beside a longer text, a token's loss changes by {gap:.3g} nats.", fix)
    return "Padding changes nothing."


def causal(inputs: CheckInputs) -> str:
    """Put rival tokens in one place. Earlier losses must stay, and the rivals must share one distribution."""
    inputs.require("score")
    tokens = inputs.tokens[0]
    words = [step for step, word in enumerate(tokens.word_index) if word != END]
    known = {
        index
        for item in inputs.tokens
        for index, word in zip(item.ids, item.word_index, strict=True)
        if word != END
    }
    if len(words) < 2 or len(known) < 2:
        raise CannotRunError("the texts are too short, or all their words are unknown")
    for place in sorted({words[len(words) // 2], words[-1]}):
        rivals = list(dict.fromkeys([tokens.ids[place], *sorted(known)]))[:RIVAL_TOKENS]
        rows = [[*tokens.ids[:place], rival, *tokens.ids[place + 1 :]] for rival in rivals]
        losses = inputs.score(rows, inputs.z[[0] * len(rows)], [inputs.texts[0]] * len(rows))
        if gap := inputs.gap(losses[:, :place], losses[:1, :place]):
            raise CheckFailedError(
                f"Changing a later token moves an earlier token's loss by {gap:.3g} nats: the decoder "
                "sees ahead.",
                "A bidirectional or unmasked decoder gives no log-probabilities.",
            )
        if (total := float((-losses[:, place]).exp().sum())) > 1 + 10 * inputs.tolerance:
            raise CheckFailedError(
                f"{len(rivals)} different tokens in one place have a total probability of {total:.3g}.",
                "Score `targets.ids` with a softmax, and shift the inputs right so that no token sees "
                "itself.",
            )
    return "No token's loss depends on the tokens after it."


def stepwise(inputs: CheckInputs) -> str:
    inputs.require("score", "decode")
    model, device = inputs.model, inputs.info.device
    if not isinstance(model, StepDecoder) or not inputs.info.teacher_forced:
        raise CannotRunError("the decoder is not both stepped and teacher-forced")
    space = model.token_space
    ids, lengths = pad([item.ids[:STEPS] for item in inputs.tokens])
    rows = torch.arange(len(ids))
    state = model.start(inputs.z.to(device), inputs.texts)
    for step in range(ids.shape[1]):
        fed = ids[rows, step - 1] if step else torch.full_like(rows, space.start_id)
        logits, state = model.step(state, fed.to(device))
        logits = require_shape("a step's logits", logits, (len(rows), space.size)).float().cpu()
        losses = -logits.log_softmax(1).gather(1, ids[rows, step, None])[:, 0]
        if gap := inputs.gap(losses, inputs.losses[rows, step]):
            raise CheckFailedError(
                f"At token {step + 1}, `step` and `score` are {gap:.3g} nats apart.",
                "Both must start from `start_id`, and every tensor of the state must be batch-first.",
            )
        going = (lengths[rows] > step + 1).nonzero()[:, 0].flip(0)  # a search reorders and drops rows
        if len(going) and step + 1 < ids.shape[1]:
            rows, state = rows[going], take_rows(state, going.to(device))
    return "Step-by-step and teacher-forced losses agree."


def latent_path(inputs: CheckInputs) -> str:
    """The decoder should read z, and the source only if it says so."""
    inputs.require("score", latent=True)
    info, text = inputs.info, inputs.texts[0]
    rows, z = [inputs.tokens[0].ids], inputs.z[:1]
    own = inputs.score(rows, z, [text])
    declared = info.sees_source or info.latent_is_summary
    # A decoder that is told the length may read that much of the source.
    other = " ".join(reversed(text.split())) if info.told_length else inputs.texts[-1]
    if not declared and (gap := inputs.gap(own, inputs.score(rows, z, [like(other, text)]))):
        raise CheckFailedError(
            f"With z fixed, another source text changes a token's loss by {gap:.3g} nats.",
            "Declare it in ModelInfo: `sees_source=True`, or `told_length=True` if only the length is used.",
        )
    if declared:
        return "The decoder also reads the source, as declared."
    moved = [
        inputs.score(rows, latent, [text])
        for latent in (inputs.z[-1:], -z, z + torch.linspace(1, 2, z.numel()).view_as(z))
    ]
    if all(losses.equal(own) for losses in moved):
        raise CheckWarning(
            "The losses are exactly the same for any z.", "Check that the adapter passes z to the decoder."
        )
    return "The decoder reads z" + (", and is told the length." if info.told_length else " and nothing else.")
