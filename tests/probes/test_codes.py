"""Robustness, locality and the report on a copy, against codes with closed forms."""

import numpy as np
import pytest
import torch
from scipy.stats import norm

import vaeprobe
from tests.support.codes import Cramped, Signs, Stepped, Writer, corpus
from vaeprobe import CannotRunError
from vaeprobe.probe.robustness import NOISE_SHARES
from vaeprobe.probe.robustness.measure import _add_halves
from vaeprobe.reporting.blocks import Heading, HeatMap, Table
from vaeprobe.results import Findings

EVEN, UNEVEN = corpus(600), corpus(300, lengths=(4, 8, 12, 6))
HALF_NOISE = 1 / (1 + norm.ppf(0.5**0.25) ** 2)  # where all four bits are read half of the time


@pytest.mark.parametrize(
    ("model", "data"),
    [(Signs(), EVEN), (Signs(2), UNEVEN), (Signs(spread=True), EVEN), (Stepped(), EVEN), (Writer(), EVEN)],
    ids=["parallel", "varying", "spread", "stepped", "texts only"],
)
def test_the_accuracy_under_noise_is_that_of_the_closed_form(model, data):
    run = vaeprobe.robustness(model, data=data).runs[0]
    shares = np.array(run.series["robustness.noise"][1:])
    expected = [1, *norm.cdf(np.sqrt((1 - shares) / shares)) ** 4]
    assert run.series["robustness.accuracy"] == pytest.approx(expected, abs=0.025)
    half = run.metrics["robustness.half_noise"]
    assert half.value == pytest.approx(HALF_NOISE, abs=0.025) and 0.01 < half.high - half.low < 0.07
    assert run.value("robustness.exact") == 1 and run.value("robustness.round_trip") == pytest.approx(1)


def test_a_draw_comes_back_as_its_signs_and_the_loss_rises_with_the_noise():
    run = vaeprobe.robustness(Signs(), data=EVEN).runs[0]
    assert run.value("robustness.round_trip_drawn") == pytest.approx(np.sqrt(2 / np.pi), abs=0.015)
    loss = run.series["robustness.loss"]
    assert loss[0] == pytest.approx(4 * np.log1p(np.exp(-8)), rel=1e-2) and loss == sorted(loss)


def test_the_interval_of_the_half_noise_covers_the_truth():
    random, rows, covered = np.random.default_rng(0), EVEN["test"].rows[:60], 0
    for _ in range(200):
        weakest = random.normal(size=(len(rows), 8, 4)).min(2)
        hits = [(np.sqrt(1 - share) + np.sqrt(share) * weakest > 0).sum(1) for share in NOISE_SHARES]
        _add_halves(findings := Findings(), np.array(hits), rows)
        half = findings.metrics["robustness.half_noise"]
        covered += half.low <= HALF_NOISE <= half.high
    assert 176 <= covered <= 197


def test_a_brittle_code_fails_the_gate_that_a_sturdy_one_passes(tmp_path):
    config = tmp_path / "probe.toml"
    config.write_text('[gate]\n"robustness.half_noise" = { min = 0.3 }')
    gated = [vaeprobe.run_gate(model, config=config, data=EVEN, limit=100) for model in (Signs(), Cramped())]
    assert [bool(report) for report in gated] == [True, False]
    assert gated[1].runs[0].value("robustness.exact") == 1


def test_a_decoder_that_ignores_z_is_neither_robust_nor_local():
    deaf = Signs(sharpness=0)
    run = vaeprobe.robustness(deaf, data=EVEN, limit=100).runs[0]
    assert "than with noise alone" in run.skipped["robustness.half_noise"]
    assert (
        "nothing to divide"
        in vaeprobe.locality(deaf, data=EVEN, limit=100).runs[0].skipped["locality.own_share"]
    )


def test_exact_reconstructions_are_given_by_length():
    class Forgetful(Signs):
        def logits(self, z):
            return super().logits(z) * (torch.arange(z.shape[1]) < 8)[:, None]

    bins = vaeprobe.robustness(Forgetful(), data=UNEVEN).runs[0].details["robustness"]["by_length"]
    assert [(each["longest"], each["exact"]) for each in bins] == [(4, 1), (6, 1), (8, 1), (12, 0)]
    assert bins[-1]["accuracy"] == pytest.approx((8 + 4 / 16) / 12, abs=0.02)


@pytest.mark.parametrize(("width", "data"), [(1, EVEN), (2, UNEVEN)])
def test_slots_that_each_hold_their_own_words(width, data):
    run = vaeprobe.locality(Signs(width), data=data).runs[0]
    assert run.value("locality.own_share") == pytest.approx(1)
    assert run.value("locality.own_tokens") == pytest.approx(width)
    # Each word has two wrong bits on average, at twice the sharpness each.
    assert run.value("locality.swap_loss") == pytest.approx(16 * width, rel=0.04)
    shares = np.array(run.details["locality"]["shares"])
    assert shares.tolist() == np.eye(len(shares)).repeat(width, 1).tolist()


def test_slots_that_all_hold_every_word():
    run = vaeprobe.locality(Signs(spread=True), data=EVEN).runs[0]
    assert run.value("locality.own_share") == pytest.approx(1 / 8, abs=0.04)
    assert run.value("locality.own_share_even") == pytest.approx(1 / 8)


def test_the_longest_text_swaps_its_last_slots_too():
    run = vaeprobe.locality(Signs(), data=["a b", "a d", "a b p p p"]).runs[0]
    assert run.details["locality"]["shares"][2:] == np.eye(5)[2:].tolist()


@pytest.mark.parametrize("measure", [vaeprobe.robustness, vaeprobe.locality])
def test_neither_the_order_nor_the_batches_nor_the_limit_change_a_row(measure):
    texts = [row.text for row in UNEVEN["test"].rows][:80]
    one = measure(Signs(2), data=texts).runs[0]
    other = measure(Signs(2, batch_tokens=16), data=texts[::-1]).runs[0]
    assert {name: x.value for name, x in other.metrics.items()} == pytest.approx(
        {name: x.value for name, x in one.metrics.items()}
    )
    name = next(name for name in one.metrics if name.endswith(("round_trip_drawn", "swap_loss")))
    few = measure(Signs(2), data=texts, limit=1).runs[0]
    slots = one.per_document.get("locality.slots")
    first = one.per_document[name].values[0]
    if slots:  # the values of a ratio are its linearisation
        first = one.value(name) + (first - one.value(name)) * one.value("locality.slots") / slots.values[0]
    assert few.value(name) == pytest.approx(first, rel=1e-3)


@pytest.mark.parametrize(
    ("measure", "model", "data", "reason"),
    [
        (vaeprobe.locality, Stepped(), EVEN, "one vector"),
        (vaeprobe.locality, Signs(8), EVEN, "only one slot"),
        (vaeprobe.locality, Signs(), ["a b"] * 60, "one distinct text"),
        (vaeprobe.locality, Signs(latent_is_summary=True), EVEN, "only summarises"),
        (vaeprobe.robustness, Signs(sees_source=True), EVEN, "also sees the source"),
        (vaeprobe.robustness, Signs(), ["a b", "b a"], "20 distinct rows"),
    ],
)
def test_a_question_that_does_not_apply_is_refused(measure, model, data, reason):
    with pytest.raises(CannotRunError, match=reason):
        measure(model, data=data)


def headings(blocks):
    return [block.text.split(":")[0] for block in blocks if isinstance(block, Heading)]


@pytest.fixture(scope="module")
def reports():
    data = corpus(100, training=300)
    return [vaeprobe.report(model, data=data, samples=16) for model in (Signs(), Cramped())]


def test_the_report_on_a_copy_leads_with_robustness_and_locality(reports, tmp_path):
    reports[0].save(tmp_path / "report.json")
    report = vaeprobe.read_report(tmp_path / "report.json")
    assert report.runs[0].verdict == "copy" and "generator" in report.runs[0].advice[0]
    assert headings(report.first_screen()) == ["Robustness", "Locality", "What to try next", "Notes"]
    assert headings(report.full_view())[1:4] == ["Robustness", "Locality", "Local share"]
    assert any(isinstance(block, HeatMap) for block in report.first_screen())


def test_two_copies_stand_side_by_side(reports):
    comparison = vaeprobe.compare(*reports)
    (changes,) = comparison.changes.values()
    assert changes["robustness.half_noise"].paired and changes["robustness.half_noise"].high < -0.3
    screen = comparison.first_screen()
    assert headings(screen)[:2] == ["Robustness", "Locality"]
    (curves,) = (x for x in screen if isinstance(x, Table) and x.title.startswith("Token accuracy"))
    assert [row[:2] for row in curves.rows] == [[run.checkpoint.name, "100%"] for run in comparison.runs]


def test_no_other_report_and_no_bare_verdict_runs_them():
    other = vaeprobe.report(Signs(sharpness=0), data=corpus(60), samples=8).runs[0]
    bare = vaeprobe.run_probe("verdict", Signs(), data=corpus(100, training=300), samples=16).runs[0]
    assert bare.verdict == "copy" != other.verdict
    names = [name for run in (other, bare) for name in (*run.metrics, *run.skipped)]
    assert not [name for name in names if name.startswith(("robustness", "locality"))]


@pytest.mark.shared
def test_calm_copies_each_chunk_into_its_own_slot(shared):
    run = vaeprobe.report(
        shared / "checkpoints/calm", data=shared / "data/yelp/test.tsv", limit=100, per_class=5
    ).runs[0]
    assert run.verdict == "copy" and run.value("locality.own_share") == pytest.approx(1, abs=0.02)
    accuracy = run.series["robustness.accuracy"]
    assert accuracy[0] > 0.9 and accuracy[-1] < 0.5
