"""A plain T5 or BART, or another sequence-to-sequence model, as a deterministic autoencoder."""

from pathlib import Path

from vaeprobe.adapters.hub import Pretrained
from vaeprobe.adapters.source import Source, read_json
from vaeprobe.adapters.transformer import LatentDecoder, PooledEncoder, TransformerAdapter
from vaeprobe.errors import InputError
from vaeprobe.files import digest
from vaeprobe.protocols import ModelInfo

FAMILY = "seq2seq"


def detects_layout(source: Source) -> bool:
    config = _folder(source) / "config.json"
    own_file = source.path.is_dir() or source.path.name.startswith(
        ("config.json", "model.safe", "pytorch_model")
    )
    return own_file and config.is_file() and "model_type" in read_json(config)


def load(source: Source) -> TransformerAdapter:
    source.allow_options([])
    folder = _folder(source)
    name, revision = (source.repository, folder.name) if source.repository else (str(folder), None)
    base = Pretrained(name, folder, revision, source.trust_remote_code)
    config = base.config()
    if not config.is_encoder_decoder:
        raise InputError(
            f"{source.name} is a {config.model_type} model, not an encoder with a decoder such as T5 "
            "or BART.",
            "To use it as one half of a VAE, see TransformerAdapter in docs/adapters.md.",
        )
    tokenizer, model = base.tokenizer(), base.model("AutoModelForSeq2SeqLM")
    info = ModelInfo(
        family=FAMILY,
        device=source.device,
        regularised=False,
        path=source.name,
        sha256=base.identity,
        fingerprint=digest(FAMILY, base.identity),
        files=base.files,
        architecture=config.model_type,
        notes=[
            f"{base} is read as a deterministic autoencoder: its decoder attends to every encoder state, "
            "and their mean stands in for z."
        ],
    )
    return TransformerAdapter(
        PooledEncoder(model.get_encoder(), tokenizer), LatentDecoder(model, tokenizer), info
    )


def _folder(source: Source) -> Path:
    return source.path if source.path.is_dir() else source.path.parent
