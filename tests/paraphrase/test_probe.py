import math

import pytest
import torch

from vaeprobe import Document, ModelInfo, Posterior, paraphrase
from vaeprobe.api import runner
from vaeprobe.api.job import plan
from vaeprobe.corpus.generated_paraphrases import generated_paraphrases
from vaeprobe.probe.paraphrase import PROBE
from vaeprobe.probe.paraphrase.control import Edit
from vaeprobe.reference_models.paraphrase.presets import PRESETS

SENTENCE = "a small dog finds a hat in the garden ."
# Row i has the words i0 to i5: the source holds 0 to 3, and the reference 1 to 5.
WORDS = [f"w{row}x{at}" for row in range(12) for at in range(6)]
ROWS = [
    Document(" ".join(WORDS[first : first + 4]), None, (" ".join(["the", *WORDS[first + 1 : first + 6]]),))
    for first in range(0, len(WORDS), 6)
]


class Planted:
    """Its bag is the source's words and the next one. It writes that bag, or ignores it and copies."""

    info = ModelInfo(prior=None, sees_source=True, paraphraser=True)
    reads_reference = False
    bag_words = WORDS

    def __init__(self, obeys):
        self.obeys = obeys

    def content_words(self, text):
        return [word for word in text.split() if word != "the"]

    def encode(self, texts):
        z = torch.zeros(len(texts), len(WORDS))
        for row, text in zip(z, texts, strict=True):
            first = WORDS.index(self.content_words(text)[0])
            row[first : first + 5] = 0.2
        return Posterior(z)

    def generate(self, z, sources):
        return [" ".join(WORDS[index] for index in row.nonzero()) for row in z] if self.obeys else sources


def values(model, **settings):
    run = paraphrase(model, **settings).runs[0]
    return {name.removeprefix("paraphrase."): metric.value for name, metric in run.metrics.items()}


def follows(found):
    return [value for name, value in found.items() if name.startswith("follows_")]


def test_a_decoder_that_writes_its_bag_follows_every_edit_and_loses_all_in_a_swap():
    found = values(Planted(obeys=True), data=ROWS)
    assert follows(found) == [1] * 9
    bleu4 = 100 * math.exp(1 - 6 / 5) * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    to_source = 100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    expected = {
        **{"bleu4": bleu4, "source_bleu4": to_source, "ibleu": 0.8 * bleu4 - 0.2 * to_source},
        **{"copy_bleu1": 75 * math.exp(1 - 6 / 4), "copy_bleu4": 0, "bleu4_over_copy": bleu4},
        **{"rouge1": 800 / 11, "copy_rouge1": 60, "unchanged": 0, "new_words": 1 / 5},
        **{"bag_precision": 4 / 5, "bag_recall": 4 / 5, "bag_recall_new": 1 / 2, "bag_use": 1},
        **{
            "copy_bag_precision": 3 / 4,
            "copy_bag_recall": 3 / 5,
            "swap_changed": 1,
            "swap_bleu4_drop": bleu4,
        },
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_decoder_that_copies_follows_no_edit_and_equals_the_copy_baseline():
    found = values(Planted(obeys=False), data=ROWS)
    assert follows(found) == [0] * 9
    assert (found["swap_changed"], found["swap_bleu4_drop"], found["unchanged"]) == (0, 0, 1)
    assert found["bag_written"] == pytest.approx(4 / 5)
    assert all(found[name] == found[f"copy_{name}"] for name in ("bleu1", "bleu3", "rougeL", "ibleu"))


def test_an_edit_weighs_new_words():
    edit = Edit(add=["sun"], remove=["hat"], replace=[("dog", "cat")])
    assert edit.applied_to({"hat": 0.5, "dog": 0.2, "red": 0.1}) == {"sun": 0.5, "cat": 0.2, "red": 0.1}
    assert edit.followed_by(["cat", "sun"]) and not edit.followed_by(["cat", "sun", "dog"])


@pytest.mark.parametrize("preset", PRESETS)
def test_every_metric_is_measured_or_skipped_with_a_reason(preset, probe):
    (run,) = probe("paraphrase", f"ref:{preset}", "--limit", 40, "--json", "-").json["runs"]
    assert {*run["metrics"], *run["skipped"]} == {f"paraphrase.{name}" for name in PROBE.metrics}
    assert not run["metrics"].keys() & run["skipped"].keys()
    assert run["metrics"]["paraphrase.bleu1"]["value"] > 35
    assert ("paraphrase.swap_loss" in run["metrics"]) == PRESETS[preset].has_bag
    assert ("paraphrase.samples_differ" in run["metrics"]) == (preset in ("LBOW-Gumbel", "Beta-VAE"))
    assert any("sees the source" in line for line in run["warnings"]) == PRESETS[preset].sees_source


def test_cheating_bow_gets_the_references_bag_even_after_other_probes_and_says_so():
    job = plan("report", "ref:Cheating-BOW", {"limit": 30, "decode": "greedy"})
    (run,) = runner.run(job, ["memorization", "paraphrase"]).runs
    assert run.value("paraphrase.bag_precision") == 1 and run.value("paraphrase.bag_written") > 0.95
    assert any("upper bound" in warning for warning in run.warnings)
    for example in run.details["paraphrase"]["examples"]:
        assert set(example["bag"]) < set(example["references"][0].split())


def test_sampled_bags_depend_on_the_seed_and_not_on_the_order_of_rows():
    rows = generated_paraphrases(test=30)["test"].documents
    first, backwards, reseeded = (
        values("ref:LBOW-Gumbel", data=data, seed=seed, cache=False)
        for data, seed in ((rows, 0), (rows[::-1], 0), (rows, 1))
    )
    assert first == pytest.approx(backwards) and first["bag_precision"] != reseeded["bag_precision"]
    assert 0.5 < first["samples_bag_overlap"] < 1


def test_a_report_reads_the_label_from_the_bag_and_holds_the_source_fixed(probe):
    options = ("--limit", 60, "--per-class", 50, "--json", "-")
    (run,) = probe("report", "ref:LBOW-TopK", *options).json["runs"]
    assert run["verdict"] is None and run["details"]["position"]["baseline"] == "fitted"
    # The source says all that this model's bag does, so both probes must find next to no gain.
    for name in ("position.total_gain", "paraphrase.swap_loss"):
        assert abs(run["metrics"][name]["value"]) < 0.3
    assert run["metrics"]["ssl.z.f1_50"]["value"] > 0.65
    assert {"pooling", "likelihood.rate"} <= run["skipped"].keys()


def test_one_sentence_can_be_edited_from_the_command_line(probe):
    arguments = ("paraphrase", "ref:Cheating-BOW", "--text", SENTENCE, "--replace", "Dog=sailor")
    (example,) = probe(*arguments, "--json", "-").json["runs"][0]["details"]["paraphrase"]["examples"]
    assert (
        "dog" in example["output"] and "sailor" in example["edit"]["output"] and example["edit"]["followed"]
    )
    assert "«sailor»" in probe(*arguments).out


def test_the_figure_shows_each_words_neighbours_and_users_text_as_it_is(probe):
    shown = probe("paraphrase", "ref:LBOW-TopK", "--text", SENTENCE, "--text", "[bold]?[/bold]").out
    (neighbours,) = [line for line in shown.splitlines() if "dog:" in line]
    assert "hound" in neighbours and "[bold]?[/bold]" in shown


def test_several_models_share_one_line_for_the_copy(probe):
    shown = probe("paraphrase", "ref:Seq2seq", "ref:LBOW-TopK", "--limit", 1).out
    assert shown.count("copy of the source") == 3  # once a table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ref:LBOW-TopK", "--add", "dog"], "--text"),
        (["ref:LBOW-TopK", "--text", SENTENCE, "--add", "the"], "not one of the model's content words"),
        (["ref:LBOW-TopK", "--text", SENTENCE, "--add", "sailer"], "Did you mean 'sailor'"),
        (["ref:LBOW-TopK", "--text", SENTENCE, "--remove", "sailor"], "It holds:"),
        (["ref:LBOW-TopK", "--text", SENTENCE, "--replace", "dog"], "OLD=NEW"),
        (["ref:LBOW-TopK", "--text", SENTENCE, "--add", "dog", "--remove", "dog"], "twice"),
        (["ref:Seq2seq", "--text", SENTENCE, "--add", "dog"], "no bag"),
        (["ref:LBOW-TopK", "--data", "generated:reviews"], "no paraphrases"),
        (["ref:LSTM-LM", "--data", "generated:paraphrases"], "no latent"),
    ],
)
def test_refusals(probe, arguments, message):
    probe("paraphrase", *arguments).refused(message)


def test_any_autoencoder_gets_the_text_metrics_and_rows_without_references_are_left_out():
    rows = [*generated_paraphrases(test=10)["test"].documents, Document("the dog", "indoors")]
    (run,) = paraphrase("ref:AE", data=rows).runs
    assert run.metrics["paraphrase.rouge1"].n == 10 and "paraphrase.bag_recall" in run.skipped
    assert any("leaves out 1 rows" in warning for warning in run.warnings)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["qqp_dev_head9.tsv", "coco_captions_val2017_head40images.json"])
def test_quoras_and_cocos_own_files_can_be_probed(shared, probe, name):
    outcome = probe("paraphrase", "ref:LBOW-TopK", "--data", shared / "data/raw" / name, "--json", "-")
    assert outcome.json["runs"][0]["metrics"]["paraphrase.copy_bleu1"]["value"] > 20
