"""What the rule is given: from the decoder's losses, from the encoder's codes alone, or from saved codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from vaeprobe.corpus import Row, hash64
from vaeprobe.engine import noise
from vaeprobe.engine.encoding import encode
from vaeprobe.probe.verdict import Route, saved, shares
from vaeprobe.probe.verdict.shares import Costs
from vaeprobe.probe.verdict.sources import Sources, pieces, rotated, sources_of, turns_of
from vaeprobe.protocols import why_not
from vaeprobe.protocols.labels import joined
from vaeprobe.results import statistics
from vaeprobe.results.statistics import Estimate, Floats
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study import Study
from vaeprobe.study.swaps import losses_under
from vaeprobe.utils import cache
from vaeprobe.utils.progress import stage

SURE_LOSS = math.log(2)  # a word with less is likelier than all others together
PLACE_REACHED_BY = 0.1  # of the texts
LEAST_WORDS_AT_PLACE = 10
LEAST_KEPT_AT_PLACE = 0.25
COPY_NATS_A_WORD = 2.5  # under what a language model needs on the simplest of our corpora
DISTINCT_CODES = 0.9  # of the texts; with fewer, the codes cannot hold them
BLOCK_ROWS = 64


@dataclass(frozen=True)
class Evidence:
    route: Route
    rows: list[Row]
    rate: float | None
    one_code: bool
    may_hide_copy: bool  # there is no decoder to ask, and z has room for the whole text
    estimates: dict[str, Estimate] = field(default_factory=dict)  # by metric
    proven: Estimate | None = None  # the local share without what could have another cause
    misses_a_place: bool = False  # z does not give away the words at some place
    too_short: bool = False  # the opening is the whole text, so to memorise it is to copy

    def moved(self, reach: float) -> "Evidence":
        """As if each figure were known to lie `reach` times as far up as its interval goes, or down."""

        def move(found: Estimate) -> Estimate:
            end = found.high if reach > 0 else found.low
            value = found.value + abs(reach) * ((found.value if end is None else end) - found.value)
            return replace(found, value=value, low=value, high=value)

        estimates = {name: move(found) for name, found in self.estimates.items()}
        return replace(self, estimates=estimates, proven=self.proven and move(self.proven))


def route_of(study: Study) -> Route:
    return "saved" if study.info.recorded else "encoder" if why_not(study.model, "score") else "decoder"


def gather(study: Study, rows: list[Row], draws: int) -> Evidence:
    """Each row is set against its five sources `draws` times, with other noise and other partners."""
    found = _of_codes(study, rows)
    repeated = [_redrawn(row, draw) for row in rows for draw in range(draws)]
    if found.route == "saved":
        if (each := saved.costs(study, rows)) is None:
            return found
    elif found.route == "encoder":
        each = _distances(study, repeated, sources_of(study, repeated))
    else:
        pairs = zip(repeated, sources_of(study, repeated), strict=True)
        flat = losses_under(study, [(row, text) for row, five in pairs for text in five], "Swapping codes")
        losses = [np.stack(five) for five in zip(*[iter(flat)] * len(Sources._fields), strict=True)]
        each = np.array([shares.of_losses(row) for row in losses])
    costs = Costs(*each.reshape(len(rows), draws, -1).mean(1).T)

    share = shares.estimate(shares.local_share(), costs)
    # A label that the opening gives away would explain `opening`, and a copy of the text `places`.
    sure = [shares.places] * (rows[0].label is None) + [shares.opening] * found.may_hide_copy
    proven = [share, *(shares.estimate(shares.local_share([part]), costs) for part in sure)]
    found = replace(found, proven=min(proven, key=lambda estimate: estimate.value))
    if found.route == "saved":
        return found
    parts = {"length": shares.length, "places": shares.places, "opening": shares.opening}
    estimates = {"local_share": share} | {name: shares.estimate(part, costs) for name, part in parts.items()}
    if found.route == "encoder":
        return replace(found, estimates=estimates)
    kept, misses_a_place = _words_kept(losses, draws)
    estimates |= {"swap_cost": statistics.mean(costs.other), "words_kept": kept}
    too_short = np.mean([len(row[0]) - 1 > OPENING_WORDS for row in losses]) < PLACE_REACHED_BY
    return replace(found, estimates=estimates, misses_a_place=misses_a_place, too_short=bool(too_short))


def _redrawn(row: Row, draw: int) -> Row:
    return row._replace(key=hash64(f"{row.key}/{draw}")) if draw else row


def _of_codes(study: Study, rows: list[Row]) -> Evidence:
    posterior, prior, route = study.posterior(rows), study.info.prior, route_of(study)
    rate = None
    if posterior.has_rate and prior is not None and prior.log_density is None:
        rate = float(posterior.double().rate(prior).sum(1).mean())
    means = posterior.units.mean.flatten(1)
    if route == "decoder":
        roomy = False
    elif rate is None:
        roomy = len(means.round(decimals=4).unique(dim=0)) > DISTINCT_CODES * len(rows)
    else:
        roomy = rate > COPY_NATS_A_WORD * study.typical_length
    one_code = route != "decoder" and len(rows) > 1 and torch.allclose(means, means[:1], atol=1e-6)
    return Evidence(route, rows, rate, one_code, roomy)


def _words_kept(losses: Sequence[Floats], draws: int) -> tuple[Estimate, bool]:
    """Of the words that the z of another text of that length leaves open, those that a text's own z settles.

    The first words of short texts are most of them, so each place is checked too, from the start and the end.
    """
    unsettled = [row[Sources._fields.index("as_long"), :-1] > SURE_LOSS for row in losses]
    kept = [words & (row[0, :-1] < SURE_LOSS) for words, row in zip(unsettled, losses, strict=True)]
    counts = [np.reshape([row.sum() for row in words], (-1, draws)).mean(1) for words in (kept, unsettled)]
    share = statistics.of_means(lambda part, whole: part / max(whole, shares.TINY), *counts).within(0, 1)
    misses_a_place = False
    for step in (1, -1):
        place = np.concatenate([np.arange(len(row))[::step] for row in kept])
        hits, chances = (np.bincount(place, np.concatenate(words)) for words in (kept, unsettled))
        telling = (np.bincount(place) >= PLACE_REACHED_BY * len(kept)) & (chances >= LEAST_WORDS_AT_PLACE)
        misses_a_place |= bool((hits < LEAST_KEPT_AT_PLACE * chances)[telling].any())
    return share, misses_a_place


def _distances(study: Study, rows: list[Row], sources: list[Sources]) -> Floats:
    """[rows, costs], where a source costs its code's distance from the row's own.

    A distance cannot be divided by place. So the opening is replaced by that of the row's kin, and what it would
    cost anyway is found by replacing as many later words. And a code that only fades when its words move would
    seem to keep half. So what it keeps is how much nearer it stays than the code of another rotated text.
    """
    draws = noise.uniform(noise.streams(rows, study.settings.seed, "later words"), 1)[:, 0].tolist()
    texts = []
    for five, draw, turn in zip(sources, draws, turns_of(study, rows), strict=True):
        own, kin = pieces(study, five.own), pieces(study, five.kin)
        later = OPENING_WORDS + int(draw * (len(own) - 2 * OPENING_WORDS + 1))
        replaced = [
            joined([*own[:at], *kin[at : at + OPENING_WORDS], *own[at + OPENING_WORDS :]], five.own)
            for at in (0, later)
        ]
        texts.append(
            [
                five.own,
                five.other,
                five.as_long,
                five.kin,
                five.moved,
                rotated(study, five.as_long, turn),
                *replaced,
            ]
        )
        if not shares.is_long(len(own)):
            texts[-1][-2:] = five.own, five.own

    def compute() -> cache.Arrays:
        blocks = []
        with stage("Comparing codes", len(texts)) as advance:
            for first in range(0, len(texts), BLOCK_ROWS):
                block = texts[first : first + BLOCK_ROWS]
                places = {text: at for at, text in enumerate(dict.fromkeys(x for row in block for x in row))}
                codes = encode(study.model, list(places)).double()
                own, *others = (
                    codes.take([places[text] for text in kind]) for kind in zip(*block, strict=True)
                )
                blocks.append(torch.stack([own.distance(other) for other in others]))
                advance(len(block))
        return {"distances": torch.cat(blocks, 1).numpy()}

    found = study.cached(("distances", texts), compute)["distances"]
    other, as_long, of_kin, moved, other_moved, opening, elsewhere = found
    long = as_long * [shares.is_long(len(pieces(study, row.text))) for row in rows]
    return np.stack(
        Costs(
            other, as_long, as_long - (other_moved - moved), of_kin, as_long, long, opening, elsewhere, long
        ),
        1,
    )
