"""--unit char: a model of characters must give what the same model gives on spaced characters."""

from dataclasses import replace

import pytest
import torch
from torch import nn

import vaeprobe
from tests.adapters import tiny_transformers as tiny
from tests.adapters.builders import TEXTS
from vaeprobe import END, Corpus, InputError, Tokens
from vaeprobe.adapters.transformer import PooledEncoder
from vaeprobe.adapters.transformer.subwords import Subwords
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted
from vaeprobe.planted.grammar import grammar
from vaeprobe.protocols.units import UNITS

CHAR = UNITS["char"]
WORDS = generated_corpus(train=300, valid=0, test=100)
SIGNS = {word: chr(0x4E00 + at) for at, word in enumerate(grammar().vocabulary)}
READ = {sign: word for word, sign in SIGNS.items()}


def written(text):
    return "".join(SIGNS[word] for word in text.split())


def spoken(text):
    return " ".join(READ[sign] for sign in text if sign != " ")


UNSPACED = Corpus.of(
    **{name: [(written(x.text), x.label) for x in WORDS[name].documents] for name in ("train", "test")}
)


class Unspaced:
    """A planted model in a script that has one character for each word, and no spaces."""

    def __init__(self, name):
        self.inner = inner = planted(name)
        self.token_space, self.score, self.start, self.step = (
            inner.token_space,
            inner.score,
            inner.start,
            inner.step,
        )

    def tokenize(self, text):
        words = text.split()
        index = [at for at, word in enumerate(words) for _ in word]
        return Tokens(words, self.inner.tokenize(spoken(text)).ids, [*index, END])

    def detokenize(self, ids):
        return written(self.inner.detokenize(ids))

    def encode(self, texts):
        return self.inner.encode(list(map(spoken, texts)))


@pytest.mark.parametrize(
    ("probe", "options", "names"),
    [
        ("memorization", {"decode": "greedy"}, ["first_word", "length", "source_length", "output_length"]),
        ("position", {"samples": 8}, ["total_loss"]),
        ("dataset", {}, ["mean_length", "f1_first_three", "f1_all_words"]),
        ("saliency", {}, ["shift_first_word", "even_last_word"]),
        ("samples", {"decode": "greedy"}, ["self_bleu", "self_bleu_sources"]),
    ],
)
def test_characters_count_as_the_words_that_they_stand_for(probe, options, names):
    words = vaeprobe.run_probe(probe, planted("first_word"), data=WORDS, use="mu", **options).flat()
    chars = vaeprobe.run_probe(probe, Unspaced("first_word"), data=UNSPACED, unit="char", use="mu", **options)
    for name in names:
        assert chars.flat()[f"{probe}.{name}"] == pytest.approx(words[f"{probe}.{name}"], rel=1e-4)
    assert "stands for a character" in " ".join(chars.runs[0].notes)
    assert "--unit char" not in " ".join(chars.runs[0].warnings)


def test_a_limit_on_the_first_word_is_not_met_by_counting_whole_texts():
    rule = {"memorization.first_word": {"max": 0.4}}
    without, with_unit = (
        vaeprobe.run_gate(Unspaced("first_word"), rule, data=UNSPACED, unit=unit, decode="greedy")
        for unit in UNITS
    )
    assert "no spaces" in without.failures[0].message
    assert with_unit.failures[0].value > 0.9


def test_a_verdict_needs_the_unit():
    model = Unspaced("first_word")
    without, with_unit = (
        vaeprobe.run_probe("verdict", model, data=UNSPACED, unit=unit, samples=16).runs[0] for unit in UNITS
    )
    assert (without.verdict, without.advice) == ("inconclusive", ["Count characters: --unit char."])
    assert "--unit char" in " ".join(without.warnings)
    assert with_unit.verdict == "local"
    gain = vaeprobe.position(model, data=UNSPACED, unit="char", samples=16).flat()["position.first_word_gain"]
    assert gain == pytest.approx(model.inner.truth.gain, rel=0.1)


@pytest.mark.parametrize(
    ("word_index", "offsets", "truncated", "right"),
    [
        ([0, 1, 1, END], [0, 0, 2, 0], False, [0, 2, 4, END]),  # so, un, kind
        ([0, 1, END], None, False, [0, 2, END]),
        ([0, 0, *[1] * 6], None, False, [*range(8)]),
        ([0, 0, *[1] * 7], None, False, [0, 1, 2, *range(2, 8)]),  # the space joins the u
        ([0, 0, 1, 1], None, True, [0, 1, 2, 3]),
    ],
)
def test_a_token_belongs_to_its_first_character(word_index, offsets, truncated, right):
    tokens = CHAR.tokens(Tokens(["so", "unkind"], word_index, word_index, truncated, offsets))
    assert (tokens.words, tokens.word_index) == (list("sounkind"), right)


def test_subwords_without_offsets_are_not_guessed():
    with pytest.raises(InputError, match="where each token of 'so unkind' starts"):
        CHAR.tokens(Tokens(["so", "unkind"], [5, 6, 7], [0, 1, 1]))


@pytest.mark.parametrize("make", [tiny.gpt2_tokenizer, tiny.t5_tokenizer, tiny.bert_tokenizer])
def test_subwords_start_where_their_own_spelling_says(make):
    tokenizer = make()
    subwords = Subwords(tokenizer, size=len(tokenizer), start_id=0, end_id=None, max_tokens=None)
    tokens = CHAR.tokens(subwords.tokenize("the cats  sat on a mat"))
    pieces = [piece.strip("Ġ▁#") for piece in tokenizer.convert_ids_to_tokens(tokens.ids)]
    assert "".join(pieces) == "thecatssatonamat"
    assert tokens.word_index == [len("".join(pieces[:at])) for at in range(len(pieces))]


def test_the_bytes_of_a_character_all_belong_to_it():
    tokenizer = tiny.gpt2_tokenizer()
    subwords = Subwords(tokenizer, size=len(tokenizer), start_id=0, end_id=0, max_tokens=None)
    assert CHAR.tokens(subwords.tokenize("好吃")).word_index == [0, 0, 0, 1, 1, 1, END]


def test_an_encoder_alone_places_its_peaks_by_character():
    class Encoder:
        """The one component peaks at the second subword of the first word."""

        info = vaeprobe.ModelInfo(max_pooled=True)
        encode = pooled = PooledEncoder(tiny.bert(), tiny.bert_tokenizer(), nn.Linear(tiny.WIDTH, 6)).eval()

        def states(self, texts):
            states = self.pooled.states(texts)
            return replace(
                states, values=(torch.arange(states.values.shape[1]) == 2).expand(len(texts), -1)[..., None]
            )

    texts = [f"cats {one} {other}" for one in TEXTS for other in TEXTS]
    found = [vaeprobe.pooling(Encoder(), data=texts, unit=unit).runs[0].details["pooling"] for unit in UNITS]
    assert [each["fixed_from_start"] for each in found] == [{"1": 1}, {"4": 1}]


def test_a_word_level_model_keeps_its_total_and_is_called_coarse():
    words, chars = (vaeprobe.likelihood("ref:LSTM-LM", data=WORDS, unit=unit).runs[0] for unit in UNITS)
    count = sum(len(row.text.replace(" ", "")) + 1 for row in WORDS["test"].rows) / 100
    expected = torch.tensor(words.value("likelihood.iw_nll") / count).exp().item()
    assert chars.value("likelihood.iw_ppl_word") == pytest.approx(expected, rel=1e-4)
    assert "most characters start no token" in " ".join(chars.warnings)


def test_saved_outputs_the_config_and_comparisons(probe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"C{'N' * at}O x\tC{'N' * at}{'F' if at % 2 else 'Cl'} x" for at in range(10)]
    (tmp_path / "rows.tsv").write_text("\n".join(["text\treconstruction", *rows]))
    assert probe("memorization", "rows.tsv", "--json", "words.json").code == 0
    (tmp_path / "probe.toml").write_text('unit = "char"')
    assert probe("memorization", "rows.tsv", "--json", "chars.json").code == 0
    words, chars = (vaeprobe.read_report(f"{name}.json") for name in ("words", "chars"))
    names = ("memorization.first_word", "memorization.length")
    assert [[report.flat()[name] for name in names] for report in (words, chars)] == [[0, 1], [1, 0.5]]
    assert "«C" in probe("samples", "rows.tsv").out

    released = replace(words, settings={name: x for name, x in words.settings.items() if name != "unit"})
    assert vaeprobe.compare(released, words).changes
    with pytest.raises(InputError, match=r"`unit` is word for .* and char for"):
        vaeprobe.compare(released, chars)


def test_the_cache_tells_the_units_apart():
    found = [vaeprobe.position("ref:LSTM-LM", data=WORDS, unit=unit, length=None).runs[0] for unit in UNITS]
    uncached = vaeprobe.position("ref:LSTM-LM", data=WORDS, unit="char", cache=False).runs[0]
    assert found[0].series != found[1].series == uncached.series
