"""Does a VAE of pretrained parts memorise, and does the remedy help? python -m benchmarks.pretrained DATA OUT

OUT keeps each model's weights and report, so a run that was stopped goes on. See docs/remedies.md.
"""

import random
import time
from collections.abc import Sequence
from pathlib import Path

import torch
import typer
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import vaeprobe
from examples import minilm_to_gpt2 as example
from vaeprobe.api.job import plan
from vaeprobe.api.runner import run
from vaeprobe.training.objective import kl_to_prior

RECIPES = {
    "first token": ("first", False),
    "mean pooling": ("mean", False),
    "unigram pretraining": ("first", True),
}
UNSEEN_LOGIT = -30.0
ROWS = 1600
SETTINGS = {"limit": ROWS, "samples": 8, "per_class": 50, "use": "z", "cache": False}
METRICS = ("verdict.local_share", "verdict.length", "verdict.opening", "ssl.z.f1_50")


class CorpusTokensOnly(example.MiniLmToGpt2):
    """Tokens that training never sees are ruled out, so it can skip most of the output layer."""

    def __init__(self, pooling: str, texts: Sequence[str]) -> None:
        super().__init__(pooling)
        writer, head = example.tokenizers()[1], self.gpt2.lm_head
        rows = writer(list(texts)).input_ids
        self.seen = torch.tensor(sorted({writer.eos_token_id}.union(*rows)))
        bias = torch.full([len(head.weight)], UNSEEN_LOGIT).index_fill(0, self.seen, 0)
        head.bias = nn.Parameter(bias, requires_grad=False)
        # GPT-2's logits share a large offset, which would use up the digits of bfloat16.
        self.table = (head.weight[self.seen] - head.weight[self.seen].mean(0)).bfloat16()

    def reconstruction(self, states: Tensor, targets: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().reconstruction(states, targets)
        real = targets != example.IGNORED
        logits = functional.linear(states[real], self.table)
        return functional.cross_entropy(logits, torch.searchsorted(self.seen, targets[real]), reduction="sum")


def trained(name: str, seed: int, steps: int, corpus: vaeprobe.Corpus, weights: Path) -> nn.Module:
    random.seed(seed)
    torch.manual_seed(seed)
    (pooling, pretrained), texts = RECIPES[name], [row.text for row in corpus["train"].rows]
    model = CorpusTokensOnly(pooling, texts)
    tuned = {key: weight.data for key, weight in model.named_parameters() if weight.requires_grad}
    if not weights.exists():
        started = time.process_time()
        if pretrained:
            reader, writer = example.tokenizers()
            vaeprobe.remedies.pretrain_encoder(
                model,
                reader,
                decoder_tokenizer=writer,
                data=corpus,
                steps=steps,
                batch_size=example.BATCH_SIZE,
                seed=seed,
            )
        # On a CPU, the fused attention's backward pass is slow in bfloat16.
        with torch.autocast("cpu", cache_enabled=False), sdpa_kernel(SDPBackend.MATH):
            example.train(model, texts, steps)
        torch.save(tuned, weights)
        print(f"{weights.stem}: trained in {time.process_time() - started:.0f} s", flush=True)
    model.load_state_dict(torch.load(weights, weights_only=True), strict=False)
    return model


def judged(
    name: str, seed: int, steps: int, corpus: vaeprobe.Corpus, out: Path
) -> tuple[vaeprobe.Run, float]:
    """With the rate."""
    stem, (reader, writer) = f"{name}, {steps} steps, seed {seed}", example.tokenizers()
    model, report = trained(name, seed, steps, corpus, out / f"{stem}.pt"), out / f"{stem}, verdict.json"
    if not report.exists():
        wrapped = vaeprobe.wrap(model, reader, decoder_tokenizer=writer)
        run(plan("report", wrapped, {"data": corpus, **SETTINGS}), ["verdict"]).save(report)
    read = reader([row.text for row in corpus["test"].shuffled[:ROWS]], padding=True, return_tensors="pt")
    with torch.no_grad():
        kl = kl_to_prior(*model.posterior(read.input_ids, read.attention_mask))
    return vaeprobe.read_report(report).runs[0], kl.sum(1).mean().item()


def main(data: Path, out: Path, seeds: int = 1, steps: int = 800) -> None:
    out.mkdir(parents=True, exist_ok=True)
    corpus = vaeprobe.read_corpus(data)
    print(f"| Encoder | Seed | {' | '.join(METRICS)} | Rate | Verdict |")
    print(f"| --- {'| --: ' * (len(METRICS) + 2)}| --- |")
    for seed in range(seeds):
        for name in RECIPES:
            result, rate = judged(name, seed, steps, corpus, out)
            found = [result.metrics[metric] for metric in METRICS]
            cells = [f"{each.value:.2f} [{each.low:.2f}, {each.high:.2f}]" for each in found]
            print(f"| {name} | {seed} | {' | '.join(cells)} | {rate:.2f} | `{result.verdict}` |", flush=True)


if __name__ == "__main__":
    typer.run(main)
