"""Where a version of `transformers` overrides what a model's files say, the files win: training followed them."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import nn

from vaeprobe.utils.errors import InputError


def restore_steps(tokenizer: Any, file: Path) -> None:
    """A tokenizer class builds its own steps around the saved vocabulary, differently in each version."""
    from tokenizers import Tokenizer, normalizers, pre_tokenizers

    is_stock = type(tokenizer).__module__.startswith("transformers.")
    if not (is_stock and hasattr(tokenizer, "backend_tokenizer") and file.is_file()):
        return
    saved, backend = Tokenizer.from_file(str(file)), tokenizer.backend_tokenizer
    # In every version, tokenizer_config.json decides BERT's letter case and a lone byte-level step's prefix.
    if not _both(normalizers.BertNormalizer, saved.normalizer, backend.normalizer):
        backend.normalizer = saved.normalizer
    if _both(pre_tokenizers.ByteLevel, saved.pre_tokenizer, backend.pre_tokenizer):
        saved.pre_tokenizer.add_prefix_space = backend.pre_tokenizer.add_prefix_space
    backend.pre_tokenizer, backend.decoder = saved.pre_tokenizer, saved.decoder


def _both(kind: type, first: object, second: object) -> bool:
    return isinstance(first, kind) and isinstance(second, kind)


def _runs_version_4() -> bool:
    return version("transformers").startswith("4.")


def _scales_logits(config: dict[str, Any]) -> bool:
    """Version 4 scales T5's logits if its output layer is tied. Version 5 has a field, and never scales mT5's."""
    if config.get("model_type") == "mt5" and not str(config.get("transformers_version")).startswith("4."):
        return False
    return bool(config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)))


def loading_options(config: dict[str, Any]) -> dict[str, Any]:
    """Version 5 calls every T5 tied, and version 4 would then drop the output layer that the files hold."""
    untie = _runs_version_4() and config.get("tie_word_embeddings", True) and not _scales_logits(config)
    return {"tie_word_embeddings": False} if untie else {}


def restore_output_layer(name: str, model: Any, config: dict[str, Any]) -> None:
    """T5's family is always loaded as tied, though an untied one has its own layer and unscaled logits."""
    output = model.get_output_embeddings()
    if output is None:
        return
    tied = config.get("tie_word_embeddings", True)
    tables = (module for module in model.modules() if isinstance(module, nn.Embedding))
    if not tied and any(table.weight is output.weight for table in tables):
        raise InputError(
            f"{name} has tie_word_embeddings=false, but its weights do not hold both an output layer "
            "(lm_head.weight) and separate embeddings.",
            "Use the complete model.",
        )
    if not _scales_logits(config):
        # The weights are already in place. Each field decides the scale in some version.
        model.config.scale_decoder_outputs = model.config.tie_word_embeddings = False
    elif model.config.model_type == "mt5" and not _runs_version_4():
        # Version 5 never scales an mT5's last states, so the norm before the output layer does it.
        model.decoder.final_layer_norm.weight.data *= model.config.d_model**-0.5
