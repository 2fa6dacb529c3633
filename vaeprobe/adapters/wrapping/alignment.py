"""Which token each step of the logits predicts, and what that shows about the text that the model reads."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.calls import WRITTEN
from vaeprobe.adapters.wrapping.keywords import ASK_FUNCTIONS, MisfitError, UnscorableError, line
from vaeprobe.adapters.wrapping.logits import Logits, candidates
from vaeprobe.adapters.wrapping.network import Rows, moved
from vaeprobe.adapters.wrapping.recorder import ForwardRecorder
from vaeprobe.adapters.wrapping.vocabulary import WHOLE, Frame
from vaeprobe.utils.errors import InputError

COPIED_SHARE = 0.5


@dataclass(frozen=True)
class Alignment:
    shift: int  # step t predicts token t + shift of the decoder's text
    has_spare_step: bool  # one more, which predicts what follows the last token given
    separate: bool  # the decoder's text is an argument of its own
    sees_source: bool
    matches_own_loss: bool
    scores_end: bool = True  # False where the model's own loss leaves the end token out
    frame: Frame | None = None  # of the decoder's text, where only one can be right


def align(logits: Logits) -> tuple[Logits, Alignment]:
    """The logits come back without the steps of a prefix."""
    encoder, network = logits.encoder, logits.encoder.network
    rows, others = (dummy_inputs.written(network, dummy_inputs.block(network, seed)) for seed in (0, 1))
    z = encoder.one_pass(dummy_inputs.encoder_rows(network))[:, 0]
    base = logits.read(z, rows, rows, recorder := ForwardRecorder())

    def moves(sources: Rows, written: Rows) -> Tensor:
        """[steps]: whether the logits differ from `base`, with z held."""
        changed = logits.read(z, sources, written)
        return moved(changed, base).any(2).any(0) if changed.shape == base.shape else torch.tensor([True])

    separate = bool(moves(rows, others).any())
    length, steps, reaches = len(rows[0]), base.shape[1], []
    for place in sorted({*range(min(length - 1, dummy_inputs.WORDS + 1)), length - 2}):
        changed = [[*row[:place], _rival(logits, row[place]), *row[place + 1 :]] for row in rows]
        if (where := moves(rows if separate else changed, changed)).any():
            reaches.append((place, int(where.nonzero()[0])))
    if len(recorder.lookups) > 2 and all(place == 0 for place, _ in reaches):
        cause = "The decoder is fed its own guesses instead of the text."
        raise UnscorableError(cause, ASK_FUNCTIONS, MisfitError.DECODER, may_need_training=True)
    logits.read(z, others, others, other_recorder := ForwardRecorder())
    if not reaches and not all(map(torch.equal, recorder.lookups, other_recorder.lookups)):
        cause = f"The decoder is fed the text, but the only logits found ({logits.site}) ignore it."
        raise MisfitError(cause, ASK_FUNCTIONS, MisfitError.DECODER)

    # A token may first move the step that predicts the token after it.
    honest = 1 - min((step - place for place, step in reaches), default=0 if steps == length - 1 else 1)
    own = logits.own_loss(recorder, len(rows))
    if honest < 0 or (honest == 0 and own and own[0][0, 0] < 0 and steps > length):
        return align(replace(logits, lead=logits.lead + _prefix(logits, own, 1 - honest)))
    texts = list(network.call.given.values()).count(WRITTEN) if network.call else 0
    shift = _own_shift(base, own, rows) if own else None
    if shift == 0 and honest == 1 and texts > separate:  # the targets are an argument that the caller shifts
        own = shift = None
    shift = honest if shift is None else shift
    if reaches and honest > min(shift, 1):
        raise UnscorableError(
            "The decoder sees the token that it predicts, or later ones, by a path other than z.",
            f"Mask it or shift its input. If it attends to the encoder's states on purpose: {ASK_FUNCTIONS}",
            MisfitError.DECODER,
        )
    if own is None and shift == 1 and _copies(logits, base, rows):
        cause = "The decoder repeats the token that it is fed, so it was trained with the answer in view."
        raise UnscorableError(cause, "Shift its input by one step, and train again.", MisfitError.DECODER)
    if network.training:
        _prove_same_in_evaluation(logits, base[:, : 2 - shift] if len(recorder.lookups) > 2 else base, rows)

    sees_source, last = separate and bool(moves(others, rows).any()), length - 1 - shift
    vocabulary = network.decoder_vocabulary
    ignored = own is not None and last < steps and own[0][0, last] < 0  # as where it is also the pad token
    found = Alignment(
        shift,
        steps + shift > length,
        separate,
        sees_source,
        bool(own),
        not (ignored and vocabulary.padding == vocabulary.end),
    )
    return logits, replace(found, frame=_frame(logits, found, z, base, own[0] if own else None))


def _prefix(logits: Logits, own: tuple[Tensor, Tensor] | None, steps: int) -> int:
    """How many of the `steps` before the text predict nothing. The last may predict the text's first token."""
    writes = logits.encoder.network.keywords.writes
    if own is None and writes is None:
        raise InputError(
            f"The logits have {steps} steps before the text, and no loss shows whether the last of them predicts "
            "the first word.",
            f"If a start token does that, add {line('writes', str(WHOLE))}, and otherwise 'words+end'.",
        )
    return steps - bool(own[0][0, steps - 1] >= 0 if own else "start" not in str(writes))


def _rival(logits: Logits, token: int) -> int:
    ordinary = dummy_inputs.ordinary(logits.encoder.network)
    return next(rival for rival in (ordinary[len(ordinary) // 2], ordinary[0]) if rival != token)


def _own_shift(log_probs: Tensor, own: tuple[Tensor, Tensor], rows: Rows) -> int:
    """The shift at which the model's own targets are the words, and its token losses are ours."""
    words = torch.tensor(rows)[:, 1:-1]
    for shift in (1, 0):
        steps = slice(1 - shift, 1 - shift + words.shape[1])
        if own[0][:, steps].equal(words):
            ours = -log_probs[:, steps].cpu().gather(2, words[..., None])[..., 0]
            if torch.allclose(ours, own[1][:, steps], rtol=0.01, atol=0.01):
                return shift
    raise UnscorableError(
        "The model's own loss is not the negative log-probability of the text under its logits.",
        f"Check its targets, and that nll_loss is given log-probabilities. {ASK_FUNCTIONS}",
        MisfitError.DECODER,
    )


def _copies(logits: Logits, log_probs: Tensor, rows: Rows) -> bool:
    """An untrained model whose output layer is its embedding table repeats its input too."""
    weights = logits.encoder.network.module.named_parameters(remove_duplicate=False)
    tables = [weight for _, weight in weights if weight.dim() == 2 and len(weight) == logits.size]
    words = torch.tensor(rows)[:, 1:-1]
    repeated = log_probs[:, 1 : words.shape[1] + 1].argmax(2).cpu() == words
    return len(set(map(id, tables))) == len(tables) > 1 and float(repeated.float().mean()) > COPIED_SHARE


def _prove_same_in_evaluation(logits: Logits, expected: Tensor, rows: Rows) -> None:
    """Training mode was needed to reach the noise, or the teacher. It must have changed nothing else."""
    network = replace(logits.encoder.network, training=frozenset())
    recorder = ForwardRecorder(sizes=(logits.size,))
    found = logits.among(
        candidates(network.run(network.translated(rows, network.vocabulary), rows, recorder), recorder),
        len(rows),
    )
    if not network.agree(found[:, : expected.shape[1]], expected, strictness=10):
        cause = "The model samples z in training mode only, where it also computes something else."
        raise MisfitError(cause, ASK_FUNCTIONS, MisfitError.DECODER)


def _frame(logits: Logits, found: Alignment, z: Tensor, base: Tensor, targets: Tensor | None) -> Frame | None:
    network = logits.encoder.network
    vocabulary = network.decoder_vocabulary
    if found.shift == 1:
        if not found.has_spare_step or vocabulary.end is None:
            return WHOLE
        # The model's own last target is the end token if it appends that itself, and otherwise padding.
        return None if targets is None else Frame(True, bool(targets[0, -1] != vocabulary.end))
    if (
        network.has_two_tokenizers and vocabulary.start is not None
    ):  # does it expect to write the start token?
        expected = float(base[:, 0, vocabulary.start].exp().mean())
        return (
            WHOLE if expected > 0.5 else Frame(False, True) if expected < max(0.01, 3 / logits.size) else None
        )
    if found.has_spare_step and base.shape[1] < 2 * dummy_inputs.WORDS:
        return None
    words = dummy_inputs.block(network)
    bare = [vocabulary.framed(row, Frame(False, True)) for row in words]
    logits.read(z, bare, bare, recorder := ForwardRecorder(until=logits.site))
    is_blank = bool((base[:, 0] == base[:, 0, :1]).all())
    if vocabulary.start is not None and (is_blank or bool((base[:, 0, vocabulary.start].exp() > 0.5).all())):
        return WHOLE
    supplies_start = (
        any((ids == vocabulary.start).any() for ids in recorder.lookups)
        if vocabulary.start is not None
        else True
    )
    return Frame(False, True) if supplies_start and vocabulary.start != vocabulary.end else None
