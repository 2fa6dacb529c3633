"""The base models as LangVAE loads them, under the `transformers` 4.48 that it pins."""

from dataclasses import replace
from typing import Any

from vaeprobe.adapters.loading.hub import Pretrained
from vaeprobe.adapters.loading.source import Source

_SPACE = "▁"


def find_base(settings: dict[str, Any], source: Source, option: str) -> Pretrained:
    """LangVAE never passes `trust_remote_code`, so a stock class wins over the code that a model brings."""
    from transformers import CONFIG_MAPPING

    base = Pretrained.find(settings.get("model_path"), source, option)
    if str(base.saved("config.json").get("model_type")) in CONFIG_MAPPING:
        return replace(base, trust_remote_code=False, stock=True)
    return base


def base_config(base: Pretrained) -> Any:
    config = base.config()
    if base.stock:  # 4.48 left this field to a model's own code; later versions drop the causal mask for it
        vars(config).pop("is_causal", None)
    return config


def decoder_tokenizer(base: Pretrained) -> Any:
    """With what `add_prefix_space=True` did in 4.48. For Qwen and Llama 3, that was nothing."""
    from tokenizers import pre_tokenizers

    tokenizer, saved = base.tokenizer(), base.saved("tokenizer_config.json")
    kind = str(saved.get("tokenizer_class") or type(tokenizer).__name__).removesuffix("Fast")
    if not getattr(tokenizer, "is_fast", False):
        return tokenizer  # refused when words are counted
    backend = tokenizer.backend_tokenizer
    if kind == "LlamaTokenizer":
        _rebuild_with_prefix(backend, legacy=saved.get("legacy") is not False)
    steps = [backend.pre_tokenizer]
    # Only these two classes looked inside a sequence of steps.
    if kind in ("BloomTokenizer", "CohereTokenizer") and isinstance(steps[0], pre_tokenizers.Sequence):
        steps = list(backend.pre_tokenizer)
    for step in steps:
        if isinstance(step, pre_tokenizers.ByteLevel):
            step.add_prefix_space = True
    return tokenizer


def _rebuild_with_prefix(backend: Any, legacy: bool) -> None:
    """Llama 2's and Mistral's class set tokenizer.json aside, and converted the SentencePiece model anew."""
    from tokenizers import decoders, normalizers, pre_tokenizers

    if legacy:
        backend.normalizer = normalizers.Sequence(
            [normalizers.Prepend(_SPACE), normalizers.Replace(" ", _SPACE)]
        )
        backend.pre_tokenizer = None
    else:
        backend.normalizer = None
        backend.pre_tokenizer = pre_tokenizers.Metaspace(_SPACE, prepend_scheme="first", split=False)
    backend.decoder = decoders.Sequence(
        [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
