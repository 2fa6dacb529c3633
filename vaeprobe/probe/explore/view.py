from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from vaeprobe.probe.explore import CONCEPTS, PROBE, details as kinds
from vaeprobe.probe.explore.latent_map import grids, save_picture as save_picture
from vaeprobe.reporting.blocks import Block, Heading, Paragraph, Rich, Span, Table
from vaeprobe.reporting.tables import line, method_notes, metric_tables, number
from vaeprobe.results import Results, Run
from vaeprobe.results.methods import Decoding

_line = partial(line, PROBE)
_LINES = {
    "interpolate": [
        _line("smoothness", unrelated="smoothness_unrelated"),
        _line("largest_step", ".0%"),
        _line("path_distinct", ".1f"),
    ],
    "neighbours": [
        _line(f"neighbour_{name}", ".1%", random=f"random_{name}")
        for name in ("label", "first_word", "length")
    ],
    "sample": [
        _line(f"sample_{name}", form, corpus=f"corpus_{name}")
        for name, form in (("distinct", ".0%"), ("length", ".1f"), ("self_bleu", ".1f"))
    ],
    "transfer": [
        _line("transfer_accuracy", ".1%", unmoved="transfer_accuracy_unmoved"),
        _line("transfer_overlap", ".1%", unmoved="transfer_overlap_unmoved", other="transfer_overlap_other"),
        _line("transfer_classifier_accuracy", ".1%"),
    ],
    "erase": [
        each
        for name in CONCEPTS
        for each in (
            _line(f"erase_{name}", ".1%", random=f"erase_{name}_random", before=f"erase_{name}_unerased"),
            _line(f"erase_{name}_effect", ".1%"),
            _line(f"erase_{name}_loss", random=f"erase_{name}_loss_random"),
        )
    ],
    "map": [_line("map_variance", ".0%")],
    "prior": [_line(f"prior_{name}", ".4f", floor=f"prior_{name}_floor") for name in ("kl", "mmd")],
    "disentanglement": [
        *map(_line, ("mig", "dci_disentanglement", "dci_completeness")),
        _line("dci_informativeness", ".1%", majority="dci_majority"),
    ],
}
_NOTES = {
    "interpolate": "Smoothness is 1 for a path that changes only the words that its ends differ in. One "
    "jump also scores 1, so read it with the largest step. Unrelated: other paths' texts between those ends.",
    "traverse": "Each sweep spans two standard deviations of z to either side. Dimensions count from 0.",
    "neighbours": "By Euclidean distance, among distinct texts. Random: any other text, not the nearest.",
    "sample": "Few distinct texts, or a self-BLEU far above the corpus's, mean that z hardly steers.",
    "transfer": "A bag-of-words classifier reads the labels. Overlap is the F1 of the words against the "
    "source's. Unmoved: the plain reconstruction. Other: against another row.",
    "erase": "The eraser is fitted on training rows and judged on others. Random: a random subspace of the same "
    "rank is erased. An effect above 0 means that the decoder reads the concept from what was erased.",
    "prior": "Floor: as many samples of the prior itself. The Gaussian KL sees only means and covariances; "
    "the MMD also sees shapes.",
    "disentanglement": "In real text the factors depend on one another, so even a perfect code is under 1.",
}


def view(runs: list[Run], report: Results) -> Iterator[Block]:
    found = {run.checkpoint.name: vars(PROBE.details_of(run)) for run in runs}
    tools = [tool for tool in PROBE.tools if any(own[tool] for own in found.values())]
    for tool in tools:
        having = [run for run in runs if found[run.checkpoint.name][tool]]
        if len(tools) > 1:
            yield Heading(f"Explore: {tool}")
        for run in having if tool in _SHOW else ():
            if len(runs) > 1:
                yield Paragraph([Span(run.checkpoint.name, "mark")])
            yield from _SHOW[tool](found[run.checkpoint.name][tool])
        yield from metric_tables(having, _LINES.get(tool, []))
        if tool in _NOTES:
            yield Paragraph(_NOTES[tool], "note")
        yield from method_notes(having, partial(_method, tool))


def _method(tool: str, run: Run) -> str | None:
    details = getattr(PROBE.details_of(run), tool)
    if isinstance(details, Decoding):
        return details.decoded
    return {"mu": "Codes are means.", "z": "Codes are samples of z."}.get(getattr(details, "use", ""))


def _text(text: str) -> Rich:
    return text if text.strip() else [Span("(empty)", "note")]


def _interpolate(details: kinds.Interpolation) -> Iterator[Block]:
    for path in details.paths:
        steps = [[f"{at / (len(path.texts) - 1):.2f}", _text(text)] for at, text in enumerate(path.texts)]
        yield Table(["", "text"], [["from", path.start], *steps, ["to", path.to]], 2)


def _traverse(details: kinds.Traversal) -> Iterator[Block]:
    yield Paragraph(f"From: {details.source}")
    for sweep in details.sweeps:
        rows = [[number(value), _text(text)] for value, text in zip(sweep.values, sweep.texts, strict=True)]
        yield Table(
            ["value", "text"],
            rows,
            2,
            f"Dimension {sweep.dimension}, at {number(sweep.own)} in the source",
        )


def _arithmetic(details: kinds.Arithmetic) -> Iterator[Block]:
    yield Table(["", "source"], [*zip("ABC", details.sources, strict=False)], 2)
    yield Table(["code", "text"], [[formula, _text(text)] for formula, text in details.results.items()], 2)


def _neighbours(details: kinds.Neighbours) -> Iterator[Block]:
    for query in details.queries:
        rows = [[number(near.distance), near.label or "", near.text] for near in query.neighbours]
        yield Table(["distance", "label", "text"], [["query", query.label or "", query.text], *rows], 3)


def _sample(details: kinds.PriorSamples) -> Iterator[Block]:
    yield Table(["", "text"], [[str(at), _text(text)] for at, text in enumerate(details.texts, 1)], 2)


def _transfer(details: kinds.Transfer) -> Iterator[Block]:
    rows: list[list[Rich]] = []
    for example in details.examples:
        rows += [
            [f"source ({example.label})", example.source],
            ["unmoved", _text(example.unmoved)],
            [f"to {example.to}, reads as {example.read_as}", _text(example.moved)],
            ["", ""],
        ]
    yield Table(["", "text"], rows[:-1], 2, f"Moved by {details.strength:g} times the attribute vector")


def _erase(details: kinds.Erasure) -> Iterator[Block]:
    first = next(iter(details.concepts.values()))
    rows: list[list[Rich]] = [["source", "", first.source], ["nothing", "", _text(first.unerased)]]
    for name, found in details.concepts.items():
        rank = f"{found.rank} of {details.directions}"
        rows += [[CONCEPTS[name], rank, _text(found.erased)], ["random", rank, _text(found.random)]]
    yield Table(["erased", "directions", "text"], rows, 3)


def _map(details: kinds.Map) -> Iterator[Block]:
    yield from grids(details)
    method = "t-SNE" if details.method == "tsne" else "the two principal axes"
    yield Paragraph(f"{len(details.x):,} rows by {method}; a cell shows its commonest group.", "note")


def _disentanglement(details: kinds.Disentanglement) -> Iterator[Block]:
    forms = {"dimension": "d", "nats": ".2f", "gap": ".2f", "accuracy": ".1%", "majority": ".1%"}
    rows = [
        [name.replace("_", " "), *(number(getattr(factor, key), form) for key, form in forms.items())]
        for name, factor in details.factors.items()
    ]
    yield Table(["factor", "best dimension", "its nats", "gap", "accuracy", "majority"], rows)


_SHOW: dict[str, Callable[[Any], Iterator[Block]]] = {
    "interpolate": _interpolate,
    "traverse": _traverse,
    "arithmetic": _arithmetic,
    "neighbours": _neighbours,
    "sample": _sample,
    "transfer": _transfer,
    "erase": _erase,
    "map": _map,
    "disentanglement": _disentanglement,
}
