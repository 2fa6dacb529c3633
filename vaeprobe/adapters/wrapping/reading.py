"""Trying the ways to run a model until one passes every proof."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

import torch
from torch import nn

from vaeprobe.adapters.wrapping import trials
from vaeprobe.adapters.wrapping.alignment import Alignment, align
from vaeprobe.adapters.wrapping.borrowing import weights_kept
from vaeprobe.adapters.wrapping.calls import MASK, Call, is_own, member, proposals
from vaeprobe.adapters.wrapping.decoder import Decoder, proved
from vaeprobe.adapters.wrapping.encoder import (
    WHOLE,
    Encoder,
    RandomError,
    UnsortedError,
    find_encoder,
    min_width,
)
from vaeprobe.adapters.wrapping.insides import Pooling, find_pooling
from vaeprobe.adapters.wrapping.keywords import ASK_FORWARD, Keywords, MisfitError, UnscorableError, line
from vaeprobe.adapters.wrapping.logits import find_logits
from vaeprobe.adapters.wrapping.network import Network
from vaeprobe.adapters.wrapping.vocabulary import Frame, Vocabulary
from vaeprobe.utils.errors import InputError

LONGEST_TRIED = 520  # words; just past the usual table of 512 positions
_DEVIATION = re.compile(r"var|logv|sigma|std|(^|[._2])lv", re.IGNORECASE)
_WIDTH = re.compile(r"(max|seq)\w*len(gth)?")


@dataclass(frozen=True)
class Reading:
    encoder: Encoder
    frame: Frame  # of the encoder's text
    decoder: Decoder | None
    no_decoder: MisfitError | None = None  # why not
    max_words: int | None = None  # in tokens, the special ones left out
    pooling: Pooling | None = None


@torch.no_grad()
def read(module: nn.Module, vocabulary: Vocabulary, keywords: Keywords) -> Reading:
    failures: list[MisfitError] = []
    partial: list[Reading] = []
    for network in _networks(module, vocabulary, keywords, failures):
        for variant in _variants(network, failures):
            try:
                with weights_kept(module) if variant.training else nullcontext():
                    reading = _read(variant)
            except MisfitError as failure:
                failures.append(failure)
                continue
            if reading.no_decoder is None:
                return _completed(reading)
            failures.append(reading.no_decoder)
            partial.append(reading)
    if partial:
        return _completed(partial[0])
    furthest = max(failures, key=lambda failure: failure.stage)
    raise InputError(furthest.cause, furthest.fix) from furthest.__cause__


def _networks(
    module: nn.Module, vocabulary: Vocabulary, keywords: Keywords, failures: list[MisfitError]
) -> Iterator[Network]:
    pad_to = keywords.pad_to or vocabulary.pad_to
    plain = Network(
        module, vocabulary, keywords, None, keywords.latent, one_by_one=keywords.one_by_one, pad_to=pad_to
    )
    named = (
        value for part in module.modules() for name, value in vars(part).items() if _WIDTH.fullmatch(name)
    )
    widths = (
        []
        if pad_to
        else sorted({value for value in named if isinstance(value, int) and value > trials.WORDS})
    )
    for width in (pad_to, *widths):
        if keywords.encode or callable(keywords.forward):
            yield replace(plain, pad_to=width)
        else:
            yield from (
                replace(plain, call=call, pad_to=width) for call in proposals(module, keywords.forward)
            )
        if not failures:
            raise InputError(f"{type(module).__name__} has no forward method.", ASK_FORWARD)
        if any(failure.stage > MisfitError.LATENT for failure in failures):
            return  # a fixed width is only for a model that runs on no other


def _variants(network: Network, failures: list[MisfitError]) -> Iterator[Network]:
    """Evaluation mode first. Each is followed by the next only if it failed."""
    yield network
    if failures[-1].may_need_training:
        own = list(dict.fromkeys(filter(is_own, map(type, network.module.modules()))))
        count = len(failures)
        for kinds in dict.fromkeys([*(frozenset([kind]) for kind in own), frozenset(own)]):
            yield replace(network, training=kinds)
        never_samples = all(failure.stage == MisfitError.LATENT for failure in failures[count - 1 :])
        has_deviation = any(map(_DEVIATION.search, dict(network.module.named_parameters())))
        if never_samples and not has_deviation and member(network.module, "encode"):
            yield replace(network, latent="encode")


def _read(network: Network) -> Reading:
    try:
        return _prove(network)
    except UnsortedError:
        return _read(replace(network, one_by_one=True))
    except RandomError:
        if network.without_dropout:
            raise
        return _read(replace(network, without_dropout=True))


def _prove(network: Network) -> Reading:
    encoder, keywords = find_encoder(network), network.keywords
    encoder = replace(encoder, network=replace(network, min_width=min_width(encoder)))
    if network.call:
        encoder = _with_proved_call(encoder, network.call)
        network = encoder.network
    if keywords.encode and not keywords.decode:
        return Reading(encoder, _stated_frame(network) or WHOLE, None)
    try:
        logits = find_logits(encoder)
        alignment = align(logits)
        source, written, end_id = _frames(network, alignment)
        decoder = proved(Decoder(logits, alignment, source, written, end_id))
    except UnscorableError as failure:
        if frame := _stated_frame(network):
            return Reading(encoder, frame, None, failure)
        failure.fix += f" To probe the encoder alone, say what it reads: {line('reads', str(WHOLE))}."
        raise
    if network.call and "lengths" in network.call.packing and (decoder.told_length or not encoder.padded):
        cause = "Cannot tell what the batch holds beside the text: the model does not use it as lengths."
        raise MisfitError(cause, ASK_FORWARD, MisfitError.DECODER)
    return Reading(encoder, source, decoder)


def _with_proved_call(encoder: Encoder, call: Call) -> Encoder:
    """A mask is right if it keeps the padding out. Where that cannot be seen, its name must settle it."""
    network = encoder.network
    masks = [name for name, role in call.given.items() if role == MASK]
    is_named = call.masks == "usual" and all(re.search("attention|key_pad", name) for name in masks)
    if not is_named and (network.pad_to or (masks and not encoder.padded)):
        cause = f"Cannot tell what the masks of {call} should hold."
        raise MisfitError(cause, ASK_FORWARD, MisfitError.ENCODER)
    if not encoder.padded and call.packing == "tensor":  # a tensor also passes for a list of rows
        with suppress(MisfitError):
            return find_encoder(replace(network, call=replace(call, packing="rows", given={})))
    return encoder


def _stated_frame(network: Network) -> Frame | None:
    """What the encoder reads, as a keyword or the tokenizer says. A function of the user's gets the whole."""
    if reads := network.keywords.reads:
        return Frame("start" in reads, "end" in reads)
    return network.vocabulary.frame or (WHOLE if network.call is None else None)


def _frames(network: Network, alignment: Alignment) -> tuple[Frame, Frame, int | None]:
    """What the encoder reads, what the decoder is given, and the end token if that is a target."""
    vocabulary, separate = network.vocabulary, alignment.separate
    source = _stated_frame(network) or (None if separate else alignment.frame)
    if alignment.shift == 1 and vocabulary.start is None and network.keywords.start is None:
        raise vocabulary.ask_for("start")
    if source is None:
        raise InputError(
            f"Cannot tell which special tokens the encoder of {type(network.module).__name__} was given in training.",
            f"Say so with {line('reads', str(WHOLE))}, or 'start+words', 'words+end' or 'words'.",
        )
    written = source
    if separate:
        start = (
            alignment.shift == 1
            or (alignment.frame if alignment.frame and not vocabulary.frame else source).start
        )
        written = Frame(start, source == WHOLE or not alignment.has_spare_step)
    if alignment.shift == 1 and not (written.start and vocabulary.start is not None):
        raise UnscorableError(
            "The decoder is given no start token, so it never predicts the first word.",
            f"If training put one before each text, add {line('reads', str(WHOLE))}.",
            MisfitError.DECODER,
        )
    return source, written, vocabulary.end if written.end or alignment.has_spare_step else None


def _completed(reading: Reading) -> Reading:
    """With the pooling, and with the longest text that the tokenizer allows and the model runs on."""
    encoder, decoder, network = reading.encoder, reading.decoder, reading.encoder.network
    limits = (network.keywords.max_tokens or network.vocabulary.max_tokens, network.pad_to)
    specials = len(network.vocabulary.framed([0], reading.frame)) - 1
    stated = min((limit - specials for limit in limits if limit), default=None)

    def fails(length: int) -> bool:
        words = trials.words(network, (length,))
        try:
            z = encoder.posterior([network.vocabulary.framed(words[0], reading.frame)])[:, 0]
            if decoder:
                decoder.at_step(0, z, decoder.closed(words), None)
        except MisfitError:
            return True
        return False

    longest = min(stated or LONGEST_TRIED, LONGEST_TRIED)
    if fails(longest):
        stated = trials.WORDS - 1 + bisect_left(range(trials.WORDS, longest), True, key=fails)
    return replace(reading, max_words=stated, pooling=find_pooling(encoder))
