"""Gather what scripts/gpu.py needs on a machine without a network: python scripts/gpu_pack.py FOLDER

FOLDER holds data/ and checkpoints/. They go into gpu-pack/, with the packages that images for GPUs often lack.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

ROOT = Path(__file__).resolve().parents[1]
MOST_MIB = 64
RESULTS_MIB = 6  # an earlier step's --out travels too
CORPORA = ("yelp", "quora")
# Each kind of layer once. LangVAE is left out, since it fetches its transformers from the Hub.
CHECKPOINTS = (
    *("bosc/vocab.txt", "bosc/last-preae", "bosc/bow-max", "bosc/max-uni", "sentence-vae", "shen-vae"),
    *("optimus", "calm", "cola", "cosmos", "ld4lg", "moses", "sonar"),
)


def main(
    folder: Annotated[Path, typer.Argument(exists=True)],
    out: Path = Path("gpu-pack"),
    python: Annotated[str, typer.Option(help="The other machine's Python.")] = "3.12",
) -> None:
    parts = [*(f"data/{name}" for name in CORPORA), *(f"checkpoints/{name}" for name in CHECKPOINTS)]
    if missing := [part for part in parts if not (folder / part).exists()]:
        raise typer.BadParameter(f"{folder} has no {missing[0]}.")
    if out.exists():
        raise typer.BadParameter(f"{out} exists. Delete it, or give another --out.")
    for part in parts:
        (out / part).parent.mkdir(parents=True, exist_ok=True)
        copy = shutil.copytree if (folder / part).is_dir() else shutil.copy
        copy(folder / part, out / part)
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-compile",
        "--target",
        str(out / "packages"),
    ]
    there = ["--python-version", python, "--platform", "manylinux2014_x86_64", "--only-binary", ":all:"]
    subprocess.run([*install, *there, "pydantic", "lazy_loader", "platformdirs"], check=True)
    subprocess.run([*install, "--no-deps", "rouge-score", "nltk", "defusedxml"], check=True)

    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    files = [*out.rglob("*"), *(ROOT / name for name in tracked)]
    size = sum(path.stat().st_size for path in files if path.is_file()) / 2**20
    print(f"With the checkout, {out} is {size:.0f} MiB.")
    if size + RESULTS_MIB > MOST_MIB:
        raise SystemExit(f"That leaves no room for results within {MOST_MIB} MiB. Delete {out}/data/quora.")


if __name__ == "__main__":
    typer.run(main)
