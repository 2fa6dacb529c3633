"""One verdict by every route, on models whose content is known."""

import sys
from dataclasses import replace
from importlib import import_module
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import vaeprobe
from benchmarks.known.__main__ import judged
from tests.support.routes import altered, deterministic, encoder_alone, without_labels
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted
from vaeprobe.planted.model import PlantedModel
from vaeprobe.planted.parts import word_part
from vaeprobe.probe.verdict.view import findings
from vaeprobe.reporting.blocks import Table
from vaeprobe.results import Metric, Run

CORPUS = generated_corpus(train=1000, valid=0, test=150)
QUICK = {"per_class": "50", "samples": 32, "cache": False}


def verdict(model, data=CORPUS):
    return judged(model, data)[0]


def gated(model, data=CORPUS, **settings):
    gate = vaeprobe.run_gate(model, data=data, **QUICK | settings)
    return gate.runs[0], gate.passed


@pytest.mark.parametrize("name", ["first_word", "length", "label"])
@pytest.mark.parametrize("route", ["no labels", "deterministic", "encoder alone", "saved outputs"])
def test_every_route_gives_the_same_verdict(name, route, tmp_path):
    model, data = planted(name), CORPUS
    if route == "saved outputs":
        vaeprobe.export(encoder_alone(model), data=CORPUS["train"].documents).save(tmp_path / "rows.npz")
        model = vaeprobe.load(tmp_path / "rows.npz")
        data = model.corpus
    elif route == "no labels":
        data = without_labels(CORPUS)
    else:
        model = {"deterministic": deterministic, "encoder alone": encoder_alone}[route](model)
    # Nothing in saved outputs can rule out `local`.
    right = ("inconclusive",) if (route, name) == ("saved outputs", "label") else planted(name).truth.verdicts
    assert (verdict(model, data),) == right


@pytest.mark.parametrize("offered", [altered, encoder_alone])
def test_one_word_in_the_middle_is_local(offered):
    run, passed = gated(offered(planted("middle_word")))
    assert run.verdict == "local" and not passed
    assert run.value("verdict.places") > 0.5 > run.value("verdict.opening")


def test_a_topic_that_the_corpus_names_at_the_start_is_global():
    run, passed = gated("ref:BoW-max-LSTM-PreUni", generated_corpus(train=3000, valid=0, test=200))
    assert run.verdict == "global" and passed
    assert run.value("verdict.places") == pytest.approx(0, abs=1e-3)  # a bag of words knows no order


def test_side_by_side_a_column_needs_a_run_that_measured_it():
    def columns(*runs):
        return next(block for block in findings(list(runs)) if isinstance(block, Table)).columns

    bare = Run({"verdict.swap_cost": Metric(1.0)}, verdict="inconclusive")
    fuller = replace(bare, metrics={"memorization.first_word": Metric(0.5)})
    assert columns(bare, bare) == ["", "local share", "F1: z, μ"]
    assert columns(bare, fuller) == ["", "local share", "1st word", "F1: z, μ"]


def test_a_memoriser_that_the_budget_misses_is_local():
    trained = Path(__file__).with_name("later_words.pt")  # a tiny last-PreAE that holds no first word
    run, passed = gated(trained, generated_corpus(train=100, valid=0, test=400))
    assert run.verdict == "local" and not passed


@pytest.mark.parametrize("offered", [altered, deterministic])
def test_a_latent_that_holds_every_word_is_a_copy_and_passes(offered):
    run, passed = gated(offered(planted("everything")), limit=80)
    assert run.verdict == "copy" and passed


def test_an_encoder_without_a_rate_is_global_only_if_its_codes_cannot_hold_the_texts():
    """The sum of random word vectors loses only the order, from which the text can be put together again."""
    words = sorted(
        {word for name in ("train", "test") for row in CORPUS[name].rows for word in row.text.split()}
    )
    table = dict(zip(words, torch.randn(len(words), 256, generator=torch.manual_seed(0)), strict=True))
    bag = SimpleNamespace(
        encode=lambda texts: vaeprobe.Posterior(torch.stack([sum(map(table.get, x.split())) for x in texts]))
    )
    (label, _), (copier, _) = (gated(encoder_alone(deterministic(planted("label")))), gated(bag))
    assert label.verdict == "global"
    assert copier.verdict == "mixed" and "room for the whole text" in copier.reasons[1]


class Opening:
    """Texts of 3 or 4 words from 8, of which z holds the first three exactly. The fourth is the rest."""

    token_space = vaeprobe.TokenSpace(9, end_id=8)
    info = vaeprobe.ModelInfo(prior=None, decoder_parameters=1)

    def __init__(self, longer):
        self.going_on = longer

    def tokenize(self, text):
        words = text.split()
        return vaeprobe.Tokens(words, [*map(int, words), 8], [*range(len(words)), vaeprobe.END])

    def encode(self, texts):
        return vaeprobe.Posterior(torch.tensor([self.tokenize(text).ids[:3] for text in texts]).float())

    def score(self, z, targets):
        chances = torch.full(targets.ids.shape, 0.99)
        chances[:, :3] = torch.where(targets.ids[:, :3] == z, 0.99, 0.01 / 8)
        chances[:, 3] = torch.where(targets.ids[:, 3] == 8, 1 - self.going_on, self.going_on / 8)
        return -chances.log()


@pytest.mark.parametrize(("longer", "right"), [(0.3, "local"), (1e-4, "inconclusive")])
def test_the_opening_alone_is_no_copy_even_where_it_is_most_of_the_text(longer, right):
    random = torch.Generator().manual_seed(0)
    words, goes_on = (
        torch.randint(8, (3200, 4), generator=random),
        torch.rand(3200, generator=random) < longer,
    )
    texts = [" ".join(map(str, row[: 3 + more])) for row, more in zip(words.tolist(), goes_on, strict=True)]
    run, passed = gated(Opening(longer), vaeprobe.Corpus.of(train=texts[200:], test=texts[:200]))
    assert run.value("verdict.words_kept") > 0.8
    assert run.verdict == right and not passed
    assert right == "local" or run.advice == ["Give longer texts."]


@pytest.mark.parametrize("offered", [altered, deterministic, encoder_alone])
def test_one_code_for_every_text_is_collapsed_though_the_rate_is_high(offered):
    model = planted("first_word")
    constant = altered(model, encode=lambda texts: model.encode(["well"] * len(texts)))
    constant.score = lambda z, targets: planted("nothing").score(z, targets)
    assert verdict(offered(constant)) == "collapsed"


def test_a_code_that_the_decoder_rebuilds_from_its_source_is_no_collapse():
    """As with a plain T5, whose z is only the mean of the states that its decoder reads."""
    model = deterministic(planted("first_word"))
    rebuilding = altered(
        model,
        score=lambda z, targets: model.score(model.encode(targets.sources).mean, targets),
        info=replace(model.info, latent_is_summary=True),
    )
    name, figures = judged(rebuilding, CORPUS)
    assert name == "local" and figures["verdict.swap_cost"] > 3.16


def test_a_decoder_that_ignores_a_high_rate_is_not_told_to_add_free_bits():
    run, passed = gated(altered(planted("middle_word"), score=planted("nothing").score))
    assert run.verdict == "collapsed" and not passed
    assert "free bits" not in " ".join(run.advice) and "the decoder ignores z" in run.advice[0]
    assert "free bits" in gated(planted("nothing"))[0].advice[0]


def test_an_encoder_alone_at_the_rate_of_a_copy_asks_for_its_decoder():
    model = PlantedModel("words", [word_part(str(step), step) for step in range(7)], ())
    sharp = altered(
        model, encode=lambda texts: vaeprobe.Posterior((p := model.encode(texts)).mean, p.logvar - 8)
    )
    run, passed = gated(encoder_alone(sharp))
    assert run.verdict == "inconclusive" and "decoder" in run.advice[0] and not passed


VIEWS = {"label": ("global",), "topic": ("global", "mixed")} | dict.fromkeys(
    ("first1", "first3", "words23", "length", "mostly-opening"), ("local",)
)


@pytest.fixture
def known(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "checkpoints/known")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(corpus, view):
        model = import_module("known").Adapter(shared / f"checkpoints/known/{corpus}.{view}.pt")
        return model, vaeprobe.read_corpus(shared / "data" / corpus)

    return load


@pytest.mark.shared
@pytest.mark.parametrize(("corpus", "view"), list(product(("trec", "yelp"), VIEWS)))
def test_trained_models_whose_encoder_saw_one_part(known, corpus, view):
    assert verdict(*known(corpus, view)) in VIEWS[view]


@pytest.mark.shared
def test_a_class_that_the_opening_gives_away_needs_labels(known):
    model, corpus = known("trec", "label")
    run, passed = gated(model, without_labels(corpus), limit=400)
    assert run.verdict == "inconclusive" and "labelled rows" in run.advice[0] and not passed
