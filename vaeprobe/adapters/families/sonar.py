"""SONAR's text autoencoder, as the pair of `transformers` ports: an M2M100 encoder and an M2M100 decoder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vaeprobe.adapters.loading.hub import Pretrained
from vaeprobe.adapters.loading.locating import is_sonar_encoder
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.source import Source, read_json
from vaeprobe.adapters.transformer import LatentDecoder, PooledEncoder, TransformerAdapter
from vaeprobe.adapters.transformer.subwords import leading_specials, weights_per_token
from vaeprobe.protocols import Encoder, ModelInfo, Posterior
from vaeprobe.protocols.distributions import Distribution
from vaeprobe.utils.errors import InputError, suggest
from vaeprobe.utils.files import digest

FAMILY = "sonar"
LANGUAGE = "eng_Latn"
_NAME_DECODER = "--set decoder=PATH_OR_NAME"


class _EncoderAlone:
    def __init__(self, encoder: PooledEncoder, info: ModelInfo) -> None:
        self.encoder = encoder.to(info.device).eval()
        reason = f"SONAR's decoder is a separate model (name it with {_NAME_DECODER})"
        self.info = replace(
            info,
            unavailable={"score": reason, "decode": reason},
            encoder_parameters=weights_per_token(encoder.model),
        )

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Posterior | Distribution:
        return self.encoder.forward(texts)


def detects_layout(source: Source) -> bool:
    """The decoder's port is claimed too: read as a plain model, it would use an encoder that is not SONAR's."""
    if source.config.get("model_type") != "m2m_100":
        return False
    name = source.repository or source.folder.absolute().name
    return is_sonar_encoder(source.folder) or "sonar" in name.lower() or "decoder" in name.lower()


def load(source: Source) -> Encoder:
    source.allow_options(["decoder", "language"])
    if not is_sonar_encoder(source.folder):
        raise InputError(
            f"{source.name} is not SONAR's encoder, an M2M100Encoder. The encoder inside the decoder's port is "
            "another one.",
            f"Name the encoder, and the decoder with {_NAME_DECODER}; or name the folder that holds both.",
        )
    language = source.options.get("language", LANGUAGE)
    reader, writer = Pretrained.named_by(source), _find_decoder(source)
    halves = [reader, writer] if writer else [reader]
    tokenizer = _tokenizer(reader, language)
    encoder = PooledEncoder(
        reader.model("models.m2m_100.modeling_m2m_100.M2M100Encoder", config=reader.config()), tokenizer
    )
    sha256 = digest([half.identity for half in halves])
    info = replace(
        provenance(source, FAMILY, sha256, language),
        prior=None,
        regularised=False,
        files=[file for half in halves for file in half.files],
        architecture="SONAR",
        hyperparameters={"d": encoder.model.config.d_model},
        notes=[
            f"Encoder: {reader}. Decoder: {writer or 'none'}. The text is read as {language} (--set language)."
        ],
    )
    if writer is None:
        return _EncoderAlone(encoder, info)
    config = writer.config()
    if config.model_type != "m2m_100" or config.d_model != encoder.model.config.d_model:
        raise InputError(
            f"{writer} is not an M2M100 as wide as the encoder {reader}.",
            f"Name its decoder with {_NAME_DECODER}.",
        )
    model = writer.model("M2M100ForConditionalGeneration")
    model.get_encoder().layers = nn.ModuleList()  # never run
    decoder = LatentDecoder(model, _tokenizer(writer, language), memory=nn.Identity())
    return TransformerAdapter(encoder, decoder, info)


def _find_decoder(source: Source) -> Pretrained | None:
    """The one that is named, or the encoder's namesake beside it, or the only M2M100 there."""
    if source.flag("encoder_only"):
        return None
    if "decoder" in source.options:
        return Pretrained.find(None, source, "decoder")
    own = source.folder.absolute()
    beside = [] if source.repository else sorted(own.parent.glob("*decoder*/config.json"))
    found = [file.parent for file in beside if _is_decoder(file)]
    found = [folder for folder in found if folder.name == own.name.replace("encoder", "decoder")] or found
    if len(found) > 1:
        names = ", ".join(folder.name for folder in found)
        raise InputError(
            f"Several decoders lie beside {source.name}: {names}.", f"Choose with {_NAME_DECODER}."
        )
    return Pretrained(str(found[0]), found[0], None, source.trust_remote_code) if found else None


def _is_decoder(config: Path) -> bool:
    return read_json(config).get("architectures") == ["M2M100ForConditionalGeneration"]


def _tokenizer(half: Pretrained, language: str) -> Any:
    """It puts the language's token before the text, whatever its saved settings say."""
    tokenizer = half.tokenizer(legacy_behaviour=False)
    languages = [token for token in tokenizer.get_added_vocab() if "_" in token]
    if language not in languages:
        raise InputError(f"The tokenizer of {half} has no language {language}.", suggest(language, languages))
    tokenizer.src_lang = language
    if leading_specials(tokenizer) != [tokenizer.convert_tokens_to_ids(language)]:
        raise InputError(f"The tokenizer of {half} is not NLLB's.", "Use the folder as it was published.")
    return tokenizer
