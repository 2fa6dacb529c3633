"""How many rows and samples each probe gets. No probe decides that for itself."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from vaeprobe.corpus import Row
from vaeprobe.protocols import ModelInfo
from vaeprobe.results import Run
from vaeprobe.results.methods import MARGINAL_SAMPLES
from vaeprobe.settings import Settings

Half = Literal["encoder", "decoder"]
Span = tuple[int, int]  # the least and the most

DECODED_ROWS = 2000
ENCODED_ROWS = 10_000
FULL_MARGINAL_SAMPLES = 256
BOUND_SAMPLES = 500
FEWEST_BOUND_SAMPLES = 20  # in an overview of a large model
MOST_RECONSTRUCTION_SAMPLES = 16
LEAST_CURVE_ROWS = 8
LEAST_LABEL_ROWS = 500
OVERVIEW_FIT_SIZE = 4e6  # rows × features × classes of one classifier of the label
BRIEF_SHARE = 0.25  # of a probe's usual operations
COPIES_OF_CODES = 4  # in the size of float32: the search for neighbours holds two in float64
PAPER_PARAMETERS = {"encoder": 1_500_000, "decoder": 5_800_000}  # for a model that does not give its own
LARGE_ENCODER = 8_000_000  # weights that multiply each token; the smallest pretrained transformers have more


class Allowance(NamedTuple):
    operations: float  # of floating point; two cores do about 1e11 a second
    half: Half
    rows: Span = (0, sys.maxsize)


ALLOWANCES = {
    "progress step": Allowance(1e11, "decoder"),
    "fitness": Allowance(1e11, "decoder", (16, 100)),
    "verdict by decoder": Allowance(1.5e11, "decoder", (100, 500)),  # its first look
    "verdict by encoder": Allowance(1.5e11, "encoder", (100, 500)),
    "pilot": Allowance(2.5e11, "decoder", (4, 32)),
    "prefix codes": Allowance(2e11, "encoder", (24, 100)),
    "comparison texts": Allowance(1e12, "encoder", (2000, 8000)),
    "gains": Allowance(3e12, "decoder", (100, DECODED_ROWS)),
    "gain curve": Allowance(3e12, "decoder", (LEAST_CURVE_ROWS, DECODED_ROWS)),
    "reconstruction loss": Allowance(1e12, "decoder", (0, ENCODED_ROWS)),
    "bound": Allowance(2e12, "decoder", (8, 200)),
    "label pool": Allowance(3.5e11, "encoder", (2, sys.maxsize)),
    "label regime": Allowance(4e12, "encoder"),
    "classifier of z": Allowance(1e12, "encoder", (2000, 12_000)),
    "robustness": Allowance(6e12, "decoder", (100, DECODED_ROWS)),
    "scale of z": Allowance(1e12, "encoder", (200, 2000)),
    "locality": Allowance(6e12, "decoder", (100, DECODED_ROWS)),
    "input saliency": Allowance(5e11, "encoder", (30, DECODED_ROWS)),
    "output saliency": Allowance(5e11, "decoder", (30, DECODED_ROWS)),
    "neighbours": Allowance(1e12, "encoder", (DECODED_ROWS, ENCODED_ROWS)),
    "class mean": Allowance(1e12, "encoder", (100, 2000)),
    "interpolation": Allowance(2e12, "decoder", (10, 100)),
    "prior samples": Allowance(2e12, "decoder", (50, 500)),
    "moved codes": Allowance(2e12, "decoder", (100, DECODED_ROWS)),
}


@dataclass(frozen=True)
class Purpose:
    """Why a study is made. The defaults are those of a probe's own command."""

    overview: bool = False  # a verdict is wanted, so each probe keeps to a time budget
    brief: Collection[str] = ()  # the probes of an overview that nobody named, which do less still
    verdict_only: bool = False  # nothing is shown of those, so they measure only what the verdict needs
    rate_only: bool = False  # of the likelihood, only what the encoder gives is wanted
    earlier: Run | None = None  # what the numbers will be compared with, so its rows and samples are taken
    least_rows: int = 0  # that a verdict must rest on, where the data has them
    baseline: str | None = None  # the kind that the other runs of a comparison have

    def only_decides(self, probe: str) -> bool:
        return self.verdict_only and probe in self.brief


@dataclass(frozen=True)
class Effort:
    """It follows from the purpose, the options, and the sizes of the model and its texts."""

    purpose: Purpose
    settings: Settings
    info: ModelInfo
    typical_length: float
    rows_in_memory: int  # whose codes a default may hold at once

    def evaluated(self, default: int | None) -> int | None:
        """How many rows to evaluate: --limit of them, None for all with --full, else `default`."""
        if self.settings.limit or self.settings.full:
            return self.settings.limit
        return min(default or sys.maxsize, self.rows_in_memory)

    def unless_full(self, default: int) -> int | None:
        """For rows that --limit does not apply to, such as a classifier's training rows."""
        return None if self.settings.full else default

    def rows_for(self, work: str, passes: int = 1, share: float = 1) -> int:
        """How many rows a `share` of one of the `ALLOWANCES` takes `passes` times through the model."""
        operations, half, within = ALLOWANCES[work]
        return self.affordable(share * operations, half, passes, within)

    def affordable(self, operations: float, half: Half, passes: int, within: Span) -> int:
        declared = self.info.encoder_parameters if half == "encoder" else self.info.decoder_parameters
        parameters = PAPER_PARAMETERS[half] if declared is None else max(declared, 1)
        rows = int(operations / (2 * parameters * self.typical_length * passes))
        return min(max(rows, within[0]), within[1])

    def least_verdict_rows(self, rows: Sequence[Row]) -> int:
        return self._earlier_rows("verdict.local_share", rows) or self.purpose.least_rows

    @property
    def pilot_rows(self) -> int:
        """Enough to choose a method."""
        return self.rows_for("pilot", MARGINAL_SAMPLES)

    @property
    def comparison_rows(self) -> int:
        least = ALLOWANCES["comparison texts"].rows[0]
        count = least if self._has_large_encoder else self.rows_for("comparison texts")
        return min(count, self.rows_in_memory // COPIES_OF_CODES)

    @property
    def gain_samples(self) -> int:
        return self.settings.samples or (FULL_MARGINAL_SAMPLES if self.settings.full else MARGINAL_SAMPLES)

    def gain_rows(self, rows: Sequence[Row]) -> int:
        earlier = self._earlier_rows("position.total_loss", rows) or self._earlier_rows("budget.total", rows)
        usual = self.rows_for("gains", MARGINAL_SAMPLES, max(self._share("budget"), self._share("position")))
        return len(rows[: self.evaluated(earlier or usual)])

    def curve_rows(self, rows: Sequence[Row]) -> int | None:
        """No metric rests on the curve of the gains, so it shrinks with the rows of an overview."""
        count = self.rows_for("gains", MARGINAL_SAMPLES)
        if "position" in self.purpose.brief:
            count = min(self.rows_for("gain curve", MARGINAL_SAMPLES), self.gain_rows(rows))
        if self.settings.length is None:
            count = max(count // 4, LEAST_CURVE_ROWS)
        if self.purpose.overview and self.settings.limit:
            return min(self.settings.limit, count)
        return self.evaluated(count)

    def reconstruction_work(self, rows: Sequence[Row]) -> tuple[int, int]:
        """The rows of the reconstruction loss, and the samples of z for each."""
        passes = self.rows_for("reconstruction loss", share=self._share("likelihood"))
        earlier = self._earlier_rows("likelihood.reconstruction", rows)
        count = len(rows[: self.evaluated(earlier or max(passes, DECODED_ROWS))])
        return count, max(1, min(MOST_RECONSTRUCTION_SAMPLES, passes // count))

    @property
    def bound_rows(self) -> int | None:
        usual = self.rows_for("bound", BOUND_SAMPLES, self._share("likelihood"))
        return self.unless_full(self._earlier_count("likelihood", "bound_rows") or usual)

    @property
    def bound_samples(self) -> int:
        if self.settings.samples and not self.purpose.overview:  # in an overview, --samples is for the gains
            return self.settings.samples
        operations, half, (least, _) = ALLOWANCES["bound"]
        too_large = self.affordable(operations, half, BOUND_SAMPLES, (0, least)) < least
        usual = FEWEST_BOUND_SAMPLES if too_large and "likelihood" in self.purpose.brief else BOUND_SAMPLES
        return self._earlier_count("likelihood", "samples") or usual

    @property
    def label_rows(self) -> int | None:
        """None for all. Beside a verdict, a large encoder reads only as many as it needs to place an F1."""
        if not self.spares_encoder("ssl") or self.purpose.earlier:
            return None
        return max(self.rows_for("label pool"), LEAST_LABEL_ROWS, 2 * self.purpose.least_rows)

    @property
    def label_pool(self) -> int | None:
        """The training rows that large subsamples are drawn from, or None for all."""
        if self.purpose.earlier is not None:
            return self._earlier_count("ssl", "pool")
        is_brief = "ssl" in self.purpose.brief and not self.settings.per_class
        return self.rows_for("label pool") if is_brief else None

    def allows_label_regime(self, encoded_rows: int, fit_size: float) -> bool:
        """One report must stay quick whatever the model's size."""
        if not self.purpose.overview or self.settings.full or self.settings.per_class:
            return True
        most = self.rows_for("label regime", share=0.5 if "ssl" in self.purpose.brief else 1)
        return fit_size <= OVERVIEW_FIT_SIZE and encoded_rows <= most

    @property
    def redecoded_rows(self) -> int | None:
        """A paraphraser's edits and samples decode each of these a dozen times more."""
        return self.evaluated(200 if self.purpose.overview else 500)

    def spares_encoder(self, probe: str) -> bool:
        """Whether the probe leaves out what would take a large encoder through many more rows."""
        return probe in self.purpose.brief and self._has_large_encoder

    @property
    def _has_large_encoder(self) -> bool:
        return (self.info.encoder_parameters or 0) > LARGE_ENCODER

    def _share(self, probe: str) -> float:
        return BRIEF_SHARE if probe in self.purpose.brief else 1

    def _earlier_rows(self, metric: str, rows: Sequence[Row]) -> int | None:
        """How many of `rows`, from the first, cover those of the earlier run's metric."""
        earlier = self.purpose.earlier
        if earlier is None or metric not in earlier.per_document:
            return None
        hashes = set(earlier.row_hashes[earlier.per_document[metric].rows])
        return max((at for at, row in enumerate(rows, 1) if f"{row.key:016x}" in hashes), default=None)

    def _earlier_count(self, probe: str, field: str) -> int | None:
        earlier = self.purpose.earlier
        found = earlier.details.get(probe, {}).get(field) if earlier else None
        return found if type(found) is int and found > 1 else None
