"""A causal `transformers` language model such as GPT-2, which serves as --baseline."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from vaeprobe.adapters.loading.hub import Pretrained
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.transformer import LatentDecoder
from vaeprobe.adapters.transformer.subwords import weights_per_token
from vaeprobe.protocols import ModelInfo, Posterior, Targets

FAMILY = "causal-lm"


class LanguageModel:
    """A text is scored after the start token, and with the end token."""

    def __init__(self, decoder: LatentDecoder, info: ModelInfo) -> None:
        self.decoder, self.info = decoder.to(info.device).eval(), info
        self.token_space, self.tokenize = decoder.subwords.space, decoder.subwords.tokenize
        with torch.no_grad():
            decoder.find_shortcut(decoder.start(torch.zeros(1, 0)))

    def encode(self, texts: Sequence[str]) -> Posterior:
        return Posterior(torch.zeros(len(texts), 0))

    @torch.no_grad()
    def score(self, z: Tensor, targets: Targets) -> Tensor:
        return self.decoder.score(self.decoder.start(z), targets)


def detects_layout(source: Source) -> bool:
    if not (classes := source.config.get("architectures")) or source.config.get("is_encoder_decoder"):
        return False
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    return classes[0] in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()


def load(source: Source) -> LanguageModel:
    source.allow_options([])
    base = Pretrained.named_by(source)
    model = base.model("AutoModelForCausalLM")
    info = replace(
        provenance(source, FAMILY, base.identity),
        has_latent=False,
        decoder_parameters=weights_per_token(model),
        files=base.files,
        architecture=model.config.model_type,
        notes=[f"{base} is read as a language model."],
    )
    return LanguageModel(LatentDecoder(model, base.tokenizer()), info)
