"""Word losses for an encoder that comes without a decoder, from a stand-in that needs no training.

It writes the length, then each word, from counts over the texts with the nearest codes. Its baseline counts
over all texts. It is weaker than a trained decoder, so its gains are lower bounds.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vaeprobe.corpus import Row
from vaeprobe.probe.budget.reading import Reading
from vaeprobe.results.methods import Baseline
from vaeprobe.results.statistics import Floats
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.comparison_texts import ComparisonTexts, comparison_texts, text_ids
from vaeprobe.study.scored_rows import ScoredRows
from vaeprobe.study.word_losses import WordLosses
from vaeprobe.utils import cache
from vaeprobe.utils.progress import stage

NEIGHBOURS = (8, 32, 128)
SCORED_WORDS = 25_000
TUNING_WORDS = 20_000
MIN_ROWS = 200
LAST_SLOT = 40  # places further from an edge count as one
TUNED_SLOTS = (7, 3)  # from the start and from the end: the places with mixture weights of their own
ITERATIONS = 40
PRIOR_WORDS = 3
BLOCK_ROWS = 256

Ints = NDArray[np.int64]


def rows_to_score(study: Study) -> list[Row]:
    return study.rows(min(max(int(SCORED_WORDS / study.typical_length), MIN_ROWS), DECODED_ROWS))


def scored_rows(study: Study, rows: list[Row], reading: Reading) -> ScoredRows:
    """The length's loss takes the place of the end token's."""
    bank = comparison_texts(study)
    key = ("stand-in", study.use, study.signature([*bank.rows, *rows]))
    with stage("Reading words from the codes"):
        arrays = study.cached(key, lambda: _word_losses(bank, rows))
    cuts, length_loss = arrays["sizes"].cumsum()[:-1], reading.length_entropy - reading.length_alone
    with_z, without = (np.split(arrays[name], cuts) for name in ("loss", "baseline"))
    # Counts of words miss most of a label, which shifts many words a little. Its own reading is a bound too.
    missed = reading.label - np.array([(base - own).sum() for base, own in zip(without, with_z, strict=True)])
    missed += reading.length - reading.length_alone
    loss, baseline = (
        [np.append(words, end) for words, end in zip(documents, ends, strict=True)]
        for documents, ends in (
            (with_z, length_loss - missed * (missed.mean() > 0)),
            (without, reading.length_entropy),
        )
    )
    method = Baseline(baseline="stand-in", use=study.use, codes=len(bank.rows))
    return ScoredRows(rows, WordLosses(loss, baseline, baseline, np.zeros(len(rows))), method, [])


def _word_losses(bank: ComparisonTexts, rows: list[Row]) -> cache.Arrays:
    study, size = bank.study, len(bank.rows)
    tuning = min(size, max(int(TUNING_WORDS / study.typical_length), MIN_ROWS))
    asked = [*bank.rows[:tuning], *rows]
    tokens = _Tokens([study.words(row.text) for row in [*bank.rows, *asked]], size)
    copies, nearest = bank.same_text(asked), bank.nearest(asked, max(NEIGHBOURS))
    own = tokens.asked
    folds = (text_ids(asked) % 2)[tokens.row[own] - size].astype(np.int64)
    groups = np.ravel_multi_index(
        [slot[own].clip(max=most) for slot, most in zip(tokens.slots, TUNED_SLOTS, strict=True)],
        [most + 1 for most in TUNED_SLOTS],
    )
    tunes = tokens.row[own] < size + tuning

    def mixed(opinions: list[Floats]) -> Floats:
        """Each half of the texts gets the weights that suit the other half's tuning rows."""
        stacked, result = np.stack(opinions, 1), np.zeros(len(groups))
        for fold in (0, 1):
            learnt, held = tunes & (folds != fold), folds == fold
            weights = _mixture_weights(stacked[learnt], groups[learnt], groups.max() + 1)
            result[held] = (stacked[held] * weights[groups[held]]).sum(1)
        return result

    start, end = (slot.clip(max=LAST_SLOT) for slot in tokens.slots)
    tables = [tokens.table(context) for context in (0 * start, start, end, tokens.before(1))]
    # What the opening foretells is the baseline's to know, or a code of the opening would be credited with it.
    opening = [tokens.at(slot) for slot in range(OPENING_WORDS)]
    pairs = [
        (start, end),
        (tokens.before(1), tokens.before(2)),
        (opening[0], opening[1]),
        (opening[1], opening[2]),
    ]
    pairs += [(word, start) for word in opening] + [(word, 0 * start) for word in opening]
    finer = [tokens.table(one << 32 | other) for one, other in pairs]
    frequency = tables[0].in_other_texts(copies, np.full(len(groups), 1 / (tokens.word.max() + 1)))
    baseline = mixed(
        [frequency, *(table.in_other_texts(copies, frequency) for table in [*tables[1:], *finer])]
    )
    near = [bank.members(nearest[:, :count], copies) for count in NEIGHBOURS]
    with_z = mixed([baseline, *(table.among(members, baseline) for members in near for table in tables)])
    sizes = np.bincount(tokens.row[own] - size, minlength=len(asked))[tuning:]
    return {"loss": -np.log(with_z[~tunes]), "baseline": -np.log(baseline[~tunes]), "sizes": sizes}


def _mixture_weights(opinions: Floats, groups: Ints, count: int) -> Floats:
    """[groups, opinions] by expectation-maximisation. A group without words keeps to the first opinion."""
    members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape=(count, len(groups)))
    weights = np.ones((count, opinions.shape[1]))
    for _ in range(ITERATIONS):
        credit = opinions * weights[groups]
        weights = members @ (credit / credit.sum(1, keepdims=True))
        weights[:, 0] += PRIOR_WORDS
        weights /= weights.sum(1, keepdims=True)
    return weights


class _Tokens:
    """Every word of the bank's texts, and then of the texts that are asked about, in flat arrays."""

    def __init__(self, texts: Sequence[Sequence[str]], bank_size: int) -> None:
        lengths, index = np.array([len(words) for words in texts]), dict[str, int]()
        self.word = np.array([index.setdefault(w, len(index)) for words in texts for w in words], np.int64)
        self.row = np.repeat(np.arange(len(texts)), lengths)
        from_start = np.arange(len(self.row)) - (lengths.cumsum() - lengths)[self.row]
        self.slots = from_start, lengths[self.row] - 1 - from_start
        self.asked, self.bank_size = self.row >= bank_size, bank_size

    def before(self, distance: int) -> Ints:
        return np.where(self.slots[0] >= distance, np.roll(self.word, distance) + 1, 0)

    def at(self, slot: int) -> Ints:
        """For each later word, its text's word at that place from the start."""
        own = (np.arange(len(self.word)) - self.slots[0] + slot).clip(max=len(self.word) - 1)
        return np.where(self.slots[0] > slot, self.word[own] + 1, 0)

    def table(self, contexts: Ints) -> "_Table":
        contexts = np.unique(contexts, return_inverse=True)[1]
        return _Table(self, np.unique(contexts << 32 | self.word, return_inverse=True)[1], contexts)


class _Table:
    """How often each asked word follows its context."""

    def __init__(self, tokens: _Tokens, events: Ints, contexts: Ints) -> None:
        known, self._rows = ~tokens.asked, tokens.row[tokens.asked] - tokens.bank_size
        self._keys = [keys[tokens.asked] for keys in (events, contexts)]
        self._counts = [  # [bank, keys]
            csr_array(
                (np.ones(known.sum(), np.float32), (tokens.row[known], keys[known])),
                shape=(tokens.bank_size, keys.max() + 1),
            )
            for keys in (events, contexts)
        ]

    def among(self, members: csr_array, fallback: Floats) -> Floats:
        """`members` [asked, bank] marks the texts that count for each asked one."""
        hits, chances = self._summed(members)
        return _smoothed(hits, chances, fallback)

    def in_other_texts(self, copies: csr_array, fallback: Floats) -> Floats:
        totals = [counts.sum(0)[keys] for counts, keys in zip(self._counts, self._keys, strict=True)]
        hits, chances = np.array(totals) - self._summed(copies)
        return _smoothed(hits, chances, fallback)

    def _summed(self, members: csr_array) -> Floats:
        sums = np.zeros((2, len(self._rows)))
        for first in range(0, members.shape[0], BLOCK_ROWS):
            block = slice(*np.searchsorted(self._rows, [first, first + BLOCK_ROWS]))
            for found, counts, keys in zip(sums, self._counts, self._keys, strict=True):
                wanted, columns = np.unique(keys[block], return_inverse=True)
                product = members[first : first + BLOCK_ROWS] @ counts[:, wanted]
                found[block] = product.toarray()[self._rows[block] - first, columns]
        return sums


def _smoothed(hits: Floats, chances: Floats, fallback: Floats) -> Floats:
    """A share of counts, with one count's worth of `fallback` added."""
    return (hits + fallback) / (chances + 1)
