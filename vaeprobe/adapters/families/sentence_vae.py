"""Checkpoints from timbmg/Sentence-VAE: bin/<time>/E<epoch>.pytorch, with data/ptb.vocab.json."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torch import Tensor, nn

from vaeprobe.adapters.families.common.recurrent import (
    RecurrentAdapter,
    RecurrentVae,
    WordTable,
    find_table,
    run_packed,
)
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.source import Source, read_json
from vaeprobe.adapters.loading.weights import Weights, filled, some
from vaeprobe.corpus import SPLITS
from vaeprobe.protocols import Posterior
from vaeprobe.reference_models.tokenization import SPLITTERS
from vaeprobe.utils.errors import InputError

_SPLITTING = {  # that project's way, and then those of its forks
    "tweet": "lower-cased and split by NLTK's TweetTokenizer",
    "cased-tweet": "split by NLTK's TweetTokenizer, with their case",
    "spaces": "split at spaces, with their case",
}
FAMILY = "sentence-vae"
LENGTH_OPTION = "max_sequence_length"
DEFAULT_LENGTH = 60
STRAY_SHARE = 0.005  # of a vocabulary's words
VOCABULARY = "ptb.vocab.json"
_CELLS: dict[int, type[nn.GRU | nn.RNN]] = {3: nn.GRU, 1: nn.RNN}  # by the number of gates


class _Network(RecurrentVae):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        words, embedding = weights.shape("embedding.weight")
        gates, hidden = weights.shape("encoder_rnn.weight_hh_l0")
        latent = weights.shape("hidden2mean.weight")[0]
        layers = weights.count("encoder_rnn.weight_hh_l{}")
        if gates // hidden not in _CELLS:
            raise InputError(
                f"{weights.path} has LSTM cells, which only forks of Sentence-VAE have, each wired its "
                "own way.",
                "Wrap the model yourself and pass --adapter.",
            )
        cell = _CELLS[gates // hidden]
        self.embedding = nn.Embedding(words, embedding)
        self.encoder_rnn = cell(embedding, hidden, layers, batch_first=True)
        self.decoder_rnn = cell(embedding, hidden, layers, batch_first=True)
        self.hidden2mean = nn.Linear(layers * hidden, latent)
        self.hidden2logv = nn.Linear(layers * hidden, latent)
        self.latent2hidden = nn.Linear(latent, layers * hidden)
        self.outputs2vocab = nn.Linear(hidden, words)

    def read(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Posterior]:
        states, final = run_packed(self.encoder_rnn, self.embedding(ids), lengths)
        pooled = final.transpose(0, 1).flatten(1)  # [layers, batch, hidden] to [batch, layers * hidden]
        return states, Posterior(self.hidden2mean(pooled), self.hidden2logv(pooled))

    def first_state(self, z: Tensor) -> Tensor:
        state: Tensor = self.latent2hidden(z)
        return state.view(len(z), self.decoder_rnn.num_layers, -1)

    def advance(self, state: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        features, state = self.decoder_rnn(self.embedding(ids), state.transpose(0, 1).contiguous())
        return features, state.transpose(0, 1)

    @property
    def output(self) -> nn.Linear:
        return self.outputs2vocab


def detects(source: Source) -> bool:
    return {"hidden2mean.weight", "latent2hidden.weight"} <= source.weights.tensors.keys()


def load(source: Source) -> RecurrentAdapter:
    source.allow_options([LENGTH_OPTION, "tokenization", "one_by_one"])
    weights = source.weights
    if "decoder_rnn.weight_hh_l0_reverse" in weights.tensors:
        raise InputError(
            f"{source.name} has a bidirectional decoder, which sees the words that it must predict, so its "
            "losses are not log-probabilities. Its encoder also mixed the sentences of a batch.",
            "Train without --bidirectional.",
        )
    network = filled(lambda: _Network(weights), weights)
    table = find_table(source, _nearby(source), _read_table, network.embedding.num_embeddings, VOCABULARY)
    parameters = source.path.with_name("model_params.json")
    settings = read_json(parameters) if parameters.is_file() else {}
    length, origin = source.count(LENGTH_OPTION), "as given"
    if length is None:
        length, origin = settings.get(LENGTH_OPTION), f"from {parameters}"
    if not isinstance(length, int) or length < 1:
        length, origin = DEFAULT_LENGTH, f"that project's default; change it with --set {LENGTH_OPTION}=N"
    layers = network.encoder_rnn.num_layers
    if layers > 1 and not source.flag("one_by_one"):
        raise InputError(
            f"{source.name} has {layers} layers, with which Sentence-VAE's code mixes the states of a batch's "
            "sentences, so that a z belongs to none of them.",
            "If yours keeps them apart, or trained with batches of one, add --set one_by_one=true.",
        )
    splitting = source.choice("tokenization", list(_SPLITTING)) or _splitting_of(table)
    warnings = []
    if lost := _unreachable(table, splitting):
        warnings.append(
            f"No text gives these words of the vocabulary: {some(lost)}. If training split words otherwise, "
            f"--set tokenization to one of {', '.join(_SPLITTING)}."
        )
    stem = table.path.name.removesuffix(".vocab.json")
    info = replace(
        provenance(source, FAMILY, weights.sha256, table.fingerprint, length, splitting),
        files=[source.path, table.path, *([parameters] if settings else [])],
        data={
            name: path for name in SPLITS if (path := table.path.with_name(f"{stem}.{name}.txt")).is_file()
        },
        architecture=f"Sentence-VAE-{type(network.encoder_rnn).__name__}",
        hyperparameters={
            "d": network.hidden2mean.out_features,
            "hidden": network.encoder_rnn.hidden_size,
            "layers": layers,
        }
        | {key: settings[key] for key in ["word_dropout"] if isinstance(settings.get(key), int | float)},
        vocabulary_certain=False,  # any later run may have overwritten it
        notes=[
            *weights.notes,
            f"Vocabulary: {table.path}. Words are {_SPLITTING[splitting]}.",
            f"Texts are cut to {length - 1} words ({origin}).",
        ],
        warnings=warnings,
    )
    return RecurrentAdapter(network, table, info, SPLITTERS[splitting], length - 1)


def _splitting_of(table: WordTable) -> str:
    """Out of its sentence a rare word may split anew, but that project's way never keeps a word's capitals."""
    strays, lost = STRAY_SHARE * len(table), _unreachable(table, "tweet")
    if len(lost) <= strays and not any(SPLITTERS["tweet"](word) == [word.lower()] for word in lost):
        return "tweet"
    return "cased-tweet" if len(_unreachable(table, "cased-tweet")) <= strays else "spaces"


def _unreachable(table: WordTable, splitting: str) -> list[str]:
    words = (word for word in table.words if word == "".join(word.split()))  # an ellipsis may hold spaces
    return [word for word in words if SPLITTERS[splitting](word) != [word]]


def _nearby(source: Source) -> Iterator[Path]:
    folders = list(source.path.absolute().parents)[:3]  # up to the folder that holds bin/
    folders += [path.parent for path in source.corpus.files.values()] if source.corpus else []
    for folder in folders:
        for place in (folder, folder / "data"):
            yield from (place / VOCABULARY, *sorted(place.glob("*vocab.json")))


def _read_table(path: Path) -> WordTable:
    content = read_json(path)
    try:
        ids = {word: int(index) for word, index in content["w2i"].items()}
        words = [str(content["i2w"][str(index)]) for index in range(len(ids))]
        if not all(0 <= index < len(words) for index in ids.values()):
            raise ValueError("an id is out of range")
        return WordTable(path, ids, words, start="<sos>")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{path} is not a Sentence-VAE vocabulary: it needs matching w2i and i2w, with <sos>, "
            "<eos> and <unk>."
        ) from error
