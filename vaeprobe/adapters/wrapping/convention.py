"""Trying the ways to run a model until one passes every proof."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from vaeprobe.adapters.loading.weights import some
from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.alignment import Alignment, align
from vaeprobe.adapters.wrapping.calls import (
    LABEL,
    LEFT_OUT,
    MASK,
    Call,
    member,
    own_classes,
    proposals,
)
from vaeprobe.adapters.wrapping.codes import Codebook, find_codebook
from vaeprobe.adapters.wrapping.decoder import Decoder, given_alone, proved
from vaeprobe.adapters.wrapping.encoder import (
    MOST_SITES,
    Encoder,
    RandomError,
    UnsortedError,
    find_encoder,
    reads_padding,
)
from vaeprobe.adapters.wrapping.encoder_internals import Pooling, find_pooling
from vaeprobe.adapters.wrapping.frames import evident_frame, find_frames, stated_frame
from vaeprobe.adapters.wrapping.keywords import (
    ASK_FORWARD,
    Keywords,
    MisfitError,
    UnscorableError,
    line,
)
from vaeprobe.adapters.wrapping.logits import Logits, NoLogitsError, find_heads
from vaeprobe.adapters.wrapping.memory import Memory
from vaeprobe.adapters.wrapping.network import Network, moved
from vaeprobe.adapters.wrapping.objective import Objective, Pass
from vaeprobe.adapters.wrapping.recorder import ForwardRecorder
from vaeprobe.adapters.wrapping.temporary_state import weights_kept
from vaeprobe.adapters.wrapping.vocabulary import WHOLE, Frame, Vocabulary
from vaeprobe.utils.errors import InputError

LONGEST_TRIED = 520  # words; just past the usual table of 512 positions
_WIDTH = re.compile(r"(max|seq)\w*len(gth)?")


@dataclass(frozen=True)
class CallingConvention:
    encoder: Encoder
    frame: Frame  # of the encoder's text
    decoder: Decoder | None
    no_decoder: MisfitError | None = None  # why not
    max_words: int | None = None  # in the encoder's tokens, the special ones left out
    max_targets: int | None = None  # the same in the decoder's
    pooling: Pooling | None = None
    codebook: Codebook | None = None
    objective: Objective | None = None  # None for a deterministic z
    uncalled: frozenset[str] = frozenset()  # trained weights
    reads_padding: bool = False
    labels_encoder: bool = False
    labels_decoder: bool = False


@torch.inference_mode(False)  # the objective is read from gradients
@torch.no_grad()
def find_convention(
    module: nn.Module, vocabularies: tuple[Vocabulary, Vocabulary], keywords: Keywords
) -> CallingConvention:
    pad_to = vocabularies[0].pad_to if keywords.pad_to is None else keywords.pad_to or None
    plain = Network(
        module, *vocabularies, keywords, None, keywords.latent, one_by_one=keywords.one_by_one, pad_to=pad_to
    )
    failures: list[MisfitError] = []
    partial: list[CallingConvention] = []
    for network in _networks(plain, failures):
        for variant in _variants(network, failures):
            try:
                with weights_kept(module) if variant.training else nullcontext():
                    convention = _read(variant)
            except MisfitError as failure:
                failures.append(failure)
                continue
            if convention.no_decoder is None:
                return _completed(convention)
            failures.append(convention.no_decoder)
            partial.append(convention)
    if partial:
        return _completed(partial[0])
    furthest = max(failures, key=lambda failure: failure.stage)
    raise InputError(furthest.cause, furthest.fix) from furthest.__cause__


def _networks(plain: Network, failures: list[MisfitError]) -> Iterator[Network]:
    module, keywords, pad_to = plain.module, plain.keywords, plain.pad_to
    method = keywords.forward if isinstance(keywords.forward, str) else None
    named = (
        value for part in module.modules() for name, value in vars(part).items() if _WIDTH.fullmatch(name)
    )
    widths = (
        []
        if pad_to
        else sorted({value for value in named if isinstance(value, int) and value > dummy_inputs.WORDS})
    )
    for width in (pad_to, *widths):
        if keywords.encode or callable(keywords.forward):
            yield replace(plain, pad_to=width)
        else:
            yield from (
                replace(plain, call=call, pad_to=width)
                for call in proposals(module, method, keywords.label_order is not False)
            )
        if not failures:
            raise InputError(f"{type(module).__name__} has no forward method.", ASK_FORWARD)
        if any(failure.stage > MisfitError.LATENT for failure in failures):
            return  # a fixed width is only for a model that runs on no other


def _variants(network: Network, failures: list[MisfitError]) -> Iterator[Network]:
    """Evaluation mode first. Each is followed by the next only if it failed."""
    yield network
    if failures[-1].may_need_training:
        own, count = own_classes(network.module), len(failures)
        for kinds in dict.fromkeys([*(frozenset([kind]) for kind in own), frozenset(own)]):
            yield replace(network, training=kinds)
        if all(failure.stage == MisfitError.LATENT for failure in failures[count - 1 :]):
            yield replace(network, quantised=True)
            if member(network.module, "encode"):
                yield replace(network, latent="encode")


def _read(network: Network) -> CallingConvention:
    try:
        return _prove(network)
    except UnsortedError:
        return _read(replace(network, one_by_one=True))
    except RandomError:
        if network.without_dropout:
            raise
        return _read(replace(network, without_dropout=True))


def _prove(network: Network) -> CallingConvention:
    encoder, keywords = find_encoder(network), network.keywords
    if network.call:
        encoder = _with_label(_with_proved_call(encoder, network.call))
        network = encoder.network
    if network.latent != keywords.latent and (idle := Pass(encoder).idle()):
        raise MisfitError(f"With `{network.latent}` as z, {some(idle)} would be idle.", ASK_FORWARD)
    if keywords.encode and not keywords.decode:
        return CallingConvention(encoder, stated_frame(network) or WHOLE, None)
    source = stated_frame(network)
    try:
        heads, random = find_heads(encoder)
        if random and not network.without_dropout:
            raise random
        if random and random.is_gaussian and network.sites < MOST_SITES:
            with suppress(MisfitError):  # the noise may be that of a further latent
                return _prove(replace(network, sites=network.sites + 1))
        if random:
            source = source or evident_frame(next(iter(heads.values())))
            raise UnscorableError(random.cause, random.fix, random.stage)
        logits, alignment = _decoding_head(heads)
        if alignment.separate and not network.has_two_tokenizers:
            _prove_one_vocabulary(logits)
        source, written, end_id = find_frames(network, alignment)
        decoder = proved(Decoder(logits, alignment, source, written, end_id))
    except UnscorableError as failure:
        if source or isinstance(failure, NoLogitsError):
            return CallingConvention(encoder, source or WHOLE, None, failure)
        failure.fix += f" To probe the encoder alone, say what it reads: {line('reads', str(WHOLE))}."
        raise
    if network.call and "lengths" in network.call.packing and (decoder.told_length or not encoder.padded):
        cause = "Cannot tell what the batch holds beside the text: the model does not use it as lengths."
        raise MisfitError(cause, ASK_FORWARD, MisfitError.DECODER)
    return CallingConvention(encoder, source, decoder)


def _decoding_head(heads: dict[str, Logits]) -> tuple[Logits, Alignment]:
    """The one head that could write a text token by token."""
    aligned, failures = {}, []
    for name, logits in heads.items():
        try:
            aligned[name] = align(logits)
        except MisfitError as failure:
            failures.append(failure)
    if len(aligned) > 1:
        first, *others = aligned
        raise InputError(
            f"Several heads predict the next token: `{first}` and `{'`, `'.join(others)}`.",
            f"Name the one that the model generates with, as in {line('output_layer', first)}.",
        )
    if not aligned:
        raise failures[0]
    return aligned.popitem()[1]


def _prove_one_vocabulary(logits: Logits) -> None:
    network, sizes = logits.encoder.network, set[int]()

    def note(ids: Tensor, table: Tensor, result: Tensor) -> Tensor:
        sizes.update([len(table)] * (len(table) >= network.vocabulary.size))
        return result

    logits.encoder.one_pass(dummy_inputs.encoder_rows(network), ForwardRecorder(on_lookup=note))
    if sizes and logits.size not in sizes:
        raise InputError(
            f"The encoder reads {max(sizes):,} tokens and the decoder writes {logits.size:,}, with one tokenizer.",
            "Give the encoder's with --tokenizer, and the decoder's with --decoder-tokenizer (decoder_tokenizer=).",
        )


def _with_label(encoder: Encoder) -> Encoder:
    """An argument takes the label only if the model looks it up as a class, and none that is left out may matter."""
    network, call = encoder.network, encoder.network.call
    assert call is not None
    recorded = Pass(encoder)
    if LABEL in call.given.values():
        if not recorded.looks_up_labels():
            raise MisfitError(f"In {call}, the label is not used as a class.", ASK_FORWARD, MisfitError.GUESS)
    elif network.keywords.label_order is not False:
        for name in [name for name, role in call.given.items() if role == LEFT_OUT]:
            with suppress(MisfitError):
                return _with_label(find_encoder(replace(network, call=replace(call, label=name, given={}))))
    left_out = [name for name, role in call.given.items() if role == LEFT_OUT]
    if left_out and (uncalled := recorded.uncalled()):
        parts = sorted({name.rpartition(".")[0] or name for name in uncalled})
        raise MisfitError(
            f"Without `{'`, `'.join(left_out)}`, the model never uses {some(uncalled)}.",
            f"If training did without too, add {line('unused_parts', parts)}. {ASK_FORWARD}",
            MisfitError.DECODER,
        )
    return encoder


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


def _completed(convention: CallingConvention) -> CallingConvention:
    encoder, decoder, network = convention.encoder, convention.decoder, convention.encoder.network
    keywords, padded = network.keywords, reads_padding(encoder)
    if padded and not network.pad_to and keywords.pad_to is None and keywords.pad_batch is None:
        raise InputError(
            f"Padding changes the z of {type(network.module).__name__}, so texts must be padded as in training.",
            f"For batches that were padded to their longest text, give their size, as in {line('pad_batch', 32)}. "
            f"For one fixed length, give {line('pad_to', 64)}, and for no padding, {line('pad_to', False)}.",
        )
    words, second = (
        dummy_inputs.block(network),
        torch.ones(len(dummy_inputs.block(network)), dtype=torch.long),
    )
    rows = dummy_inputs.whole(network, words)
    posterior = encoder.one_pass(rows)
    labels_decoder = False
    if decoder:
        given, targets = given_alone(posterior[:, 0], words), decoder.closed(words)
        losses = (decoder.losses(each, targets) for each in (given, given._replace(labels=second)))
        labels_decoder = bool(moved(*losses).any())
    return replace(
        _with_limits(convention),
        pooling=find_pooling(encoder),
        codebook=find_codebook(encoder),
        objective=None if encoder.is_deterministic else _objective(encoder),
        uncalled=frozenset(Pass(encoder).uncalled() if decoder else ()),
        reads_padding=padded,
        labels_encoder=bool(moved(encoder.one_pass(rows, labels=second), posterior).any()),
        labels_decoder=labels_decoder,
    )


def _objective(encoder: Encoder) -> Objective:
    """Where this call computes no KL, another method with the same posterior may."""
    network, own = encoder.network, Pass(encoder).objective()
    rows, settled = dummy_inputs.encoder_rows(network), {network.call and network.call.method}
    posterior = encoder.one_pass(rows)
    plain = replace(network, keywords=replace(network.keywords, forward=None, encode=None, decode=None))
    for call in () if own.has_kl else proposals(network.module, None, True):
        with suppress(MisfitError):
            if call.method not in settled:
                other = find_encoder(replace(plain, call=call))
                if network.agree(other.one_pass(rows), posterior):
                    if (found := Pass(other).objective()).has_kl:
                        return found
                    own = found if found.prior and not network.call else own
                    settled.add(call.method)
    return own


def _with_limits(convention: CallingConvention) -> CallingConvention:
    """The longest texts that the tokenizers allow and the model runs on."""
    encoder, decoder, network = convention.encoder, convention.decoder, convention.encoder.network
    z = encoder.one_pass(dummy_inputs.encoder_rows(network))[:1, 0]

    def fails(length: int, encodes: bool, decodes: bool) -> bool:
        words = dummy_inputs.words(network, (length,))
        try:
            if encodes:
                encoder.posterior([network.vocabulary.framed(words[0], convention.frame)])
            if decodes and decoder:
                given = given_alone(z, words if encodes else dummy_inputs.block(network)[:1])
                replace(decoder, memory=None, told_length=False).following(
                    given, [words[0][:-1] if decoder.end_id is None else words[0]], Memory()
                )
        except MisfitError:
            return True
        return False

    def limit(vocabulary: Vocabulary, frame: Frame, encodes: bool, decodes: bool) -> int | None:
        limits = (network.keywords.max_tokens or vocabulary.max_tokens, network.pad_to)
        specials = len(vocabulary.framed([0], frame)) - 1
        stated = min((limit - specials for limit in limits if limit), default=None)
        longest = min(stated or LONGEST_TRIED, LONGEST_TRIED)
        if not fails(longest, encodes, decodes):
            return stated
        lengths = range(dummy_inputs.WORDS, longest)
        return (
            dummy_inputs.WORDS
            - 1
            + bisect_left(lengths, True, key=lambda length: fails(length, encodes, decodes))
        )

    if not (decoder and network.has_two_tokenizers):
        both = limit(network.vocabulary, convention.frame, True, True)
        return replace(convention, max_words=both, max_targets=both)
    return replace(
        convention,
        max_words=limit(network.vocabulary, convention.frame, True, False),
        max_targets=limit(network.decoder_vocabulary, decoder.frame, False, True),
    )
