"""Which documents lie near one another. Only the encoder is needed."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.probe.explore import Request
from vaeprobe.probe.explore.codes import codes, use
from vaeprobe.probe.explore.details import Map, Neighbour, Neighbours, Query
from vaeprobe.results import Findings, statistics
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.utils.errors import CannotRunError

SHOWN_QUERIES = 3
BLOCK_ROWS = 256
MIN_MAP_ROWS = 4
PERPLEXITY = 30


def neighbours(study: Study, request: Request) -> Findings[Neighbours]:
    """By Euclidean distance. A copy of a text is never its neighbour."""
    typed = study.given_rows()
    rows = list({row.text: row for row in study.rows(study.effort.rows_for("neighbours"))}.values())
    slots = {row.text: slot for slot, row in enumerate(rows)}
    if len(rows) < 2 or slots.keys() <= {row.text for row in typed}:
        raise CannotRunError("there are no other texts to search", "Give a corpus with --data.")
    queries, points = typed or rows, _varying(codes(study, rows)).double()
    own = torch.tensor([slots.get(row.text, -1) for row in queries])
    nearest = []
    for block, mine in zip(
        codes(study, queries).double().split(BLOCK_ROWS), own.split(BLOCK_ROWS), strict=True
    ):
        distances = torch.cdist(block, points).masked_fill_(
            torch.arange(len(rows)) == mine[:, None], torch.inf
        )
        nearest.append(distances.topk(min(request.count, len(rows) - 1), largest=False))
    apart, found = (torch.cat(parts).tolist() for parts in zip(*nearest, strict=True))

    shown = [
        Query(
            query.text,
            query.label,
            [
                Neighbour(rows[slot].text, rows[slot].label, distance)
                for slot, distance in zip(found[index], apart[index], strict=True)
            ],
        )
        for index, query in enumerate(typed or rows[:SHOWN_QUERIES])
    ]
    findings = Findings(details=Neighbours(use(study), len(rows), shown))
    for name, values in ({} if typed else factors(study, rows)).items():
        same = [value == values[near[0]] for value, near in zip(values, found, strict=True)]
        findings.add(f"explore.neighbour_{name}", statistics.share(same), rows)
        alike = sum(count * (count - 1) for count in Counter(values).values())
        findings.add_value(f"explore.random_{name}", alike / (len(rows) * (len(rows) - 1)), rows)
    return findings


def draw_map(study: Study, request: Request) -> Findings[Map]:
    rows = study.rows(DECODED_ROWS)
    if len(rows) < MIN_MAP_ROWS:
        raise CannotRunError(f"a map needs {MIN_MAP_ROWS} rows or more", "Give a corpus with --data.")
    points = _varying(codes(study, rows)).double().numpy()
    points = np.pad(points, ((0, 0), (0, max(0, 2 - points.shape[1]))))
    findings = Findings[Map]()
    if request.method == "tsne":
        from sklearn.manifold import TSNE

        perplexity = min(PERPLEXITY, (len(rows) - 1) / 3)
        method = TSNE(perplexity=perplexity, init="random", random_state=study.settings.seed % 2**32)
        places = method.fit_transform(points)
    else:
        from sklearn.decomposition import PCA

        axes = PCA(2, svd_solver="full").fit(points)
        places = axes.transform(points)
        findings.add_value("explore.map_variance", float(axes.explained_variance_ratio_.sum()), rows)
    x, y = ([float(f"{value:.5g}") for value in axis] for axis in places.T)
    findings.details = Map(use(study), request.method, x, y, factors(study, rows))
    return findings


def factors(study: Study, rows: Sequence[Row]) -> dict[str, list[str | int | None]]:
    texts = [study.words(row.text) for row in rows]
    labels: dict[str, list[str | int | None]] = (
        {} if rows[0].label is None else {"label": [row.label for row in rows]}
    )
    return labels | {
        "first_word": ["".join(words[:1]) for words in texts],
        "length": [len(words) for words in texts],
    }


def _varying(points: Tensor) -> Tensor:
    if bool((points == points[0]).all()):
        raise CannotRunError("every document has the same code")
    return points
