from functools import cache

import pytest

import vaeprobe
from benchmarks.coverage import coverage
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted

CORPUS = generated_corpus(train=2000, valid=0, test=300)
PARTS = ("first_word", "length", "label")


class EncoderOnly:
    def __init__(self, model):
        self.encode = model.encode


@cache
def content(name):
    return vaeprobe.content(EncoderOnly(planted(name)), data=CORPUS, cache=False).runs[0]


@pytest.mark.parametrize("name", PARTS)
def test_the_bound_is_near_the_planted_nats_and_zero_for_the_rest(name):
    run = content(name)
    for part in PARTS:
        truth = planted(name).truth.gain if part == name else 0
        assert run.value(f"content.{part}_lower_bound") == pytest.approx(truth, abs=0.05, rel=0.15)
        assert run.value(f"content.{part}_control") < 0.05
    by_dimension = sorted(run.series[f"content.{name}_by_dimension"])
    assert by_dimension[-1] > 0.5 and by_dimension[-2] < 0.05


@pytest.mark.parametrize("name", PARTS)
def test_only_the_label_model_adds_to_what_the_opening_tells(name):
    truth = planted(name).truth.gain if name == "label" else 0
    assert content(name).value("content.label_left") == pytest.approx(truth, abs=0.07)


@pytest.mark.parametrize("name", [*PARTS, "nothing", "middle_word"])
def test_an_encoder_alone_gets_the_right_verdict(name):
    (run,) = vaeprobe.run_probe("verdict", EncoderOnly(planted(name)), data=CORPUS, cache=False).runs
    assert run.verdict in planted(name).truth.verdicts


def test_saved_outputs_that_lack_the_training_rows_learn_from_their_own(tmp_path):
    vaeprobe.export(EncoderOnly(planted("length")), data=CORPUS["test"].documents).save(tmp_path / "rows.npz")
    (run,) = vaeprobe.content(tmp_path / "rows.npz").runs
    assert run.value("content.length_lower_bound") == pytest.approx(planted("length").truth.gain, rel=0.2)


def test_a_report_falls_back_on_content_without_a_decoder():
    report = vaeprobe.report(EncoderOnly(planted("first_word")), data=CORPUS, per_class=5, cache=False)
    assert report.runs[0].verdict == "local" and "content" in report.probes


def test_intervals_cover_the_truth_in_most_runs():
    checks = coverage(runs=12, rows=100, own_marginal=False)
    assert min(check.covered for check in checks.values()) >= 0.75


@pytest.mark.shared
def test_the_memorising_checkpoint_leans_more_on_the_first_word(shared):
    paths = [shared / "checkpoints/bosc" / name / "model.pt" for name in ("last-preae", "max-preuni")]
    for probe, name in (
        (vaeprobe.content, "content.first_word_lower_bound"),
        (vaeprobe.saliency, "saliency.shift_first_word"),
    ):
        memorising, remedied = (
            run.metrics[name] for run in probe(paths, limit=500, data=shared / "data/yelp/test.tsv").runs
        )
        assert memorising.low > remedied.high


def test_a_report_is_drawn_when_only_one_of_its_models_needs_content(probe, tmp_path):
    quick = ["--limit", 20, "--samples", 8, "--per-class", 5, "--decode", "greedy", "--details"]
    for split in ("train", "test"):
        rows = CORPUS[split].documents[:300]
        (tmp_path / f"{split}.tsv").write_text("".join(f"{row.label}\t{row.text}\n" for row in rows))
    outcome = probe("report", "--data", tmp_path, "ref:AE", "ref:LSTM-last-LSTM-ELBO", *quick)
    assert outcome.code == 0 and "Content" in outcome.out, outcome.err
