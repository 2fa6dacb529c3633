"""How often `max_rise` raises a false alarm, and how often it catches a planted rise.

Every run decodes the same 5,000 generated rows with noise of its own, and goes through the probe and the gate.
Exits 1 if more than 2 in 100 alarms are false, or fewer than 95 in 100 rises are caught.
"""

import argparse
import sys
import time
from dataclasses import replace

import torch
from scipy.optimize import brentq

import vaeprobe
from vaeprobe.api.gating import run_gate
from vaeprobe.corpus.generated import generated_corpus
from vaeprobe.planted import planted_mix

METRIC = "memorization.first_word"
RULES = {METRIC: {"max_rise": 0.01}}
USUAL, RISEN = 0.45, 0.50  # near one half, where a share is noisiest
CALIBRATION_DRAWS = 40  # a row


class Opening:
    """A planted model that stops after its first word, which is all that the rule reads."""

    def __init__(self, nats):
        self._model = planted_mix(first_word=nats)
        self.encode = self._model.encode
        self.info = replace(self._model.info, path=f"first_word={nats:.3f}")
        self._start = self._model.token_space.start_id
        self._words = [self._model.detokenize([index]) for index in range(self._model.token_space.size)]

    def generate(self, z, sources):
        logits, _ = self._model.step(self._model.start(z, sources), torch.full([len(z)], self._start))
        return [self._words[index] for index in logits.argmax(1).tolist()]


def true_share(model, texts):
    """Counted here, on many more draws and with other random numbers than the probe's."""
    posterior, random = model.encode(texts), torch.Generator().manual_seed(0)
    firsts, hits = [text.split()[0] for text in texts], 0
    for _ in range(CALIBRATION_DRAWS):
        z = posterior.mean + (posterior.logvar / 2).exp() * torch.randn(
            posterior.mean.shape, generator=random
        )
        hits += sum(map(str.__eq__, model.generate(z, texts), firsts))
    return hits / (CALIBRATION_DRAWS * len(texts))


def with_share(share, texts):
    return Opening(brentq(lambda nats: true_share(Opening(nats), texts) - share, 1.0, 3.0, xtol=2e-3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="of each kind")
    parser.add_argument("--rows", type=int, default=5000)
    options = parser.parse_args()
    runs, rows = options.runs, options.rows
    started = time.process_time()
    texts = [document.text for document in generated_corpus(train=0, valid=0, test=rows)["test"].documents]
    corpus = vaeprobe.Corpus.of(test=texts)
    usual, risen = with_share(USUAL, texts), with_share(RISEN, texts)
    print(f"True shares on {rows:,} rows: {true_share(usual, texts):.4f} and {true_share(risen, texts):.4f}")

    alarms = caught = covered = 0
    for run in range(runs):
        earlier = vaeprobe.memorization(usual, data=corpus, full=True, seed=3 * run)
        same = run_gate(usual, RULES, against=earlier, data=corpus, full=True, seed=3 * run + 1)
        worse = run_gate(risen, RULES, against=earlier, data=corpus, full=True, seed=3 * run + 2)
        alarms += not same.passed
        caught += not worse.passed
        covered += same.outcomes[0].low <= 0 <= same.outcomes[0].high
    print(f"A model against itself: {alarms} alarms in {runs} runs; the interval held 0 in {covered}")
    print(f"A rise of {100 * (RISEN - USUAL):.0f} points: caught in {caught} of {runs} runs")
    print(f"{time.process_time() - started:.0f} s of processor time")
    return int(alarms > 0.02 * runs or caught < 0.95 * runs)


if __name__ == "__main__":
    sys.exit(main())
