"""The SMILES VAE of molecularsets/moses: GRUs over characters, with a pickled config and vocabulary."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vaeprobe.adapters.families.common.recurrent import (
    RecurrentAdapter,
    RecurrentVae,
    WordTable,
    find_table,
    run_packed,
)
from vaeprobe.adapters.loading.provenance import provenance, recorded_splits
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.loading.tensor_files import read_object
from vaeprobe.adapters.loading.weights import Weights, as_arguments, filled
from vaeprobe.adapters.transformer.subwords import word_places
from vaeprobe.engine.pickles import UntrustedError
from vaeprobe.protocols import END, Posterior, Tokens
from vaeprobe.utils.errors import InputError

FAMILY = "moses"
MAX_CONFIG_BYTES = 2**14
_CLASSES = [f"moses.utils.{name}" for name in ("OneHotVocab", "CharVocab", "SpecialTokens", "SS")]
_ALIASES = ("encoder.", "decoder.", "vae.")  # the same layers again, grouped for the optimiser
_HYPERPARAMETERS = ("q_bidir", "q_n_layers", "d_n_layers", "kl_w_end", "lr_start")
_State = tuple[Tensor, Tensor]  # z; hidden states [batch, layers, hidden]


class _Network(RecurrentVae):
    end_id: int

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        size, embedding = weights.shape("x_emb.weight")
        (latent, pooled), hidden = weights.shape("q_mu.weight"), weights.shape("decoder_lat.weight")[0]
        self.x_emb = nn.Embedding(size, embedding)
        self.encoder_rnn = nn.GRU(
            embedding,
            weights.shape("encoder_rnn.weight_hh_l0")[1],
            weights.count("encoder_rnn.weight_hh_l{}"),
            batch_first=True,
            bidirectional="encoder_rnn.weight_hh_l0_reverse" in weights.tensors,
        )
        self.q_mu, self.q_logvar = nn.Linear(pooled, latent), nn.Linear(pooled, latent)
        layers = weights.count("decoder_rnn.weight_hh_l{}")
        self.decoder_rnn = nn.GRU(embedding + latent, hidden, layers, batch_first=True)
        self.decoder_lat, self.decoder_fc = nn.Linear(latent, hidden), nn.Linear(hidden, size)

    def read(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Posterior]:
        inputs = functional.pad(self.x_emb(ids), (0, 0, 0, 1))  # this encoder reads the end token too
        inputs[torch.arange(len(ids)), lengths] = self.x_emb.weight[self.end_id]
        states, final = run_packed(self.encoder_rnn, inputs, lengths + 1)
        pooled = final[-1 - self.encoder_rnn.bidirectional :].transpose(0, 1).flatten(1)
        return states, Posterior(self.q_mu(pooled), self.q_logvar(pooled))

    def first_state(self, z: Tensor) -> _State:
        return z, self.decoder_lat(z)[:, None].expand(-1, self.decoder_rnn.num_layers, -1)

    def advance(self, state: _State, ids: Tensor) -> tuple[Tensor, _State]:
        z, hidden = state
        inputs = torch.cat([self.x_emb(ids), z[:, None].expand(-1, ids.shape[1], -1)], dim=-1)
        features, hidden = self.decoder_rnn(inputs, hidden.transpose(0, 1).contiguous())
        return features, (z, hidden.transpose(0, 1))

    @property
    def output(self) -> nn.Linear:
        return self.decoder_fc


class _Adapter(RecurrentAdapter):
    """A token is one character."""

    def tokenize(self, text: str) -> Tokens:
        ids = self.vocabulary.ids(text)
        words, offsets = word_places(text, [(start, start + 1) for start in range(len(text))])
        return Tokens(text.split(), [*ids, self.vocabulary.end_id], [*words, END], offsets=[*offsets, 0])

    def detokenize(self, ids: Sequence[int]) -> str:
        return "".join(self.vocabulary.words[index] for index in ids)


def detects(source: Source) -> bool:
    return {"x_emb.weight", "q_mu.weight", "decoder_lat.weight"} <= source.weights.tensors.keys()


def load(source: Source) -> RecurrentAdapter:
    source.allow_options([])
    weights = source.weights
    aliases = [key for key in weights.tensors if key.startswith(_ALIASES)]
    network = filled(lambda: _Network(weights), weights, ignored=aliases)
    final_name = re.sub(r"_\d{3,}(?=\.pt$)", "", source.path.name)  # earlier epochs add their number
    file, config = _find_config(source, final_name)
    names = [
        _name(config.get("vocab_save")),
        _name(config.get("vocab_load")),
        final_name.replace("model", "vocab"),
    ]
    own = [source.folder / name for name in names if name and name != final_name]
    nearby = [*own, *sorted(source.folder.glob("*vocab*.pt"))]
    table = find_table(source, nearby, _read_table, network.x_emb.num_embeddings, "vae_vocab.pt")
    network.end_id = table.end_id
    regularised = bool(config.get("kl_w_end", 1) or config.get("kl_w_start"))
    info = replace(
        provenance(source, FAMILY, weights.sha256, table.fingerprint, regularised, seed=config.get("seed")),
        regularised=regularised,
        unavailable={"states": "the encoder keeps only its last state"},
        files=[source.path, table.path, *([file] if file else [])],
        data=recorded_splits(source, config, train="train_load", valid="val_load"),
        architecture="MOSES-VAE",
        hyperparameters={"d": network.q_mu.out_features, "hidden": network.decoder_rnn.hidden_size}
        | {key: config[key] for key in _HYPERPARAMETERS if isinstance(config.get(key), int | float)},
        vocabulary_certain=table.path in own,
        notes=[*weights.notes, f"Vocabulary: {table.path}. A token is one character."],
    )
    return _Adapter(network, table, info)


def _name(recorded: object) -> str:
    return PureWindowsPath(recorded).name if isinstance(recorded, str) else ""  # it takes both slashes


def _find_config(source: Source, final_name: str) -> tuple[Path | None, dict[str, Any]]:
    """The user names the files, so a config is known by the model that it records."""
    for file in sorted({*source.folder.glob("*.pt"), *source.folder.glob("*config*")}):
        if file.is_file() and file.stat().st_size <= MAX_CONFIG_BYTES:
            try:
                config = as_arguments(read_object(file))
            except UntrustedError:  # it may be the config, without which the KL weight is unknown
                raise
            except InputError:
                continue
            if "q_cell" in config and _name(config.get("model_save")) == final_name:
                return file, config
    return None, {}


def _read_table(path: Path) -> WordTable:
    ids = getattr(read_object(path, classes=_CLASSES), "c2i", None)
    if not (
        isinstance(ids, dict)
        and {"<bos>", "<eos>", "<unk>"} <= ids.keys()
        and all(isinstance(character, str) and isinstance(index, int) for character, index in ids.items())
        and sorted(ids.values()) == list(range(len(ids)))
    ):
        raise InputError(
            f"{path} is not a MOSES vocabulary, which numbers <bos>, <eos>, <unk> and the characters."
        )
    return WordTable(path, ids, sorted(ids, key=ids.__getitem__), "<bos>")
