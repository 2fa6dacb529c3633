"""What was found and proved about a wrapped module, as `ModelInfo`."""

from collections.abc import Iterator

import torch
from torch import nn

from vaeprobe.adapters.loading.weights import some
from vaeprobe.adapters.transformer.subwords import weights_per_token
from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.convention import CallingConvention
from vaeprobe.adapters.wrapping.decoder import Decoder
from vaeprobe.adapters.wrapping.keywords import line
from vaeprobe.adapters.wrapping.logits import NoLogitsError
from vaeprobe.adapters.wrapping.network import Network, moved
from vaeprobe.adapters.wrapping.temporary_state import rates
from vaeprobe.adapters.wrapping.vocabulary import Frame
from vaeprobe.protocols import Capability, Design, ModelInfo, Prior

FAMILY = "wrapped"


def describe(convention: CallingConvention) -> ModelInfo:
    network, decoder = convention.encoder.network, convention.decoder
    notes = [*_encoder_notes(convention), *(_decoder_notes(decoder) if decoder else ())]
    doubts = dict(_doubts(convention))
    warnings = [*_warnings(convention), *dict.fromkeys(doubts.values())]
    unavailable: dict[Capability, str] = {}
    if decoder is None:
        reason = convention.no_decoder.cause if convention.no_decoder else "Only `encode` was given"
        unavailable["score"] = unavailable["decode"] = _as_reason(reason)
    if convention.pooling is None:
        unavailable["states"] = "no maximum over the encoder's steps was found"
    prior, account = _prior(convention)
    (notes if prior or not convention.objective else warnings).extend(filter(None, [account]))
    weights = weights_per_token(network.module)
    return ModelInfo(
        family=FAMILY,
        device=str(network.weight.device),
        prior=prior,
        no_prior=_as_reason(account) if convention.objective else ModelInfo.no_prior,
        regularised=not convention.encoder.is_deterministic or convention.codebook is not None,
        max_pooled=convention.pooling is not None,
        sees_source=bool(decoder and decoder.alignment.sees_source),
        told_length=bool(decoder and decoder.told_length),
        told_label=convention.labels_encoder or convention.labels_decoder,
        unavailable=unavailable,
        encoder_parameters=weights,
        decoder_parameters=weights,
        notes=notes,
        warnings=warnings,
        doubts=doubts,
        design=_design(convention, prior),
    )


def _as_reason(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].rstrip(".")


def _prior(convention: CallingConvention) -> tuple[Prior | None, str]:
    """What the rate is measured against, and why. The model's own KL outranks the keyword."""
    stated, objective = convention.encoder.network.keywords.prior, convention.objective
    if stated is None:
        return None, "No prior was given."
    if objective is None:
        return Prior() if isinstance(stated, str) else stated, ""
    if convention.encoder.chained:
        return (
            None,
            "No rate is given: one latent's posterior rests on another's sample, so it has no closed form.",
        )
    if (found := objective.prior) and objective.has_kl:
        low, high = (torch.as_tensor(found.logvar) / 2).exp().aminmax()
        own = f"a Gaussian of its own, with deviations from {low:.3g} to {high:.3g}"
        kind = own if isinstance(found.mean, torch.Tensor) else "N(0, I)"
        kind = "one part's resting on another" if found.log_density else kind
        kind = "on the output of a flow, and z is what enters the flow" if objective.has_flow else kind
        return found, f"Checked: the rate is the model's own KL. The prior is {kind}."
    if isinstance(stated, Prior) and (stated.log_density or not objective.has_flow):
        return stated, f"The prior is as given. {objective.finding}"
    if objective.prior:
        return objective.prior, f"The prior is taken to be N(0, I). {objective.finding}"
    fix = (
        "Give the density of z as it is drawn, with prior=vaeprobe.Prior(log_density=...)."
        if objective.has_flow
        else "If the prior is N(0, I), add --set wrap.prior=standard, and otherwise prior=vaeprobe.Prior(...)."
    )
    return None, f"No rate is given. {objective.finding} {fix}"


def _design(convention: CallingConvention, prior: Prior | None) -> Design:
    """A network with both attention and recurrence, or neither, is of no known kind."""
    network = convention.encoder.network
    parts = list(network.module.modules())
    recurs = any(isinstance(part, nn.RNNBase | nn.RNNCellBase) for part in parts)
    attends = any("attention" in type(part).__name__.lower() for part in parts)
    rows = dummy_inputs.block(network)
    onwards, backwards = (
        convention.encoder.posterior(dummy_inputs.whole(network, [row[::step] for row in rows]))
        for step in (1, -1)
    )
    return Design(
        None if recurs == attends else "recurrent" if recurs else "transformer",
        "max" if convention.pooling else None,
        () if moved(onwards, backwards).any() else ("bag of words",),
        wrapped_with=_arguments(network)
        if convention.objective and prior and not prior.log_density
        else None,
    )


def _arguments(network: Network) -> str:
    """As they are typed. A capital name stands for an object of the user's."""
    typed = ["model", "tokenizer", *["decoder_tokenizer=decoder_tokenizer"] * network.has_two_tokenizers]
    for name, value in vars(network.keywords).items():
        if value not in (None, (), [], "auto") and (name != "one_by_one" or value):
            is_plain = isinstance(value, str | int | list | tuple)
            typed.append(f"{name}={repr(value) if is_plain else name.upper()}")
    return ", ".join(typed)


def _encoder_notes(convention: CallingConvention) -> Iterator[str]:
    encoder, network = convention.encoder, convention.encoder.network
    keywords = network.keywords
    call = network.call or ("`encode` and `decode`" if keywords.encode else "`forward`, as given")
    yield f"{type(network.module).__name__} is run through {call}."
    yield network.vocabulary.describe()
    if network.has_two_tokenizers:
        yield f"The decoder's own. {network.decoder_vocabulary.describe()}"
    origin = "as given" if keywords.reads else "as its tokenizer writes" if network.vocabulary.frame else ""
    padded = f", padded to {network.pad_to} tokens" if network.pad_to else ""
    cut = f" Texts are cut to {convention.max_words} tokens." if convention.max_words else ""
    yield f"The encoder reads {convention.frame}{f' ({origin})' if origin else ''}{padded}.{cut}"
    size = " + ".join(" × ".join(str(n) for n in each.kept if n > 1) or "1" for each in encoder.layouts)
    if convention.codebook:
        sizes = " and ".join(f"{int(n):,}" for n in convention.codebook.levels.prod(1).unique())
        yield f"z has {size} components. Checked: {len(convention.codebook.levels)} of {sizes} codes settle it."
    elif encoder.is_deterministic:
        origin = "its quantiser" if network.quantised else f"`{network.latent or 'encode'}`"
        yield f"z is deterministic: the {size} numbers that {origin} returns."
    else:
        checked = "" if keywords.encode else " Checked: it is the mean plus scaled Gaussian noise."
        yield f"z has {size} components.{checked}"
    if network.training:
        names = ", ".join(sorted(kind.__name__ for kind in network.training))
        yield f"{names} runs in training mode, without dropout. Checked: the logits are those of evaluation mode."
    if changed := {
        f"{label} = {value:g}" for label, _, _, value in rates(network.module, network.without_dropout)
    }:
        yield f"Set while it is probed: {', '.join(sorted(changed))}."
    if network.one_by_one:
        yield "Each text is run alone."
    else:
        padding = "padding, " if encoder.padded else ""
        yield f"Checked: {padding}the other texts of a batch and their order do not change a posterior."


def _decoder_notes(decoder: Decoder) -> Iterator[str]:
    alignment, site = decoder.alignment, decoder.logits.site
    place = site if site.startswith("the output") else f"the input of {site.removesuffix(' 1')}"
    end = "" if decoder.end_id is not None else " No end token is predicted."
    if alignment.separate:
        yield f"The decoder's text is {Frame(decoder.frame.start, decoder.end_id is not None)}."
    yield f"The {'probabilities' if decoder.logits.are_probabilities else 'logits'} are {place}.{end}"
    yield (
        "Checked: z moves the logits, nothing else in them is random, no step sees its own token or later ones, "
        f"and {'padding and ' if decoder.padded else ''}the other texts of a batch change nothing."
    )
    if decoder.memory:
        yield f"Checked: decoding with the cache of `{decoder.memory[0]}` gives the same logits."
    if alignment.matches_own_loss:
        yield "Checked: the targets and the token losses are those of the model's own loss."
    else:
        yield "Not checked against the model's own loss: no cross-entropy on targets of its own making was seen."


def _warnings(convention: CallingConvention) -> Iterator[str]:
    network = convention.encoder.network
    if convention.no_decoder:
        yield f"Only the encoder is probed. {convention.no_decoder}"
    alignment = convention.decoder.alignment if convention.decoder else None
    is_shown = alignment and alignment.frame and not alignment.separate
    is_stated = network.keywords.reads or (
        network.vocabulary.frame and (network.has_two_tokenizers or not alignment)
    )
    if (
        network.call
        and not (is_shown or is_stated)
        and (alignment or isinstance(convention.no_decoder, NoLogitsError))
    ):
        yield (
            f"The encoder is given {convention.frame}. The model cannot show whether training "
            f"cut a token off first: say what it read with {line('reads', str(convention.frame))}."
        )
    if convention.labels_encoder or convention.labels_decoder:
        yield (
            "The model is told each row's label, so z is judged beside it: z need not hold the label, and losses "
            f"are those of a text given its label. If training gave none, add {line('label_order', False)}."
        )
    if convention.uncalled:
        yield f"The model's forward pass never uses {some(convention.uncalled)}."
    if convention.decoder and (size := convention.decoder.logits.size) > (
        own := network.decoder_vocabulary.size
    ):
        yield f"The model has {size:,} tokens and the tokenizer {own:,}. Check that it is its own."


def _doubts(convention: CallingConvention) -> Iterator[tuple[str, str]]:
    """The doctor's checks that pass only because of how the model is run."""
    network = convention.encoder.network
    if network.keywords.one_by_one:
        alone = (
            "Each text is read alone. If the model mixes the texts of a batch, it was not trained that way."
        )
        yield from (("order", alone), ("batch_mates", alone))
    if convention.reads_padding:
        size = network.keywords.pad_batch
        how = f"padded to the median width of batches of {size}" if size else "not padded"
        how = f"padded to {network.pad_to} tokens" if network.pad_to else how
        yield "padding", f"Padding changes this model's z. Texts are {how}, which must be as in training."
