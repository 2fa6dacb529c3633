"""Which special tokens stand around the texts that a model's encoder and decoder are given."""

from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.alignment import Alignment
from vaeprobe.adapters.wrapping.calls import WRITTEN
from vaeprobe.adapters.wrapping.keywords import ASK_FORWARD, MisfitError, Reads, UnscorableError, line
from vaeprobe.adapters.wrapping.logits import Logits
from vaeprobe.adapters.wrapping.network import Network
from vaeprobe.adapters.wrapping.vocabulary import WHOLE, Frame
from vaeprobe.utils.errors import InputError


def stated_frame(network: Network) -> Frame | None:
    """What the encoder reads, as a keyword or the tokenizer says. A function of the user's gets the whole."""
    return _frame(network.keywords.reads) or network.vocabulary.frame or (None if network.call else WHOLE)


def evident_frame(logits: Logits) -> Frame | None:
    """A model that takes one text, and predicts all of it but the first token, was given the whole."""
    network = logits.encoder.network
    rows = dummy_inputs.encoder_rows(network)
    steps = logits.read(logits.encoder.one_pass(rows)[:, 0], rows, rows).shape[1]
    takes_one = network.call and WRITTEN not in network.call.given.values()
    return WHOLE if takes_one and steps == len(rows[0]) - 1 else None


def _frame(spelt: Reads | None) -> Frame | None:
    return Frame("start" in spelt, "end" in spelt) if spelt else None


def find_frames(network: Network, alignment: Alignment) -> tuple[Frame, Frame, int | None]:
    """What the encoder reads, what the decoder is given, and the end token if that is a target."""
    vocabulary, separate = network.decoder_vocabulary, alignment.separate
    if network.has_two_tokenizers and not separate:
        cause = "The decoder has a tokenizer of its own, but is given no text of its own."
        raise MisfitError(cause, ASK_FORWARD, MisfitError.DECODER)
    source = stated_frame(network) or (None if separate else alignment.frame)
    if alignment.shift == 1 and vocabulary.start is None and network.keywords.start is None:
        raise vocabulary.ask_for("start")
    if source is None:
        raise InputError(
            f"Cannot tell which special tokens the encoder of {type(network.module).__name__} was given in training.",
            f"Say so with {line('reads', str(WHOLE))}, or 'start+words', 'words+end' or 'words'.",
        )
    written = source
    if network.has_two_tokenizers and not (
        alignment.shift or alignment.frame or vocabulary.frame or network.keywords.writes
    ):
        raise InputError(
            "Cannot tell whether the decoder's texts began with a start token in training.",
            f"Say so with {line('writes', str(WHOLE))}, or 'words+end'.",
        )
    if separate:
        usual = vocabulary.frame or Frame(False, True) if network.has_two_tokenizers else source
        start = (
            alignment.shift == 1
            or (alignment.frame if alignment.frame and not vocabulary.frame else usual).start
        )
        written = _frame(network.keywords.writes) or Frame(
            start, source == WHOLE or not alignment.has_spare_step
        )
    if alignment.shift == 1 and not (written.start and vocabulary.start is not None):
        raise UnscorableError(
            "The decoder is given no start token, so it never predicts the first word.",
            f"If training put one before each text, add {line('reads', str(WHOLE))}.",
            MisfitError.DECODER,
        )
    ends = alignment.scores_end and (written.end or alignment.has_spare_step)
    return source, written, vocabulary.end if ends else None
