import argparse

import torch

import vaeprobe
from benchmarks.speed.jobs import JOBS, Bench
from benchmarks.speed.models import widened
from benchmarks.speed.timing import measure


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed", description="Time each job beside a plain baseline."
    )
    parser.add_argument("checkpoint", nargs="?", default="ref:LSTM-last-LSTM-PreAE", help="an LSTM VAE")
    parser.add_argument("--data", default="generated:reviews", help="the corpus that it was trained on")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--own-size", action="store_true", help="do not widen the model to the paper's size")
    parser.add_argument("--precision", choices=["float32", "bf16", "int8"], default="float32")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    model = vaeprobe.load(options.checkpoint, data=options.data, device=options.device)
    model = model if options.own_size else widened(model)
    fast = model.with_precision(options.precision)
    bench = Bench(model, fast, vaeprobe.read_corpus(options.data), options.scale)
    config = model.network.config
    print(
        f"{config.embedding_size} / {config.decoder_size} / {config.vocabulary_size:,} words, {options.precision}, "
        f"{options.device}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}, median of {options.repeats}\n"
    )
    print("| Job | Plain, a second | Ours, a second | Ratio | Share of the limit | Peak memory | Agreement |")
    print("| --- | --: | --: | --: | --: | --: | --- |")
    for name in options.jobs:
        title, build = JOBS[name]
        found = measure(build(bench), options.repeats, options.device)
        counted = found["share"] and options.precision == "float32"
        share = f"{found['share']:.0%} of {found['limit'] / 1e9:.0f} GFLOP/s" if counted else ""
        rates = f"{found['plain']:,.2f} | {found['ours']:,.2f} | {found['ratio']:.1f}×"
        print(
            f"| {title} | {rates} | {share} | {found['peak_mb']:,.0f} MB | {found['agreement']} |", flush=True
        )


if __name__ == "__main__":
    try:
        main()
    except vaeprobe.ProbeError as error:
        raise SystemExit(str(error)) from None
