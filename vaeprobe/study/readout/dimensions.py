"""What each dimension tells about a target on its own."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr
from torch import Tensor

from vaeprobe.results.statistics import Floats
from vaeprobe.study.readout.targets import Target

BINS = 20
MIN_BIN_ROWS = 50


def binned(features: Tensor) -> NDArray[np.int64]:
    """[dimensions, rows]: each dimension cut at its quantiles. Equal values share a bin."""
    columns = features.numpy().T
    bins = min(BINS, max(2, len(features) // MIN_BIN_ROWS))
    edges = np.quantile(columns, np.arange(1, bins) / bins, axis=1).T
    return np.stack([np.searchsorted(cuts, column) for cuts, column in zip(edges, columns, strict=True)])


def entropy(counts: Floats) -> float:
    return float(entr(counts / counts.sum()).sum())


def information(bins: NDArray[np.int64], target: Target, control: Target) -> Floats:
    """Mutual information in nats per dimension, less what counting finds by chance in the control."""
    nats: Floats = (_counted(bins, target) - _counted(bins, control)).clip(min=0)
    return nats


def _counted(bins: NDArray[np.int64], target: Target) -> Floats:
    entries, classes = target.shares.tocoo(), target.shares.shape[1]
    nats = np.zeros(len(bins))
    for dimension, column in enumerate(bins if entries.nnz else ()):
        cells = np.bincount(column[entries.row] * classes + entries.col, entries.data, BINS * classes)
        joint = cells.astype(np.float64).reshape(BINS, classes)
        nats[dimension] = entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint)
    return nats
