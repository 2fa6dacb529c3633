"""Sound checkpoints that cannot be read as they are: what each is, and the step that makes it readable."""

from pathlib import Path

from vaeprobe.utils.errors import InputError

_SAVE_OUTPUTS = "Save its latents and reconstructions there with np.savez: see docs/checkpoints.md."
_FRAMEWORKS = {
    "Keras": ("*.h5", "*.hdf5", "*.keras"),
    "TensorFlow": ("*.pb", "*.index", "*.meta", "*.data-?????-of-?????", "*.tflite"),
    "Flax": ("*.msgpack",),
    "ONNX": ("*.onnx",),
    "GGUF": ("*.gguf",),
    "PaddlePaddle": ("*.pdparams",),
}


def refuse_other_formats(path: Path) -> None:
    if path.suffix == ".distcp" or path.name == ".metadata" or any(path.glob("*.distcp")):
        folder = path if path.is_dir() else path.parent
        raise InputError(
            f"{folder} is a sharded torch checkpoint, as FSDP saves it.",
            f"Merge it: python -m torch.distributed.checkpoint.format_utils dcp_to_torch {folder} model.pt",
        )
    if any(path.glob("*zero_pp_rank_*")) or "zero_pp_rank_" in path.name:
        raise InputError(
            f"{path} belongs to a sharded DeepSpeed checkpoint.",
            "Merge it with the zero_to_fp32.py that DeepSpeed saved beside it.",
        )
    for framework, patterns in _FRAMEWORKS.items():
        if path.is_file() and any(map(path.match, patterns)):
            raise InputError(f"{path} is in the format of {framework}, not PyTorch's.", _SAVE_OUTPUTS)


def refuse_lora(folder: Path) -> None:
    """Alone it is no model, and beside its base it would be ignored."""
    if lora := next(folder.glob("adapter_model.*"), None):
        raise lora_error(str(lora))


def lora_error(name: str) -> InputError:
    return InputError(
        f"{name} is a LoRA or another PEFT adapter, which is not applied to the base model that "
        "adapter_config.json names.",
        "Merge it with peft: PeftModel.from_pretrained(base, folder).merge_and_unload().save_pretrained(NEW). "
        "To judge the base alone, keep it in a folder without the adapter.",
    )
