"""Models and tokenizers that a checkpoint only names: a local folder, or a Hugging Face Hub repository."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from vaeprobe.adapters.loading.other_formats import lora_error, refuse_lora
from vaeprobe.adapters.loading.size_limits import check_layers
from vaeprobe.adapters.loading.source import Source, read_json
from vaeprobe.adapters.loading.weights import Weights, require_finite, some
from vaeprobe.engine.as_saved import loading_options, restore_output_layer, restore_steps
from vaeprobe.engine.pickles import checked_loading
from vaeprobe.engine.quiet import quietly
from vaeprobe.utils.errors import InputError, ProbeError
from vaeprobe.utils.files import digest, expanded, file_sha256
from vaeprobe.utils.progress import stage

REPOSITORY = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_OWNERS = {  # of the models that old scripts name without one
    "google-bert": r"bert-(base|large)-[a-z-]+",
    "openai-community": r"gpt2(-medium|-large|-xl)?",
    "distilbert": r"distilgpt2|distilbert-base-(un)?cased",
    "google-t5": r"t5-(small|base|large|3b|11b)",
}
_MODEL_FILES = ("*.json", "*.safetensors", "pytorch_model*.bin", "*.model", "vocab.txt", "merges.txt", "*.py")
_CONFIGS = ("config.json", "tokenizer_config.json")


def full_name(name: str) -> str:
    owner = next((owner for owner, pattern in _OWNERS.items() if re.fullmatch(pattern, name)), None)
    return f"{owner}/{name}" if owner else name


def download(repository: str, filename: str, revision: str | None = None) -> Path | None:
    """A file from the Hub or its local cache; None if the repository has no such file."""
    from huggingface_hub import errors, hf_hub_download

    try:
        with quietly(), stage(f"Fetching {repository}"):
            return Path(hf_hub_download(repository, filename, revision=revision))
    except Exception as error:  # the client raises its own, its HTTP library's and the system's
        offline = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not offline:
            return None
        raise InputError(
            f"{repository} is not a local path, and cannot be fetched from the Hugging Face Hub "
            f"({type(error).__name__}).",
            "Check the name and the network; a private or gated model needs `hf auth login`.",
        ) from error


def refuse_remote_lora(repository: str) -> None:
    """The cache holds only the files that were asked for. Offline, an earlier answer is remembered there."""
    found = None
    with suppress(InputError):
        found = download(repository, "adapter_config.json")
    if found:
        raise lora_error(f"The adapter_model of {repository}")


@dataclass(frozen=True)
class Pretrained:
    """A `transformers` model, pinned when it is first looked up."""

    name: str  # a folder's path, or a repository
    folder: Path  # holds config.json
    revision: str | None  # the commit of a repository; None for a folder
    trust_remote_code: bool = False
    stock: bool = False  # it was trained on the stock classes, whatever code it brings

    @classmethod
    def find(cls, name: object, source: Source, option: str) -> "Pretrained":
        """The model that a checkpoint names, unless `--set option` names another."""
        fix = f"Give a folder or a Hub name with --set {option}=NAME."
        given = source.options.get(option)
        wanted = given or name
        if not isinstance(wanted, str) or not wanted:
            raise InputError(f"{source.name} does not name its {option.replace('_', ' ')}.", fix)
        folder = expanded(wanted)
        if not given or (len(folder.parts) == 1 and not folder.is_dir()):
            found = (source.locate(f"{wanted}/{file}") for file in (*_CONFIGS, "vocab.txt", "vocab.json"))
            folder = next((file.parent for file in found if file), folder)
        if folder.is_dir():
            return cls(str(folder), folder, None, source.trust_remote_code)
        if not REPOSITORY.fullmatch(wanted):
            raise InputError(f"{source.name} needs {wanted}, which was not found.", fix)
        try:
            config = download(full_name(wanted), "config.json")
        except InputError as error:
            raise InputError(f"{source.name} needs {wanted}. {error.cause}", f"{error.fix} {fix}") from error
        if config is None:
            raise InputError(f"{wanted} has no config.json, so it is not a transformers model.", fix)
        return cls(full_name(wanted), config.parent, config.parent.name, source.trust_remote_code)

    @classmethod
    def named_by(cls, source: Source) -> "Pretrained":
        """The checkpoint itself."""
        folder = source.folder
        name, revision = (source.repository, folder.name) if source.repository else (str(folder), None)
        return cls(name, folder, revision, source.trust_remote_code)

    @cached_property
    def identity(self) -> str:
        """Changes whenever the weights, the config or the tokenizer do."""
        if self.revision:
            return digest(self.name, self.revision)
        return digest([(path.name, file_sha256(path)) for path in self.files])

    @property
    def files(self) -> list[Path]:
        return sorted(
            {path for pattern in _MODEL_FILES for path in self.folder.glob(pattern) if path.is_file()}
        )

    def saved(self, name: str) -> dict[str, Any]:
        """One of its JSON files as written; empty if it has none."""
        return read_json(self.folder / name) if (self.folder / name).is_file() else {}

    @property
    def brings_code(self) -> bool:
        return any("auto_map" in self.saved(name) for name in _CONFIGS)

    def __str__(self) -> str:
        return f"{self.name} (revision {self.revision[:12]})" if self.revision else self.name

    def config(self) -> Any:
        config = self._load("AutoConfig", "config")
        check_layers(self.name, config)
        return config

    def require_size(self, config: Any, weights: Weights, embedding: str) -> None:
        """For a checkpoint that holds this model's weights but not its config."""
        found, wanted = list(weights.shape(embedding)), [config.vocab_size, config.hidden_size]
        if found != wanted:
            raise InputError(
                f"{weights.path} was not trained over {self}: its embedding has shape {found}, not {wanted}.",
                "Name the model that training started from with --set base_model=NAME.",
            )

    def tokenizer(self, loader: str = "AutoTokenizer", **options: Any) -> Any:
        tokenizer = self._load(loader, "tokenizer", **options)
        # Without its files, a tokenizer loads all the same, with only the special tokens.
        if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
            raise InputError(f"{self.name} has no tokenizer files.", "Save the tokenizer into that folder.")
        with self._reading("tokenizer"):
            restore_steps(tokenizer, self.folder / "tokenizer.json")
        return tokenizer

    def model(self, loader: str, allow_unused: bool = False, **options: Any) -> Any:
        """In float32, with no weight missing. `allow_unused` lets the files hold more, such as a head."""
        import torch

        from vaeprobe.adapters.loading.fast_layers import speed_up

        refuse_lora(self.folder)
        if self.revision:
            refuse_remote_lora(self.name)
        untied = loading_options(self.saved("config.json"))
        with stage(f"Loading {self.name}"):
            model, report = self._load(
                loader, "weights", dtype=torch.float32, output_loading_info=True, **untied, **options
            )
        if untied and "lm_head.weight" in report["missing_keys"]:  # so it was tied after all
            model.lm_head.weight = model.get_input_embeddings().weight
            report["missing_keys"].remove("lm_head.weight")
        if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
            raise InputError(f"{self.name} lacks these keys: {some(missing)}.", "Use the complete model.")
        if report["unexpected_keys"] and not allow_unused:
            raise InputError(
                f"{self.name} has keys that a plain {model.config.model_type} does not have: "
                f"{some(report['unexpected_keys'])}.",
                "Ignoring them could change the numbers. Wrap the model yourself and pass --adapter.",
            )
        restore_output_layer(self.name, model, self.saved("config.json"))
        for key, tensor in model.named_parameters():
            require_finite(self.name, key, tensor)
        speed_up(model)
        return model

    def _load(self, loader: str, what: str, **options: Any) -> Any:
        import transformers

        # Without its own code, such a model may load as the stock class and compute something else.
        if self.brings_code and not (self.trust_remote_code or self.stock):
            raise InputError(
                f"{self.name} comes with its own Python code, which loading it would run.",
                "If you have read and trust that code, add --trust-remote-code.",
            )
        with checked_loading(), self._reading(what):
            return attrgetter(loader)(transformers).from_pretrained(
                self.name, revision=self.revision, trust_remote_code=self.trust_remote_code, **options
            )

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            with quietly():
                yield
        except (ProbeError, MemoryError):
            raise
        except Exception as error:  # any file of the model may be damaged, in any way
            reason = str(error).strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__
            raise InputError(
                f"Cannot load the {what} of {self.name}: {reason}.", "Check that the model is complete."
            ) from error
