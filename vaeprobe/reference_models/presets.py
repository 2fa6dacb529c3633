"""The models of Bosc & Vincent (2020), by the paper's names."""

from dataclasses import dataclass, replace
from typing import Literal

from vaeprobe.reference_models.config import Pooling

Pretraining = Literal["PreAE", "PreLM", "PreUni"]


@dataclass(frozen=True)
class Preset:
    encoder: Literal["lstm", "bow"] | None
    pooling: Pooling = "last"
    decoder: Literal["lstm", "unigram"] = "lstm"
    pretraining: Pretraining | None = None
    deterministic: bool = False

    @property
    def variational(self) -> bool:
        return self.encoder is not None and not self.deterministic

    @property
    def ignores(self) -> list[str]:
        """The training options that have no effect on this preset."""
        names = [] if self.variational else ["rate", "free_bits", "anneal_epochs"]
        names += [] if self.encoder else ["latent_size"]
        names += [] if self.pretraining else ["pretrain_epochs"]
        return names + ([] if self.pretraining == "PreAE" else ["reset_decoder"])

    @property
    def name(self) -> str:
        if self.encoder is None:
            return "LSTM-LM"
        if self.deterministic:
            return "AE" if self.pooling == "last" else f"AE-{self.pooling}"
        parts = ["BoW" if self.encoder == "bow" else "LSTM", self.pooling]
        parts.append("Uni" if self.decoder == "unigram" else "LSTM")
        return "-".join([*parts, self.pretraining] if self.pretraining else parts)

    @property
    def first_phase(self) -> "Preset | None":
        """The model whose weights this one starts from."""
        match self.pretraining:
            case "PreAE":
                return replace(self, pretraining=None, deterministic=True)
            case "PreUni":
                return replace(self, pretraining=None, decoder="unigram")
            case "PreLM":
                return Preset(None)
        return None


PRESETS = {
    preset.name: preset
    for preset in (
        Preset(None),
        Preset("lstm", deterministic=True),
        Preset("lstm", "last"),
        Preset("lstm", "max"),
        Preset("lstm", "last", pretraining="PreAE"),
        Preset("lstm", "max", pretraining="PreAE"),
        Preset("bow", "max"),
        Preset("lstm", "last", "unigram"),
        Preset("lstm", "max", "unigram"),
        Preset("bow", "max", "unigram"),
        Preset("lstm", "avg", pretraining="PreLM"),
        Preset("lstm", "max", pretraining="PreUni"),
        Preset("bow", "max", pretraining="PreUni"),
    )
}
