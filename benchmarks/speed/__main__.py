import argparse
from dataclasses import replace
from pathlib import Path

import torch

import vaeprobe
from benchmarks.speed import commands
from benchmarks.speed.jobs import JOBS, Bench
from benchmarks.speed.models import widened
from benchmarks.speed.timing import measure
from vaeprobe.utils.process import prepare_process

PRECISIONS = ("float32", "bf16", "int8")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed", description="Time each job beside the last release or the paper's way."
    )
    parser.add_argument("checkpoint", nargs="?", default="ref:LSTM-last-LSTM-PreAE", help="an LSTM VAE")
    parser.add_argument("--data", default="generated:reviews", help="the corpus that it was trained on")
    parser.add_argument("--transformer", type=Path, help="a checkpoint with a transformer decoder")
    parser.add_argument(
        "--jobs", nargs="+", choices=[*commands.COMMANDS, *JOBS], default=[*commands.COMMANDS, *JOBS]
    )
    parser.add_argument("--own-size", action="store_true", help="do not widen the model to the paper's size")
    parser.add_argument("--precision", nargs="+", choices=PRECISIONS, default=["float32"])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    prepare_process()
    model = vaeprobe.load(options.checkpoint, data=options.data, device=options.device)
    model = model if options.own_size else widened(model)
    bench, config = (
        Bench(model, model, vaeprobe.read_corpus(options.data), options.scale),
        model.network.config,
    )
    print(
        f"{config.embedding_size} / {config.decoder_size} / {config.vocabulary_size:,} words, {options.device}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}\n"
    )
    print("| Job | Against | Ours | Ratio | Share of the limit | Peak memory | Agreement |")
    print("| --- | --: | --: | --: | --: | --: | --- |")
    whole = [
        name
        for name in options.jobs
        if name in commands.COMMANDS and (name != "transformer" or options.transformer)
    ]
    for row in commands.rows(whole, model, options.data, options.transformer) if whole else ():
        print(row, flush=True)
    for title, build, precisions in (JOBS[name] for name in options.jobs if name in JOBS):
        for precision in (each for each in options.precision if each in precisions):
            job = build(replace(bench, fast=model.with_precision(precision), precision=precision))
            found = measure(job, options.repeats, options.device)
            counted = found["share"] and precision == "float32"
            share = f"{found['share']:.0%} of {found['limit'] / 1e9:.0f} GFLOP/s" if counted else ""
            rates = f"{found['plain']:,.2f}/s | {found['ours']:,.2f}/s | {found['ratio']:.1f}×"
            print(
                f"| {title}, {precision} | {rates} | {share} | {found['peak_mb']:,.0f} MB | {found['agreement']} |",
                flush=True,
            )


if __name__ == "__main__":
    try:
        main()
    except vaeprobe.ProbeError as error:
        raise SystemExit(str(error)) from None
