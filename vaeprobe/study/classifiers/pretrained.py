"""A Hugging Face sequence classifier, with its labels mapped to the corpus's."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vaeprobe.engine.as_saved import restore_steps
from vaeprobe.engine.batching import map_batches, rough_length
from vaeprobe.engine.quiet import quietly
from vaeprobe.utils.errors import InputError, suggest
from vaeprobe.utils.progress import stage

BATCH_TOKENS = 2048
_POLARITIES = {"negative": ("negative", "neg", "0", "-1"), "positive": ("positive", "pos", "1", "+1")}


@dataclass(frozen=True)
class Pretrained:
    model: Any
    tokenizer: Any
    mapping: dict[str, str]  # the classifier's label to the corpus's
    classes: Sequence[str]

    @property
    def sha256(self) -> str:
        """Of the weights, since a folder keeps its name when the classifier is trained again."""
        content = hashlib.sha256()
        for weight in self.model.parameters():
            content.update(weight.detach().cpu().contiguous().numpy().data)
        return content.hexdigest()

    def predict(self, texts: Sequence[str]) -> NDArray[np.int64]:
        """The likeliest of the mapped labels, as indices into `classes`."""
        names = self.model.config.id2label
        outputs = [output for output, name in names.items() if name in self.mapping]
        codes = np.array([self.classes.index(self.mapping[names[output]]) for output in outputs])
        longest = min(
            self.tokenizer.model_max_length, getattr(self.model.config, "max_position_embeddings", 514) - 2
        )

        def classify(batch: list[int]) -> torch.Tensor:
            chosen = [texts[index].strip() or "." for index in batch]
            inputs = self.tokenizer(
                chosen, padding=len(batch) > 1, truncation=True, max_length=longest, return_tensors="pt"
            )
            logits: torch.Tensor = self.model(**inputs.to(self.model.device)).logits
            return logits[:, outputs].argmax(1).cpu()

        can_pad = self.tokenizer.pad_token is not None and self.model.config.pad_token_id is not None
        predictions = np.empty(len(texts), dtype=np.int64)
        with stage("Classifying", len(texts)) as advance:
            for batch, best in map_batches(
                classify, list(map(rough_length, texts)), BATCH_TOKENS if can_pad else 1
            ):
                predictions[batch] = codes[best.numpy()]
                advance(len(batch))
        return predictions


def load_pretrained(
    name: str, classes: Sequence[str], label_map: Mapping[str, str], device: str, trust_remote_code: bool
) -> Pretrained:
    with stage(f"Loading {name}"), quietly():
        from transformers import AutoModelForSequenceClassification, AutoTokenizer
        from transformers.utils.hub import cached_file

        try:
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)
            restore_steps(tokenizer, Path(str(cached_file(name, "config.json"))).with_name("tokenizer.json"))
            model, loading = AutoModelForSequenceClassification.from_pretrained(
                name, trust_remote_code=trust_remote_code, output_loading_info=True, dtype=torch.float32
            )
        except Exception as error:  # the library raises many types for a bad name or folder
            raise InputError(
                f"The classifier {name} cannot be loaded: {str(error).strip().partition(chr(10))[0][:200]}",
                "Give the name or the folder of a Hugging Face sequence classifier.",
            ) from error
    if loading["missing_keys"]:
        raise InputError(
            f"{name} has no trained classification head, so its labels would be random.",
            "Give a model that was fine-tuned for sequence classification.",
        )
    mapping = map_labels(list(model.config.id2label.values()), classes, label_map)
    return Pretrained(model.to(device).eval(), tokenizer, mapping, classes)


def map_labels(names: Sequence[str], classes: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """As the user says; else by name; else negative and positive to 0 and 1. Never by order alone."""
    for name, label in given.items():
        if name not in names:
            raise InputError(f"The classifier has no label {name!r}.", suggest(name, names))
        if label not in classes:
            raise InputError(f"The corpus has no label {label!r}.", suggest(label, classes))
    by_spelling = {label.lower(): label for label in classes}
    mapping = dict(given)
    if not mapping:
        for name in names:
            plain = name.lower().removeprefix("label_")
            polarity = next((spellings for spellings in _POLARITIES.values() if plain in spellings[:2]), ())
            options = [name.lower(), plain, *(polarity if len(classes) == 2 else polarity[:2])]
            if match := next((by_spelling[option] for option in options if option in by_spelling), None):
                mapping[name] = match
    if unmapped := [label for label in classes if label not in mapping.values()]:
        raise InputError(
            f"None of the classifier's labels ({', '.join(names[:12])}) is known to mean {unmapped[0]!r}.",
            f"Map each one, as in --label-map {names[0]}={classes[0]} --label-map {names[-1]}={classes[-1]}.",
        )
    return mapping
