"""`probe report`, one command per probe of the paper, and `probe export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vaeprobe.commands.common import job_from
from vaeprobe.commands.options import COMMON, DECODING, Checkpoints, add_command, with_options
from vaeprobe.commands.outputs import Outputs, with_outputs

PANEL = "Probes"
_POSITION = ("baseline", "length", "samples")
_CLASSIFIER = ("classifier", "label_map")
PROBES = {
    "report": (
        "Everything that applies, led by a verdict.",
        (*DECODING, *_POSITION, "per_class", "group", *_CLASSIFIER),
    ),
    "budget": (
        "How many of z's nats go to the label, the opening, the length and the rest?",
        ("use", "baseline", "samples"),
    ),
    "memorization": ("How often do reconstructions keep the first word and the length?", DECODING),
    "position": ("Where in the sentence does the latent lower the loss?", ("use", *_POSITION, "group")),
    "ssl": (
        "How well do μ and z predict the label, from 5 labels a class to all?",
        ("use", "per_class", "group"),
    ),
    "pooling": ("Which max-pooled components are tied to one position?", ()),
    "agreement": ("Does a classifier give the reconstruction the source's label?", (*DECODING, *_CLASSIFIER)),
    "likelihood": ("Rate, distortion, perplexity, active units, mutual information.", ("samples",)),
    "dataset": ("Would the first three words give the label away on this corpus?", ()),
    "samples": ("Sources beside reconstructions.", (*DECODING, "text")),
}


def register(app: typer.Typer) -> None:
    for name, (summary, options) in PROBES.items():
        add_probe(app, name, summary, options)
    add_command(app, "export", export, "Checkpoints")


def add_probe(app: typer.Typer, name: str, summary: str, own_options: tuple[str, ...]) -> None:
    @with_outputs
    @with_options(*COMMON, *own_options)
    def command(checkpoints: Checkpoints = None, **options: Any) -> None:
        outputs = Outputs.take(options)
        if name == "dataset" and checkpoints and len(checkpoints) == 1 and _is_corpus(checkpoints[0]):
            options["data"], checkpoints = options["data"] or checkpoints[0], None
        job = job_from(name, checkpoints, options, outputs.paths)
        from vaeprobe.api.runner import run

        outputs.emit(run(job, None if name == "report" else [name]))

    add_command(app, name, command, PANEL, summary)


@with_options(*COMMON, *DECODING)
def export(
    checkpoints: Checkpoints = None,
    out: Annotated[
        Path, typer.Option(metavar="PATH", help="A .jsonl or .npz file; `-` is standard output.")
    ] = Path("-"),
    **options: Any,
) -> None:
    """Each document's posterior and token losses, and with --decode its reconstruction."""
    job = job_from("export", checkpoints, options, [out])
    from vaeprobe.api.probes import export_rows
    from vaeprobe.reporting.terminal import print_notes

    rows = export_rows(job)
    rows.save(out)
    print_notes(
        [*rows.notes, f"Wrote {len(rows.text):,} rows to {'standard output' if str(out) == '-' else out}."]
    )


def _is_corpus(name: str) -> bool:
    """`probe dataset PATH` is natural to type, and PATH may also be a checkpoint that records its data."""
    from vaeprobe.adapters.locating import WEIGHT_SUFFIXES, checkpoints_in

    path = Path(name)
    return not (
        name.startswith("ref:") or path.suffix in WEIGHT_SUFFIXES or (path.is_dir() and checkpoints_in(path))
    )
