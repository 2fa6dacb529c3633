"""CALM's autoencoder (shaochenze/calm): a Gaussian for each chunk of tokens, and no chunk sees another."""

from dataclasses import replace

from torch import Tensor, nn

from vaeprobe.adapters.families.common.parallel import ParallelAdapter, ParallelNetwork
from vaeprobe.adapters.loading.hub import Pretrained
from vaeprobe.adapters.loading.model_folder import Config, folder_weights
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.loading.weights import filled
from vaeprobe.protocols import Posterior
from vaeprobe.utils.errors import InputError

FAMILY = "calm"
_TIED = ("encoder.embed_tokens.weight", "decoder.lm_head_weight")  # one tensor, saved under either or both
_DEFAULTS = {
    "vocab_size": 32000,
    "patch_size": 4,
    "latent_size": 128,
    "hidden_size": 512,
    "intermediate_size": 1280,
    "num_encoder_layers": 2,
    "num_decoder_layers": 2,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "mlp_bias": False,
    "pretraining_tp": 1,
    "kl_weight": 1e-3,
    "kl_clamp": 0.5,
    "ae_dropout": 0.15,
}


class _Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        from transformers.models.llama.modeling_llama import LlamaMLP

        super().__init__()
        self.layernorm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.mlp = LlamaMLP(config)

    def forward(self, states: Tensor) -> Tensor:
        change: Tensor = self.mlp(self.layernorm(states))
        return states + change


class _Network(ParallelNetwork):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, latent, self.chunk = config.hidden_size, config.latent_size, config.patch_size
        self.block = self.chunk
        self.encoder = nn.ModuleDict(
            {
                "embed_tokens": nn.Embedding(config.vocab_size, width),
                "encoder_layers": nn.Sequential(*(_Layer(config) for _ in range(config.num_encoder_layers))),
                "squeeze_layer": nn.Linear(self.chunk * width, width),
                "norm": nn.RMSNorm(width, config.rms_norm_eps),
                "hidden_to_latent": nn.Linear(width, 2 * latent),
            }
        )
        self.decoder = nn.ModuleDict(
            {
                "latent_to_hidden": nn.Linear(latent, width),
                "decoder_layers": nn.Sequential(*(_Layer(config) for _ in range(config.num_decoder_layers))),
                "expand_layer": nn.Linear(width, self.chunk * width),
                "norm": nn.RMSNorm(width, config.rms_norm_eps),
                "output": nn.Linear(width, config.vocab_size, bias=False),
            }
        )
        self.decoder.output.weight = self.encoder.embed_tokens.weight
        self.name_ends(self.encoder.embed_tokens, self.decoder.output)

    def read(self, embeddings: Tensor, real: Tensor) -> Posterior:
        encoder, (first, second) = self.encoder, _halves(self.encoder.encoder_layers)
        chunks = first(embeddings).unflatten(1, (-1, self.chunk)).flatten(2)
        states = encoder.norm(second(encoder.squeeze_layer(chunks)))
        mean, log_deviation = encoder.hidden_to_latent(states).chunk(2, dim=-1)
        return Posterior(mean, 2 * log_deviation, real[:, :: self.chunk])

    def write(self, z: Tensor) -> Tensor:
        decoder, (first, second) = self.decoder, _halves(self.decoder.decoder_layers)
        chunks = decoder.expand_layer(first(decoder.latent_to_hidden(z)))
        features: Tensor = decoder.norm(second(chunks.unflatten(2, (self.chunk, -1)).flatten(1, 2)))
        return features


def _halves(layers: nn.Sequential) -> tuple[nn.Module, nn.Module]:
    """As in training, an odd last layer is left out."""
    half = len(layers) // 2
    return layers[:half], layers[half : 2 * half]


def detects_layout(source: Source) -> bool:
    return {"patch_size", "latent_size", "kl_clamp"} <= source.config.keys()


def detects(source: Source) -> bool:
    return "encoder.squeeze_layer.weight" in source.weights.tensors


def load(source: Source) -> ParallelAdapter:
    from transformers.activations import ACT2FN

    source.allow_options(["tokenizer"])
    config, weights = Config(source, _DEFAULTS), folder_weights(source)
    config.require("hidden_act", config.hidden_act in ACT2FN)
    config.require("pretraining_tp", config.pretraining_tp == 1 or not config.mlp_bias)  # it dropped biases
    saved_as = next((name for name in _TIED if name in weights.tensors), _TIED[0])
    network = filled(
        lambda: _Network(config),
        weights,
        dict.fromkeys([_TIED[0], "decoder.output.weight"], saved_as),
        ignored=_TIED,
    )
    named = "tokenizer" in source.options
    files = Pretrained.find(None, source, "tokenizer") if named else Pretrained.named_by(source)
    tokenizer = files.tokenizer()
    end_id, pad_id = tokenizer.eos_token_id, tokenizer.pad_token_id
    if end_id is None or pad_id is None:
        raise InputError(
            f"The tokenizer of {files} lacks an end token or a pad token, and CALM is trained on both.",
            "Give the folder with the tokenizer that training saved: --set tokenizer=FOLDER.",
        )
    info = replace(
        provenance(source, FAMILY, weights.sha256, config.values(*_DEFAULTS), files.identity),
        regularised=config.kl_weight != 0,
        files=list(dict.fromkeys([weights.path, config.path, *files.files])),
        architecture="CALM",
        hyperparameters={"d": config.latent_size, "hidden": config.hidden_size}
        | config.values("patch_size", "kl_weight", "kl_clamp", "ae_dropout"),
        notes=[*weights.notes, f"The latent has a slot for every {config.patch_size} tokens."],
    )
    return ParallelAdapter(network, tokenizer, info, appended=[end_id], pad_id=pad_id, stop_ids=[pad_id])
