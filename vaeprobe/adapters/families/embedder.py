"""A sentence embedder, through sentence-transformers: an encoder with no decoder and no variance."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from vaeprobe.adapters.loading.custom import blamed_on
from vaeprobe.adapters.loading.hub import Pretrained, download
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.transformer.subwords import weights_per_token
from vaeprobe.engine.quiet import quietly
from vaeprobe.protocols import Design, ModelInfo, Posterior
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import digest, file_sha256

FAMILY = "sentence-embedder"
_PIPELINE = "modules.json"
_NO_DECODER = "a sentence embedder has no decoder"


@dataclass
class Embedder:
    model: Any
    info: ModelInfo

    def encode(self, texts: Sequence[str]) -> Posterior:
        return Posterior(self.model.encode(list(texts), convert_to_tensor=True, show_progress_bar=False))


def detects_layout(source: Source) -> bool:
    if source.repository:
        with suppress(InputError):  # offline, a file that was never fetched counts as absent
            download(source.repository, _PIPELINE, source.folder.name)
    return source.path.is_dir() and (source.path / _PIPELINE).is_file()


def load(source: Source) -> Embedder:
    source.allow_options([])
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(
            f"{source.name} is a sentence embedder, which needs sentence-transformers.",
            "Install it: pip install sentence-transformers",
        ) from error
    base = Pretrained.named_by(source)
    base.config()  # refuses code that was not trusted
    with blamed_on(f"Loading {source.name}", "Check that the model is complete."), quietly():
        model = SentenceTransformer(
            base.name,
            device=source.device,
            revision=base.revision,
            trust_remote_code=source.trust_remote_code,
        )
    files = (
        []
        if base.revision
        else sorted(
            path for path in base.folder.rglob("[!.]*") if path.is_file() and ".git" not in path.parts
        )
    )
    identity = digest(list(map(file_sha256, files))) if files else base.identity
    info = replace(
        provenance(source, FAMILY, identity, version("sentence-transformers")),
        prior=None,
        regularised=False,
        mean_is_z=True,
        unavailable={"score": _NO_DECODER, "decode": _NO_DECODER},
        encoder_parameters=weights_per_token(model),
        files=files,
        notes=[f"{base} is read as a sentence embedder. It reads the first {model.max_seq_length} tokens."],
        design=Design(trainable=False),
    )
    return Embedder(model.float().eval(), info)
