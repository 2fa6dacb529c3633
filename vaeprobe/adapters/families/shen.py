"""Checkpoints from shentianxiao/text-autoencoders (DAE, VAE and AAE): model.pt beside vocab.txt."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from vaeprobe.adapters.families.common.recurrent import (
    RecurrentAdapter,
    RecurrentVae,
    WordTable,
    find_table,
    run_packed,
)
from vaeprobe.adapters.families.lineage.log import find_log
from vaeprobe.adapters.loading.provenance import provenance, recorded_splits
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.loading.weights import Weights, filled
from vaeprobe.protocols import Posterior
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import is_file, read_text

FAMILY = "shen"
MODEL_TYPES = ("dae", "vae", "aae")
_HYPERPARAMETERS = ("lambda_kl", "lambda_adv", "lambda_p", "nlayers", "lr")
_State = tuple[Tensor, Tensor, Tensor]  # z's embedding; hidden and cell states [batch, layers, hidden]


class _Network(RecurrentVae):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        words, embedding = weights.shape("embed.weight")
        hidden, latent = weights.shape("G.weight_hh_l0")[1], weights.shape("h2mu.weight")[0]
        layers = weights.count("G.weight_hh_l{}")
        self.embed = nn.Embedding(words, embedding)
        self.E = nn.LSTM(embedding, hidden, layers, batch_first=True, bidirectional=True)
        self.G = nn.LSTM(embedding, hidden, layers, batch_first=True)
        self.h2mu = nn.Linear(2 * hidden, latent)
        self.h2logvar = nn.Linear(2 * hidden, latent)
        self.z2emb = nn.Linear(latent, embedding)
        self.proj = nn.Linear(hidden, words)

    def read(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Posterior]:
        states, (final, _) = run_packed(self.E, self.embed(ids), lengths)
        pooled = final[-2:].transpose(0, 1).flatten(1)  # the top layer: forward, then backward
        return states, Posterior(self.h2mu(pooled), self.h2logvar(pooled))

    def first_state(self, z: Tensor) -> _State:
        zeros = z.new_zeros(len(z), self.G.num_layers, self.G.hidden_size)
        return self.z2emb(z), zeros, zeros

    def advance(self, state: _State, ids: Tensor) -> tuple[Tensor, _State]:
        added, *memory = state
        inputs = self.embed(ids) + added[:, None]
        features, (hidden, cell) = self.G(inputs, tuple(part.transpose(0, 1).contiguous() for part in memory))
        return features, (added, hidden.transpose(0, 1), cell.transpose(0, 1))

    @property
    def output(self) -> nn.Linear:
        return self.proj


def detects(source: Source) -> bool:
    return {
        "h2mu.weight",
        "z2emb.weight",
        "E.weight_hh_l0",
        "G.weight_hh_l0",
    } <= source.weights.tensors.keys()


def load(source: Source) -> RecurrentAdapter:
    source.allow_options(["model_type"])
    weights = source.weights
    # An AAE's discriminator plays no part after training.
    network = filled(lambda: _Network(weights), weights.without("D."))
    own = source.path.with_name("vocab.txt")
    table = find_table(source, [own], _read_table, network.embed.num_embeddings, own.name)
    log = None if weights.arguments else find_log(source)
    arguments = log.arguments if log else weights.arguments
    given = source.choice("model_type", MODEL_TYPES)
    kind = given or arguments.get("model_type") or arguments.get("model")
    if kind not in MODEL_TYPES:
        kind = "aae" if "D.0.weight" in weights.tensors else None
    regularised = kind is None or (kind == "vae" and arguments.get("lambda_kl", 1) != 0)

    notes = [*weights.notes, f"Vocabulary: {table.path}."]
    if table.words[table.unknown_id] != "<unk>":
        notes.append(
            f"The vocabulary lists <unk> twice, so in training it shared an id with "
            f"{table.words[table.unknown_id]!r}. It does here too."
        )
    if not regularised:
        notes.append(f"This {str(kind).upper()} was trained without a KL term.")
    unsure = (
        "No saved arguments say whether this is a VAE or a DAE, which has no KL term. It is read as a VAE;"
    )
    info = replace(
        provenance(
            source, FAMILY, weights.sha256, table.fingerprint, regularised, seed=arguments.get("seed")
        ),
        regularised=regularised,
        files=[source.path, table.path, *([log.path] if log else [])],
        data=_recorded_data(source, arguments),
        architecture=f"Shen-{(kind or 'vae').upper()}",
        hyperparameters={"d": network.h2mu.out_features, "hidden": network.G.hidden_size}
        | {key: arguments[key] for key in _HYPERPARAMETERS if isinstance(arguments.get(key), int | float)}
        | ({"noise": str(arguments["noise"])} if "noise" in arguments else {}),
        vocabulary_certain=table.path == own,
        notes=notes,
        warnings=[] if kind else [f"{unsure} say which with --set model_type=vae|dae."],
    )
    return RecurrentAdapter(network, table, info)


def _recorded_data(source: Source, arguments: dict[str, Any]) -> dict[str, Path]:
    data = recorded_splits(source, arguments, train="train", valid="valid")
    if valid := data.get("valid"):  # training never names the test file
        test = valid.with_name(valid.name.replace("valid", "test"))
        if test != valid and is_file(test):
            data["test"] = test
    return data


def _read_table(path: Path) -> WordTable:
    ids: dict[str, int] = {}
    words: dict[int, str] = {}
    for line in filter(str.strip, read_text(path, "Restore the file.").split("\n")):
        # As in training, an id counts the distinct words so far: a repeated word shares the next word's.
        word, index = line.split()[0], len(ids)
        ids[word], words[index] = index, word
    if not {"<go>", "<eos>", "<unk>"} <= ids.keys() or len(words) != len(ids):
        raise InputError(f"{path} is not a text-autoencoders vocabulary, which lists <go>, <eos> and <unk>.")
    return WordTable(path, ids, list(words.values()), start="<go>")
