"""Where the codes of texts with one beginning lie, which is where the own marginal needs its samples.

A beginning settles some of z and leaves the rest open. Neither the prior nor the posterior finds such codes once z
holds several words, and the first words' gains then come out too high. So the encoder is asked: how far does each
dimension move when a text goes on as another one does?
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from vaeprobe.engine.encoding import encode
from vaeprobe.protocols.distributions import DiagonalGaussian, Distribution
from vaeprobe.protocols.labels import joined
from vaeprobe.study import Study
from vaeprobe.study.typical import distinct_rows
from vaeprobe.utils import cache

MOST_CUTS = 24
LEAST_ROWS_AT_CUT = 8
LEAST_STEP = 0.5  # Bhattacharyya's distance from the proposal before; a nearer one adds nothing
# A quantile of the squared moves, and its value for a unit Gaussian. Unlike a mean, it ignores a few odd texts.
QUANTILE, UNIT_QUANTILE = 0.8, 1.642


@dataclass(frozen=True)
class PrefixCodes:
    centre: Tensor  # [*latent]: of all the means
    spread: Tensor  # [*latent]: their variance
    settled: Tensor  # [cuts, *latent]: the share of it that the words before each cut settle

    def proposals(self, posterior: Distribution) -> list[Distribution]:
        """For each cut, the code of another text with that beginning, as a Gaussian given the text's own."""
        if not isinstance(posterior, DiagonalGaussian):
            return []
        centre, spread = self.centre.to(posterior.device), self.spread.to(posterior.device)
        return [
            DiagonalGaussian(
                centre + share * (posterior.mean - centre),
                torch.logaddexp(posterior.logvar, ((1 - share**2) * spread).log()),
            )
            for share in self.settled.to(posterior.device)
        ]


def prefix_codes(study: Study) -> PrefixCodes:
    def fetch() -> PrefixCodes:
        rows = distinct_rows(study)[: study.effort.rows_for("prefix codes", MOST_CUTS)]
        texts = [row.text for row in rows]
        arrays = study.cached(("prefix codes", texts), lambda: _measure(study, texts, study.posterior(rows)))
        return PrefixCodes(**{name: torch.from_numpy(values) for name, values in arrays.items()})

    return study.shared("prefix codes", fetch)


def _measure(study: Study, texts: list[str], own: Distribution) -> cache.Arrays:
    own, words = own.double(), [study.unit.spaced(text.split()) for text in texts]
    centre, spread = own.mean.mean(0), own.mean.var(0, correction=0)
    settled = centre.new_zeros(0, *centre.shape)
    assert study.info.prior is not None
    before = own.bridge(study.info.prior)[0]
    for cut in range(1, MOST_CUTS + 1 if isinstance(own, DiagonalGaussian) else 1):
        reach = [at for at, each in enumerate(words) if len(each) >= cut]
        if len(reach) < LEAST_ROWS_AT_CUT:
            break
        pairs = zip(reach, [*reach[1:], reach[0]], strict=True)
        mixed = [joined(words[one][:cut] + words[two][cut:], texts[one]) for one, two in pairs]
        spliced = encode(study.model, mixed)
        moves = (spliced.mean - own.mean[reach]).square().quantile(QUANTILE, dim=0) / UNIT_QUANTILE
        share = (1 - moves / (2 * spread).clamp(min=1e-12)).clamp(min=0)[None]
        (proposal,) = PrefixCodes(centre, spread, share).proposals(own)
        if min(proposal.distance(other).mean() for other in (before, own)) > LEAST_STEP:
            settled, before = torch.cat([settled, share]), proposal
    return {"centre": centre.numpy(), "spread": spread.numpy(), "settled": settled.numpy()}
