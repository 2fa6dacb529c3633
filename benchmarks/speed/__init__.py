"""Each job beside a plain baseline and the machine's matrix product. Run `python -m benchmarks.speed --help`."""
