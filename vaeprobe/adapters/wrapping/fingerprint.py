"""What decides a wrapped model's outputs, as the key under which costly results are kept."""

import hashlib
import sys
import sysconfig
from pathlib import Path

import torch
from torch import Tensor

from vaeprobe.adapters.wrapping import dummy_inputs
from vaeprobe.adapters.wrapping.adapter import WrappedModel
from vaeprobe.adapters.wrapping.decoder import given_alone
from vaeprobe.utils.files import digest, file_sha256

_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[2]),
)


@torch.no_grad()
def fingerprint(model: WrappedModel, settings: object) -> str | None:
    """None where the outputs also rest on the corpus: on its labels, or on the width of its batches."""
    if model.info.told_label or model.keywords.pad_batch:
        return None
    module, convention = model.module, model.convention
    packages = {type(part).__module__.partition(".")[0] for part in module.modules()} - {
        "torch",
        "transformers",
    }
    sources = {
        Path(file)
        for name, code in list(sys.modules.items())
        if isinstance(file := getattr(code, "__dict__", {}).get("__file__"), str)
        and (name.partition(".")[0] in packages or not file.startswith(_INSTALLED))
    }
    # The constructor may also read a config file, or the environment. Some outputs bear witness to those.
    words = dummy_inputs.block(convention.encoder.network)
    outputs = [convention.encoder.posterior(dummy_inputs.whole(convention.encoder.network, words))]
    if decoder := convention.decoder:
        outputs.append(decoder.losses(given_alone(outputs[0][:, 0], words), decoder.closed(words)))
    tensors = (*module.parameters(), *module.buffers(), *outputs)
    return digest(
        settings,
        [file_sha256(path) for path in sorted(sources) if path.is_file()],
        [_sha256(tensor) for tensor in tensors],
        [vocabulary.definition for vocabulary in (model.vocabulary, model.decoder_vocabulary)],
        model.info.notes,
        [_sha256(torch.as_tensor(part)) for part in (prior.mean, prior.logvar)]
        if (prior := model.info.prior)
        else None,
    )


def _sha256(tensor: Tensor) -> str:
    values = tensor.detach().to_dense().cpu().contiguous().view(-1).view(torch.uint8)
    return hashlib.sha256(values.numpy().data).hexdigest()
