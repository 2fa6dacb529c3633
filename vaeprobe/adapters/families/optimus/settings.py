"""What the saved arguments say about the network. Optimus's scripts each use other ones of them."""

from typing import Any

from vaeprobe.adapters.loading.source import Source
from vaeprobe.utils.errors import InputError

_PATHS = {"embedding": "latent_as_gpt_emb", "memory": "latent_as_gpt_memory"}
_SPACEFUSION = "num_s2s_bert_layer"  # only that script has it


def refuse_conditional(source: Source, arguments: dict[str, Any]) -> None:
    if "beta_cls" in arguments:
        raise InputError(
            f"{source.name} is from Optimus's label-conditional script, which is not supported: its z comes "
            "from a projection and a label embedding that these two halves do not hold.",
            "Use the VAE that it started from, or wrap the model yourself and pass --adapter.",
        )


def latent_paths(source: Source, arguments: dict[str, Any]) -> list[str]:
    ask = "Say how it was trained: --set latent=both|embedding|memory. The released models use both."
    if given := source.choice("latent", ("both", *_PATHS)):
        return list(_PATHS) if given == "both" else [given]
    if not arguments:
        raise InputError(
            f"{source.name} has no saved arguments, and its weights do not show how z enters the decoder.",
            ask,
        )
    if arguments.get("use_pretrained_model"):  # fine-tuning records the switches, and turns both on
        return list(_PATHS)
    if _SPACEFUSION in arguments:
        return ["memory"]
    if paths := [name for name, field in _PATHS.items() if arguments.get(field, 1) == 1]:
        return paths
    raise InputError(f"The saved arguments of {source.name} say that z never reaches the decoder.", ask)


def has_unit_variance(arguments: dict[str, Any]) -> bool:
    """Only `fb_mode` reaches the VAE: one script takes the flag and never sets the mode from it."""
    if _SPACEFUSION in arguments:  # its forward pass reads neither
        return False
    if "fb_mode" in arguments:
        return bool(arguments["fb_mode"] == 2)
    return bool(arguments.get("use_deterministic_connect"))
