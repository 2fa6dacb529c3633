import pytest
import torch

import vaeprobe
from vaeprobe import paraphrase
from vaeprobe.api.training import train
from vaeprobe.corpus import Corpus, Document
from vaeprobe.corpus.generated_paraphrases import generated_paraphrases
from vaeprobe.engine.scoring import score
from vaeprobe.reference_models import bundled_path
from vaeprobe.reference_models.paraphrase.bag import Bag
from vaeprobe.reference_models.paraphrase.content import is_content
from vaeprobe.reference_models.paraphrase.presets import PRESETS
from vaeprobe.training.data import training_data
from vaeprobe.training.options import TrainOptions
from vaeprobe.training.paraphrase import _with_hints, plan
from vaeprobe.utils.errors import InputError

GROUP = ("the dog runs .", "a hound runs fast", "the dog is fast !")


def rows_of(*groups):
    return Corpus.of(train=[Document(text, None, tuple(rest)) for text, *rest in groups])["train"].rows


def pairs_of(group, **options):
    rows = rows_of(group)
    (task,) = plan(TrainOptions(preset="LBOW-TopK", tokenization="spaces", **options), rows)
    return [
        [" ".join(task.words.vocabulary.words[i] for i in ids) for ids in pair] for pair in task.pairs(rows)
    ]


def test_groups_give_cyclic_pairs_whose_bags_leave_out_the_source():
    assert pairs_of(GROUP) == [
        ["the dog runs .", "<s> a hound runs fast </s>", "fast hound", "hound runs fast"],
        ["a hound runs fast", "<s> the dog is fast ! </s>", "dog", "dog fast"],
        ["the dog is fast !", "<s> the dog runs . </s>", "runs hound", "dog runs"],
    ]


def test_pairs_keep_the_source_in_the_bag_and_limits_cut_sentences_and_bags():
    assert [pair[2] for pair in pairs_of(GROUP[:2])] == ["hound runs fast", "dog runs"]
    assert pairs_of(GROUP, max_words=2)[0] == ["the dog", "<s> a hound </s>", "hound", "hound"]
    assert pairs_of(GROUP, extra={"source_in_bag": "true", "target_bag_size": "2"})[0][2] == "fast hound"


def test_content_words():
    assert all(map(is_content, ["dog", "Paris", "2016", "o'clock", "won", "café", "猫", "well-known"]))
    assert not any(
        map(is_content, ["The", "?", "...", "<unk>", "don't", "won't", "It’s", "'s", "n't", "can't"])
    )


@pytest.mark.parametrize(("sentences", "bags"), [(2, (11, 11)), (5, (10, 25))])
def test_the_paper_size_has_the_appendixs_settings(sentences, bags):
    words = " ".join(f"word{number}" for number in range(12))
    rows = rows_of(*[[words] * sentences] * 3, ["rare"] * sentences if sentences < 5 else [words] * 5)
    (task,) = plan(TrainOptions(preset="LBOW-Gumbel", size="paper"), rows)
    config, recipe = task.config, task.recipe
    assert (config.hidden_size, config.neighbours, config.max_words, config.dropout) == (500, 3, 16, 0.6)
    assert (recipe.optimizer, recipe.learning_rate, recipe.batch_size, recipe.epochs) == (
        "adam",
        0.0008,
        100,
        10,
    )
    assert (config.bag_size, task.objective.target_bag_size) == bags
    assert "rare" not in task.words.vocabulary.index and not config.tied


@pytest.mark.parametrize(
    ("groups", "extra", "message"),
    [
        ([["a dog"]], {}, "learns from paraphrases"),
        ([["it is", "is it ?"]], {}, "no content word"),
        ([GROUP], {"bag_size": "0"}, "at least 1"),
        ([GROUP], {"beta": "nan"}, "at least 0"),
        ([GROUP], {"copy": "perhaps"}, "true or false"),
        ([GROUP], {"bagsize": "3"}, "Did you mean 'bag_size'"),
    ],
)
def test_bad_data_and_options_are_refused(groups, extra, message):
    with pytest.raises(InputError, match=message):
        plan(TrainOptions(preset="LBOW-TopK", extra=extra), rows_of(*groups))


def test_options_that_do_not_apply_are_pointed_out():
    (task,) = plan(TrainOptions(preset="Seq2seq", rate=2, extra={"copy": "true"}), rows_of(GROUP, ["alone"]))
    assert not task.config.copy
    assert {"--set copy has no effect on Seq2seq.", "--rate has no effect on Seq2seq."} <= set(task.notes)
    assert any("1 training rows have no paraphrase" in note for note in task.notes)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_trained_model_scores_as_it_did_in_validation(tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    corpus = generated_paraphrases(train=150, valid=20, test=20)
    options = {"size": "tiny", "epochs": 3, "set": ["copy=true", "bag_embedding=true"], "device": device}
    trained = train("LBOW-TopK", data=corpus, out=tmp_path / "model.pt", **options)
    first, *_, last = (epoch["valid"] for epoch in trained.history)
    assert last["paraphrase"] < first["paraphrase"] and last["bag"] < first["bag"]

    model = vaeprobe.load(trained.path, device=device)
    groups = [(row.text, *row.references) for row in corpus["valid"].rows]
    sources = [text for group in groups for text in group]
    targets = [model.tokenize(text) for group in groups for text in (*group[1:], group[0])]
    losses = score(model, targets, sources, model.encode(sources).mean[:, None])
    assert losses.sum((1, 2)).mean().item() == pytest.approx(last["paraphrase"], rel=1e-3)
    assert paraphrase(model, data=corpus).runs[0].metrics["paraphrase.bag_recall"].n == 20


@pytest.mark.parametrize("name", PRESETS)
def test_bundled_weights_match_todays_corpus_and_pass_the_doctor(name, tmp_path, probe):
    saved = torch.load(bundled_path(name), weights_only=True)
    assert saved["settings"]["data"] == training_data(generated_paraphrases(), tmp_path).sha256
    outcome = probe("doctor", f"ref:{name}")
    assert outcome.code == 0, outcome.out + outcome.err


def test_a_hint_is_a_word_of_the_target_that_the_bag_lacks_at_the_heaviest_weight():
    torch.manual_seed(0)
    bag = Bag(torch.tensor([[4, 5]] * 4000), torch.tensor([[0.3, 0.1]] * 4000))
    words, counts = torch.tensor([[5, 6, 7, 8]] * 4000), torch.tensor([3] * 3999 + [1])
    hinted = _with_hints(bag, words, counts, 0.5)
    assert hinted.ids[:, :2].equal(bag.ids) and hinted.weights[:, :2].equal(bag.weights)
    given = hinted.weights[:, 2] > 0
    assert given.float().mean() == pytest.approx(0.5, abs=0.03) and not given[-1]
    assert hinted.weights[given, 2].unique().tolist() == pytest.approx([0.3])
    assert hinted.ids[given, 2].float().mean() == pytest.approx(6.5, abs=0.05)
    assert set(hinted.ids[given, 2].tolist()) == {6, 7}
    with pytest.raises(InputError, match="from 0 to 1"):
        pairs_of(GROUP, extra={"hints": "1.5"})


def test_confident_words_are_those_whose_summed_probability_is_over_a_half():
    model, data = vaeprobe.load("ref:LBOW-TopK"), generated_paraphrases(train=4, valid=0, test=20)
    hits = predicted = wanted = 0
    for row in data["test"].rows:
        with torch.no_grad():
            scores = model.network.neighbours(model._read([row.text])).probabilities.sum((0, 1, 2))
        confident = {word for word, score in zip(model.vocabulary.words, scores, strict=True) if score > 0.5}
        truth = set(filter(is_content, " ".join(row.references).split()))
        hits, predicted, wanted = (
            hits + len(confident & truth),
            predicted + len(confident),
            wanted + len(truth),
        )
    (run,) = paraphrase(model, data=data).runs
    assert 0 < hits < wanted
    assert run.value("paraphrase.confident_precision") == pytest.approx(hits / predicted)
    assert run.value("paraphrase.confident_recall") == pytest.approx(hits / wanted)
