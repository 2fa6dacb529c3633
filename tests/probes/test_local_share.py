"""The local share and the gains, on a model whose z holds the words at any places."""

import math

import numpy as np
import pytest
import torch

import vaeprobe
from tests.support.places import KINDS, SURE, Places, random_texts
from tests.support.routes import altered, deterministic, encoder_alone
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted, planted_mix
from vaeprobe.probe.verdict import shares
from vaeprobe.probe.verdict.sources import sources_of
from vaeprobe.study import Study

TEXTS = random_texts(300)
PLACES = {
    "a long prefix": lambda words: range(7),
    "every second word": lambda words: range(1, 16, 2),
    "scattered": lambda words: [2, 6, 10],
    "the middle": lambda words: [words // 2],
    "the quarters": lambda words: [words // 4, 3 * words // 4],
    "the end": lambda words: [max(words - 2, 0)],
}


def gated(model, data=TEXTS, **settings):
    gate = vaeprobe.run_gate(model, data=data, **settings)
    return gate.runs[0], gate.passed


@pytest.mark.parametrize("offered", [altered, deterministic, encoder_alone])
@pytest.mark.parametrize("name", PLACES)
def test_words_at_any_place_are_local(name, offered):
    run, passed = gated(offered(Places(PLACES[name])))
    assert run.verdict == "local" and not passed
    assert run.value("verdict.local_share") > 0.85


def test_the_swap_cost_and_the_words_kept_match_their_closed_forms():
    run, _ = gated(deterministic(Places(lambda words: [0, 4])))
    cost, kept = run.metrics["verdict.swap_cost"], run.metrics["verdict.words_kept"]
    assert cost.low < 2 * (1 - 1 / KINDS) * math.log(SURE * (KINDS - 1) / (1 - SURE)) < cost.high
    assert kept.low < 2 * (1 - 1 / KINDS) / (12 - 2 / KINDS) < kept.high


def test_most_words_are_no_copy_while_a_place_is_missed():
    (most, _), (every, passed) = (gated(Places(lambda words, n=count: range(n))) for count in (13, 16))
    assert most.value("verdict.words_kept") > 0.9 and most.verdict == "local"
    assert every.verdict == "copy" and passed


def test_a_length_in_subwords_is_a_length():
    run, _ = gated(deterministic(Places(counts_tokens=True)))
    assert run.verdict == "local" and run.value("verdict.length") > 0.9


def test_texts_without_a_partner_of_their_length_get_one_cut_to_size():
    texts = [random_texts(1, [words], seed=words)[0] for words in range(20, 100)]
    study = Study(Places(), vaeprobe.Corpus.of(test=texts))
    for five in sources_of(study, study.rows()):
        assert len({len(text.split()) for text in five[:4]}) == 1 and five.own not in five[1:]
        assert sorted(five.moved.split()) == sorted(five.own.split())
    run, _ = gated(deterministic(Places(counts_tokens=True)), texts)
    # The truth is 1. Among so few texts, some find no partner with as many tokens.
    assert run.verdict == "local" and run.value("verdict.length") > 0.75


def test_words_beyond_the_models_limit_are_not_rotated_into_view():
    """An order-blind z of all that the model reads is not local, though it reads only a beginning."""
    inner, limit = Places(), 8

    def tokenize(text):
        tokens, cut = inner.tokenize(" ".join(text.split()[:limit])), len(text.split()) > limit
        return vaeprobe.Tokens(text.split(), tokens.ids, tokens.word_index, cut)

    def encode(texts):
        ids = [torch.tensor(tokenize(text).ids) for text in texts]
        return vaeprobe.Posterior(torch.stack([each.bincount(minlength=KINDS + 2) for each in ids]).float())

    model = altered(
        inner,
        tokenize=tokenize,
        encode=encode,
        score=lambda z, x: -(z + 0.1).log().log_softmax(1).gather(1, x.ids),
    )
    run, passed = gated(model, random_texts(300, range(20, 30)))
    assert run.verdict == "global" and passed and run.value("verdict.places") == 0


def test_a_label_that_is_read_from_the_order_of_the_words_is_not_local():
    """z is the first word, which is also the label."""
    rows = [(text, text.split()[0]) for text in random_texts(3000, [9, 10])]
    run, _ = gated(
        Places(lambda words: [0]), vaeprobe.Corpus.of(train=rows[600:], test=rows[:600]), per_class="5"
    )
    assert run.verdict == "global" and run.value("verdict.places") == 0


def test_repeated_rows_count_once():
    run, _ = gated(Places(lambda words: [4]), TEXTS[:100] + TEXTS[:3] * 300)
    assert run.verdict == "local" and run.metrics["verdict.local_share"].n == 100


def test_one_overlong_row_is_named_and_changes_nothing():
    model, longest = Places(lambda words: [4]), []

    def score(z, targets):
        longest.append(targets.ids.shape[1])
        return model.score(z, targets) * (1 + 9 * (torch.arange(targets.ids.shape[1]) > 50))

    clean, _ = gated(model, TEXTS[:100])
    run, _ = gated(altered(model, score=score), [*TEXTS[:70], " ".join(TEXTS), *TEXTS[70:100]])
    assert run.verdict == "local" and max(longest) < 50
    assert run.value("verdict.local_share") == pytest.approx(clean.value("verdict.local_share"))
    assert any(warning.startswith("Row 71 ") for warning in run.warnings)


def test_a_share_on_the_limit_does_not_pass_on_few_rows():
    model, data = planted_mix(length=0.33, label=0.5), generated_corpus(train=500, valid=0, test=2000)
    assert vaeprobe.run_gate(model, data=data, full=True).runs[0].metrics["verdict.local_share"].high > 0.35
    for seed in range(5):
        run, passed = gated(model, generated_corpus(train=500, valid=0, test=60, seed=seed))
        assert run.verdict in ("inconclusive", "local") and not passed


def test_the_interval_of_a_share_holds_its_truth_as_often_as_it_claims():
    random, held = np.random.default_rng(0), []
    for _ in range(200):
        other, as_long, moved = (mean * random.exponential(size=200) for mean in (10, 8, 2))
        costs = shares.Costs(other, as_long, moved, as_long, as_long, *np.zeros((4, 200)))
        found = shares.estimate(shares.local_share(), costs)
        held.append(found.low < 0.2 + 0.8 * 0.25 < found.high)
    assert 0.91 < np.mean(held) < 0.99


@pytest.mark.parametrize("places", [[0, 4], [0, 1, 2, 3]])
def test_the_first_words_gain_is_right_where_z_holds_later_words_too(places):
    """Under the prior, z names each word as often, and one time in 21 none."""
    run = vaeprobe.position(Places(lambda words: places), data=TEXTS[:100]).runs[0]
    first, exact = run.metrics["position.first_word_gain"], math.log(SURE * KINDS)
    assert run.details["position"]["baseline"] == "self"
    assert first.low < exact < first.high < first.low + 0.8


def test_the_gains_of_a_full_mix_hold_their_truths():
    model = planted_mix(first_word=3.1, length=2.1, label=0.6, middle_word=3.4)
    run = vaeprobe.position(model, data=generated_corpus(train=0, valid=0, test=300)).runs[0]
    for name, truth in {"first_word_gain": 3.1, "total_gain": 9.2}.items():
        gain = run.metrics[f"position.{name}"]
        assert gain.low < truth < gain.high < gain.low + 0.5


def test_a_comparison_has_one_kind_of_baseline():
    models = planted("first_word"), deterministic(planted("length"))
    settings = {"data": generated_corpus(train=500, valid=0, test=60), "samples": 32}
    together = vaeprobe.compare(*models, probes="position", **settings)
    assert [run.details["position"]["baseline"] for run in together.runs] == ["fitted", "fitted"]
    apart = vaeprobe.compare(*(vaeprobe.position(model, **settings) for model in models))
    assert list(*apart.changes.values()) == ["position.total_loss"]
    assert any("different kinds of baseline" in warning for warning in apart.warnings)
