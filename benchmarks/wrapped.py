"""A wrapped prefix model beside `generate`, its bare forward passes, and a LangVAE of the same parts.

python -m benchmarks.wrapped data/yelp

It downloads MiniLM and DistilGPT-2, and times processor seconds on one thread.
"""

import json
import random
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import typer
from torch import nn
from transformers import AutoTokenizer

import vaeprobe
from examples import bert_to_gpt2 as example
from vaeprobe.engine.decoding import decode
from vaeprobe.probe.verdict import PROBE as VERDICT

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LATENT, WIDTH, STEPS = 16, 5, 32
SOURCES, BATCH_SIZE = 5, 16


def seconds(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def row(job: str, ours: float, rival: str, theirs: float, outcome: str) -> str:
    return f"| {job} | {ours:.1f} s | {rival}, {theirs:.1f} s | {ours / theirs:.2f} | {outcome} |"


@torch.no_grad()
def beam_search(module: example.BertToGpt2, texts: list[str]) -> str:
    reader, writer = map(AutoTokenizer.from_pretrained, (ENCODER, example.DECODER))
    adapter = vaeprobe.wrap(module, reader, decoder_tokenizer=writer)
    adapter.token_space = replace(adapter.token_space, max_steps=STEPS)
    z, end = adapter.encode(texts).mean, writer.eos_token_id
    start = module.embeddings(z, torch.full((len(z), 1), end))
    settings = {"num_beams": WIDTH, "length_penalty": 0.0, "max_new_tokens": STEPS, "pad_token_id": end}
    theirs, ids = seconds(
        lambda: module.gpt2.generate(
            inputs_embeds=start, attention_mask=torch.ones(start.shape[:2]), **settings
        )
    )
    ours, found = seconds(lambda: decode(adapter, z, texts, width=WIDTH))
    same = sum(
        a == b.strip() for a, b in zip(found, writer.batch_decode(ids, skip_special_tokens=True), strict=True)
    )
    return row("Beam search", ours, "`generate`", theirs, f"{same} of {len(z)} texts agree")


@torch.no_grad()
def verdict(module: example.BertToGpt2, corpus: vaeprobe.Corpus) -> str:
    """Beside as many forward passes as it scores texts, in batches of similar lengths. One of those is timed."""
    reader, writer = map(AutoTokenizer.from_pretrained, (ENCODER, example.DECODER))
    adapter = vaeprobe.wrap(module, reader, decoder_tokenizer=writer)
    ours, report = seconds(lambda: vaeprobe.verdict(adapter, data=corpus))
    run = report.runs[0]
    count, passes = run.rows_by_probe["verdict"], SOURCES * VERDICT.details_of(run).draws
    texts = sorted((row.text for row in corpus["test"].shuffled[:count]), key=len)
    writer.pad_token = edge = writer.eos_token

    def forward_pass() -> None:
        for batch in [texts[first : first + BATCH_SIZE] for first in range(0, count, BATCH_SIZE)]:
            read = reader(batch, padding=True, return_tensors="pt")
            written = writer([edge + text + edge for text in batch], padding=True, return_tensors="pt")
            module(read.input_ids, read.attention_mask, written.input_ids, written.attention_mask)

    theirs = passes * seconds(forward_pass)[0]
    return row(f"Verdict on {count} rows", ours, f"{passes} forward passes", theirs, f"`{run.verdict}`")


def save_langvae(module: example.BertToGpt2, folder: Path) -> None:
    """With random projections, since only its cost is wanted."""
    config = module.gpt2.config
    slots = nn.ModuleList(nn.Linear(LATENT, 2 * config.n_embd * (STEPS + 1)) for _ in range(config.n_layer))
    torch.save({"linear.weight": module.to_posterior.weight.detach()}, folder / "encoder.pt")
    torch.save(nn.ModuleDict({"context_hidden": slots}).state_dict(), folder / "decoder.pt")
    (folder / "encoder_cfg.json").write_text(json.dumps({"model_path": ENCODER}))
    (folder / "decoder_cfg.json").write_text(json.dumps({"model_path": example.DECODER, "max_len": STEPS}))


def reports(folder: Path, data: Path, rows: int, samples: int) -> str:
    """Both get the same samples. By default the LangVAE, which is unfit, would get a quarter as many."""
    own = {
        "model": f"{example.__file__}:BertToGpt2",
        "tokenizer": ENCODER,
        "decoder_tokenizer": example.DECODER,
    }
    common = {"data": data, "limit": rows, "samples": samples, "cache": False, "device": "cpu"}
    ours, wrapped = seconds(
        lambda: vaeprobe.report(folder / "bridge.pt", set={"encoder": ENCODER}, **own, **common)
    )
    theirs, langvae = seconds(lambda: vaeprobe.report(folder / "langvae", **common))
    verdicts = f"`{wrapped.runs[0].verdict}` and `{langvae.runs[0].verdict}`"
    return row(f"Report on {rows} rows, {samples} samples", ours, "LangVAE", theirs, verdicts)


def main(
    data: Path, rows: int = 200, samples: int = 16, searched: int = 32, training_steps: int = 40
) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random.seed(0)
    corpus, module = vaeprobe.read_corpus(data), example.BertToGpt2(ENCODER, latent=LATENT).eval()
    trained = example.train(module, [each.text for each in corpus["train"].documents], training_steps)
    print("| Job | Wrapped | Beside | Ratio | Outcome |\n| --- | --: | --: | --: | --- |")
    print(beam_search(module, [row.text for row in corpus["test"].shuffled[:searched]]), flush=True)
    print(verdict(module, corpus), flush=True)
    with tempfile.TemporaryDirectory() as name:
        torch.save(trained, Path(name) / "bridge.pt")
        (Path(name) / "langvae").mkdir()
        save_langvae(module, Path(name) / "langvae")
        print(reports(Path(name), data, rows, samples))


if __name__ == "__main__":
    typer.run(main)
