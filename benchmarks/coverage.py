"""How often 95% intervals cover a planted model's truth: python -m benchmarks.coverage

Every run draws fresh rows and fresh noise. The truths come from quadrature and from the grammar, never from a
probe.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import typer

from vaeprobe.corpus.generated import LENGTHS, frames, generated_corpus
from vaeprobe.planted import grammar_language_model, planted, planted_mix
from vaeprobe.planted.channel import Channel
from vaeprobe.planted.parts import choice_part
from vaeprobe.probe.budget import measure as budget
from vaeprobe.probe.likelihood import measure as likelihood
from vaeprobe.probe.memorization import measure as memorization
from vaeprobe.probe.position import measure as position
from vaeprobe.results import Findings
from vaeprobe.settings import Settings
from vaeprobe.study import Study

MIX = {"first_word": 1.5, "length": 1.0, "label": 0.4}
SHARES = {"first_word": 1.5}


class Check(NamedTuple):
    truth: float
    mean: float
    covered: float


def first_word_match(channel: Channel, openers: int) -> float:
    """How often a first word sampled from z is the source's: E p(bin | z), by the midpoint rule."""
    grid = (torch.arange(-800, 800, dtype=torch.float64) + 0.5) / 100
    odds = channel.odds(channel.mean + channel.variance.sqrt() * grid[:, None])
    return float(((-(grid**2) / 2).softmax(0) @ odds)[1:].mean() / openers)  # bin 0 is for unknown words


def coverage(runs: int, rows: int, own_marginal: bool = True) -> dict[str, Check]:
    mix, opener, exact = planted_mix(**MIX), planted_mix(**SHARES), grammar_language_model()
    channel = choice_part("first_word", 0).blurred_to(SHARES["first_word"]).channel
    gains = {
        "position.first_word_gain": mix.truth.gains["first_word"],
        "position.total_gain": mix.truth.gain,
    }
    shares = {
        "memorization.first_word": first_word_match(channel, len(frames()[0].choices[0])),
        "memorization.length": 1 / len(LENGTHS),
    }

    def measured(seed: int) -> Iterator[tuple[str, Findings, dict[str, float]]]:
        corpus = generated_corpus(train=0, valid=0, test=rows, seed=1000 + seed)
        settings = Settings(seed=seed, cache=False, decode="sample")
        yield "", memorization.measure(Study(opener, corpus, settings)), shares
        encoder = Study(_EncoderOnly(mix), corpus, settings)
        yield "", likelihood.measure(encoder), {"likelihood.rate": mix.truth.rate}
        yield ", exact baseline", position.measure(Study(mix, corpus, settings, exact)), gains
        if own_marginal:
            yield ", own marginal", position.measure(Study(mix, corpus, settings)), gains

    return _checked(measured, runs)


def budget_coverage(runs: int, rows: int) -> dict[str, Check]:
    """The mix's parts, with the exact baseline. The classifiers learn from 2,000 further rows."""
    mix = planted_mix(**MIX)
    parts = {"label": MIX["label"], "opening": MIX["first_word"], "length": MIX["length"], "rest": 0}
    truths = {f"budget.{name}": nats for name, nats in ({"total": mix.truth.gain} | parts).items()}

    def measured(seed: int) -> Iterator[tuple[str, Findings, dict[str, float]]]:
        corpus = generated_corpus(train=2000, valid=0, test=rows, seed=1000 + seed)
        study = Study(mix, corpus, Settings(seed=seed, cache=False), grammar_language_model())
        yield "", budget.measure(study), truths

    return _checked(measured, runs)


def _checked(measured: Callable, runs: int) -> dict[str, Check]:
    found = defaultdict(list)
    for seed in range(runs):
        for suffix, findings, truths in measured(seed):
            for name, truth in truths.items():
                metric = findings.metrics[name]
                held = metric.low - 1e-9 <= truth <= metric.high + 1e-9
                found[name + suffix].append((truth, metric.value, held))
    return {name: Check(*np.mean(values, axis=0).tolist()) for name, values in found.items()}


def gains(rows: int) -> Iterator[tuple[str, float, list[str]]]:
    """Each planted model's name, true total gain, and that with the exact, the default and the fitted baseline."""
    corpus, settings = generated_corpus(valid=0, test=rows), Settings(cache=False)
    models = [
        planted(name) for name in ("nothing", "first_word", "length", "label", "middle_word", "everything")
    ]
    for model in [*models, planted_mix(**MIX), planted_mix(first_word=0.5, middle_word=2.0)]:
        without_prior = copy(model)
        without_prior.info = replace(model.info, prior=None)
        cells = []
        for adapter, baseline in ((model, grammar_language_model()), (model, None), (without_prior, None)):
            findings = position.measure(Study(adapter, corpus, settings, baseline))
            fell_back = adapter is model and findings.details.baseline == "fitted"
            cells.append("" if fell_back else f"{findings.value('position.total_gain'):.2f}")
        yield model.info.path, model.truth.gain, cells


class _EncoderOnly:
    """Spares the importance-weighted bound, which the rate does not need."""

    def __init__(self, model) -> None:
        self.encode = model.encode


def main(runs: int = 200, budget_runs: int = 100, rows: int = 200, gain_rows: int = 500) -> None:
    print("| Model | Truth | Exact baseline | Own marginal | Fitted |\n| --- | --: | --: | --: | --: |")
    for name, truth, cells in gains(gain_rows):
        print(f"| {name} | {truth:.2f} | {' | '.join(cells)} |", flush=True)
    print("\n| Metric | Truth | Mean of the runs | Covered |\n| --- | --- | --- | --- |")
    for name, check in (coverage(runs, rows) | budget_coverage(budget_runs, rows)).items():
        print(f"| {name} | {check.truth:.3f} | {check.mean:.3f} | {check.covered:.1%} |")


if __name__ == "__main__":
    typer.run(main)
