"""How often 95% intervals cover a planted model's truth: python -m benchmarks.coverage

Every run draws fresh rows and fresh noise. The truths come from quadrature and from the grammar, never from a
probe.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import typer

from vaeprobe.corpus.generated import LENGTHS, frames, generated_corpus
from vaeprobe.planted import grammar_language_model, planted, planted_mix
from vaeprobe.planted.channel import Channel
from vaeprobe.planted.parts import choice_part
from vaeprobe.probe import likelihood, memorization, position
from vaeprobe.probe.study import Study
from vaeprobe.results import Findings
from vaeprobe.settings import Settings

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
    # Neither the length nor the label shows in the first three words.
    gains = {
        "position.first_word_gain": mix.truth.gains["first_word"],
        "position.total_gain": mix.truth.gain,
        "position.budget_opening": mix.truth.gains["first_word"] / mix.truth.gain,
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

    found = defaultdict(list)
    for seed in range(runs):
        for suffix, findings, truths in measured(seed):
            for name, truth in truths.items():
                metric = findings.metrics[name]
                found[name + suffix].append((truth, metric.value, metric.low <= truth <= metric.high))
    return {name: Check(*np.mean(values, axis=0).tolist()) for name, values in found.items()}


def gains(rows: int) -> Iterator[tuple[str, str, float, float | None]]:
    """Each planted model's name, baseline, true total gain and measured one."""
    corpus, settings = generated_corpus(train=0, valid=0, test=rows), Settings(cache=False)
    models = [
        planted(name) for name in ("nothing", "first_word", "length", "label", "middle_word", "everything")
    ]
    for model in [*models, planted_mix(**MIX), planted_mix(first_word=0.5, middle_word=2.0)]:
        for name, baseline in (("exact", grammar_language_model()), ("own marginal", None)):
            findings = position.measure(Study(model, corpus, settings, baseline))
            yield model.info.path, name, model.truth.gain, findings.value("position.total_gain")


class _EncoderOnly:
    """Spares the importance-weighted bound, which the rate does not need."""

    def __init__(self, model) -> None:
        self.encode = model.encode


def main(runs: int = 200, rows: int = 200, gain_rows: int = 500) -> None:
    print("| Model | Baseline | Planted gain | Measured |\n| --- | --- | --- | --- |")
    for name, baseline, truth, value in gains(gain_rows):
        print(
            f"| {name} | {baseline} | {truth:.2f} | {'refused' if value is None else f'{value:.2f}'} |",
            flush=True,
        )
    print("\n| Metric | Truth | Mean of the runs | Covered |\n| --- | --- | --- | --- |")
    for name, check in coverage(runs, rows).items():
        print(f"| {name} | {check.truth:.3f} | {check.mean:.3f} | {check.covered:.1%} |")


if __name__ == "__main__":
    typer.run(main)
