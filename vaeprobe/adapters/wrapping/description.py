"""What was found and proved about a wrapped module, as `ModelInfo`."""

import re
from collections.abc import Iterator

from vaeprobe.adapters.transformer.subwords import weights_per_token
from vaeprobe.adapters.wrapping.borrowing import rates
from vaeprobe.adapters.wrapping.decoder import Decoder
from vaeprobe.adapters.wrapping.keywords import line
from vaeprobe.adapters.wrapping.reading import Reading
from vaeprobe.protocols import Capability, ModelInfo, Prior

FAMILY = "wrapped"
_OTHER_PRIOR = re.compile(r"prior|pseudo|flow|(^|[._])(iaf|gmm)", re.IGNORECASE)


def describe(reading: Reading) -> ModelInfo:
    network, decoder = reading.encoder.network, reading.decoder
    notes = [*_encoder_notes(reading), *(_decoder_notes(decoder) if decoder else ())]
    warnings = list(_warnings(reading))
    unavailable: dict[Capability, str] = {}
    if decoder is None:
        reason = reading.no_decoder.cause.rstrip(".") if reading.no_decoder else "Only `encode` was given"
        unavailable["score"] = unavailable["decode"] = reason[0].lower() + reason[1:]
    if reading.pooling is None:
        unavailable["states"] = "no maximum over the encoder's steps was found"
    prior = network.keywords.prior
    if isinstance(prior, str):
        learned = next(filter(_OTHER_PRIOR.search, dict(network.module.named_parameters())), None)
        prior = None if learned else Prior()
        if learned:
            warnings.append(
                f"`{learned}` suggests a learned prior or a flow, so nothing is measured against N(0, I). "
                "Give the prior with prior=vaeprobe.Prior(...), or --set wrap.prior=standard."
            )
        elif not reading.encoder.layout.is_deterministic:
            notes.append("The prior is taken to be N(0, I).")
    weights = weights_per_token(network.module)
    return ModelInfo(
        family=FAMILY,
        device=str(network.weight.device),
        prior=prior,
        regularised=not reading.encoder.layout.is_deterministic,
        max_pooled=reading.pooling is not None,
        sees_source=bool(decoder and decoder.alignment.sees_source),
        told_length=bool(decoder and decoder.told_length),
        unavailable=unavailable,
        encoder_parameters=weights,
        decoder_parameters=weights,
        notes=notes,
        warnings=warnings,
    )


def _encoder_notes(reading: Reading) -> Iterator[str]:
    encoder, network = reading.encoder, reading.encoder.network
    keywords = network.keywords
    call = network.call or ("`encode` and `decode`" if keywords.encode else "`forward`, as given")
    yield f"{type(network.module).__name__} is run through {call}."
    yield network.vocabulary.describe()
    origin = "as given" if keywords.reads else "as its tokenizer writes" if network.vocabulary.frame else ""
    padded = f", padded to {network.pad_to} tokens" if network.pad_to else ""
    cut = f" Texts are cut to {reading.max_words} tokens." if reading.max_words else ""
    yield f"The encoder reads {reading.frame}{f' ({origin})' if origin else ''}{padded}.{cut}"
    size = " × ".join(str(size) for size in encoder.layout.kept if size > 1) or "1"
    if encoder.layout.is_deterministic:
        yield f"z is deterministic: the {size} numbers that `{network.latent or 'encode'}` returns."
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
    yield f"The {'probabilities' if decoder.logits.are_probabilities else 'logits'} are {place}.{end}"
    yield (
        "Checked: z moves the logits, nothing else in them is random, no step sees its own token or later ones, "
        f"and {'padding and ' if decoder.padded else ''}the other texts of a batch change nothing."
    )
    if alignment.matches_own_loss:
        yield "Checked: the targets and the token losses are those of the model's own loss."
    else:
        yield "Not checked against the model's own loss: no cross-entropy on targets of its own making was seen."


def _warnings(reading: Reading) -> Iterator[str]:
    network = reading.encoder.network
    if reading.no_decoder:
        yield f"Only the encoder is probed. {reading.no_decoder}"
    alignment = reading.decoder.alignment if reading.decoder else None
    if (
        alignment
        and network.call
        and not network.keywords.reads
        and (alignment.separate or not alignment.frame)
    ):
        yield (
            f"The encoder is given {reading.frame}, as the tokenizer writes it. The model cannot show whether training "
            f"cut a token off first: say what it read with {line('reads', str(reading.frame))}."
        )
    if network.keywords.one_by_one:
        yield "Each text is read alone. If the model mixes the texts of a batch, it was not trained that way."
    elif not (reading.encoder.padded or network.one_by_one):
        yield (
            "Padding changes this model's posterior, so texts are read without any. If training padded every "
            f"text to one length, add {line('pad_to', 32)} with that length."
        )
    if reading.decoder and (size := reading.decoder.logits.size) > network.vocabulary.size:
        yield f"The model has {size:,} tokens and the tokenizer {network.vocabulary.size:,}. Check that it is its own."
