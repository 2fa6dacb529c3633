import numpy as np
import torch

from vaeprobe.corpus import Row
from vaeprobe.corpus.documents import text_identity
from vaeprobe.engine import noise
from vaeprobe.probe.locality import Details
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.results.thresholds import COLLAPSED_NATS
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.comparison_texts import text_ids
from vaeprobe.utils import cache
from vaeprobe.utils.errors import CannotRunError
from vaeprobe.utils.progress import stage

DONORS = 200
SHOWN = 64  # slots and positions of the heat map
SHOWN_QUANTILE = 0.9  # of the texts' lengths; few texts stand behind a later position
_SHARES = ("locality.own_share", "locality.own_share_even", "locality.own_tokens")


def measure(study: Study) -> Findings[Details]:
    distinct = {text_identity(row.text): row for row in study.read().shuffled[:DECODED_ROWS]}
    donors = list(distinct.values())[:DONORS]
    if len(study.posterior(donors[:1]).latent) < 2:
        raise CannotRunError(
            "the latent is one vector, not a row of slots", "`probe position` shows where it helps."
        )
    if len(donors) < 2:
        raise CannotRunError("the corpus has only one distinct text", "Give more rows.")
    passes = 1 + int(_slot_counts(study, donors).mean())
    asked = study.rows(study.effort.rows_for("locality", passes))
    rows = [row for row, count in zip(asked, _slot_counts(study, asked), strict=True) if count > 1]
    if not rows:
        raise CannotRunError("every text has only one slot", "`probe position` shows where it helps.")
    key = ("locality", study.use, study.signature(rows), study.signature(donors))
    arrays = study.cached(key, lambda: _summarise(_rises(study, rows, donors)))
    added, slots = arrays["added"], _slot_counts(study, rows)

    findings = Findings(details=Details(study.use, arrays["shares"].round(3).tolist()))
    swap_loss = statistics.ratio(arrays["net"], slots)
    if arrays["net"].mean() < COLLAPSED_NATS:
        findings.skip(
            _SHARES, f"all swaps together add under {COLLAPSED_NATS} nat, so there is nothing to divide"
        )
    else:
        findings.add("locality.own_share", statistics.ratio(arrays["own"], added).within(0, 1), rows)
        findings.add("locality.own_share_even", statistics.ratio(added / slots, added).within(0, 1), rows)
        findings.add("locality.own_tokens", statistics.ratio(arrays["own_tokens"], added).within(0), rows)
    findings.add("locality.swap_loss", swap_loss, rows)
    findings.add("locality.slots", statistics.mean(slots).within(1), rows)
    return findings


def _slot_counts(study: Study, rows: list[Row]) -> Floats:
    posterior = study.posterior(rows)
    return np.array(posterior.slot_counts or [posterior.latent[0]] * len(rows))


def _rises(study: Study, rows: list[Row], donors: list[Row]) -> list[Floats]:
    """For each row, [slots, tokens]: how far each token's loss rises when that slot alone is another text's."""
    tokens, counts, z = [study.target(row) for row in rows], _slot_counts(study, rows), study.latents(rows)
    donor_counts, donor_z = torch.from_numpy(_slot_counts(study, donors)), study.latents(donors)
    draws = noise.uniform(noise.streams(rows, study.settings.seed, "slots"), z.shape[1])
    others = torch.from_numpy(text_ids(rows)[:, None] != text_ids(donors))  # [rows, donors]

    clean = study.losses(z, rows)
    rises = [np.zeros((count, len(item.ids))) for count, item in zip(counts, tokens, strict=True)]
    with stage("Swapping slots", int(counts.sum())) as advance:
        for slot in range(counts.max()):
            having = np.flatnonzero(counts > slot).tolist()
            # The same slot of another text, or where no other is that long, the last slot of the longest.
            reach = (donor_counts - 1).clamp(max=slot).where(others[having], -1)
            place = reach.amax(1)
            rank = (reach == place[:, None]).cumsum(1)  # counts the fitting donors
            donor = (rank <= draws[having, slot, None] * rank[:, -1:]).sum(1)
            swapped = z[having]
            swapped[:, slot] = donor_z[donor, place]
            for at, found in zip(having, study.losses(swapped, [rows[at] for at in having]), strict=True):
                steps = len(tokens[at].ids)
                rises[at][slot] = (found[:steps] - clean[at, :steps]).numpy()
            advance(len(having))
    return rises


def _summarise(rises: list[Floats]) -> cache.Arrays:
    """The heat map, and sums for each row. A position belongs to the slot that adds most there over all rows."""
    added = [rise.clip(min=0) for rise in rises]
    shapes = np.array([rise.shape for rise in rises])
    total = np.zeros(shapes.max(0))
    for each in added:
        total[: len(each), : each.shape[1]] += each
    owned = np.arange(len(total))[:, None] == total.argmax(0)  # [slots, positions]
    masks = [owned[:slots, :steps] for slots, steps in shapes]
    slots, steps = np.quantile(shapes, SHOWN_QUANTILE, axis=0, method="higher").clip(max=SHOWN)
    return {
        "shares": (total / total.sum(0).clip(min=1e-12))[:slots, :steps],
        "net": np.array([rise.sum() for rise in rises]),
        "added": np.array([each.sum() for each in added]),
        "own": np.array([each[mask].sum() for each, mask in zip(added, masks, strict=True)]),
        "own_tokens": np.array([each.sum(1) @ mask.sum(1) for each, mask in zip(added, masks, strict=True)]),
    }
