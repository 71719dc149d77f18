"""Tests of the split of one cluster that leads from k to k + 1. They need nested partitions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .pairwise import compute_pair_totals
from .partitions import Partition, UndefinedError, cache_per_partition

_BEALE_SIGNIFICANCE_LEVEL = 0.1
_DUDA_Z_SCORE = 3.2  # Milligan and Cooper (1985).


class Split(NamedTuple):
    """The row counts and sums of squares of a parent cluster, and of its two children together."""

    parent_size: int
    children_size: int
    parent_ss: float
    children_ss: float
    n_columns: int

    @property
    def relative_decrease(self) -> float:
        return (self.parent_ss - self.children_ss) / self.children_ss

    @property
    def beale_factor(self) -> float:
        return (self.parent_size - 1) / (self.parent_size - 2)


@cache_per_partition
def _find_parent_and_children(partition: Partition) -> tuple[int, list[int]]:
    """Return the label of the cluster that splits at k + 1, and the labels of its two children."""
    next_labels = partition.partition_set[partition.k + 1].labels
    parents = np.empty(partition.k + 1, np.int32)
    parents[next_labels] = partition.labels
    if not np.array_equal(parents[next_labels], partition.labels):
        raise UndefinedError(
            "the test applies only if going from k to k + 1 clusters splits one cluster and leaves "
            "the others unchanged, which is not the case"
        )
    parent = int(np.bincount(parents).argmax())
    return parent, np.flatnonzero(parents == parent).tolist()


def find_split(partition: Partition) -> Split:
    parent, children = _find_parent_and_children(partition)
    size, parent_ss = int(partition.sizes[parent]), float(partition.cluster_ss[parent])
    if parent_ss == 0:
        raise UndefinedError("all rows are equal in the cluster that is split next")
    children_ss = float(partition.partition_set[partition.k + 1].cluster_ss[children].sum())
    return Split(size, size, parent_ss, children_ss, partition.n_columns)


def find_testable_split(partition: Partition) -> Split:
    """Return the split if it leaves at least one residual degree of freedom."""
    split = find_split(partition)
    if split.parent_size == 2:
        raise UndefinedError("the cluster that is split next has only two rows")
    return split


def compute_duda(split: Split) -> float:
    """Je(2) / Je(1): the sum of squares after the split over that before. Duda and Hart (1973)."""
    return split.children_ss / split.parent_ss


def compute_duda_critical(split: Split) -> float:
    """Return the value of Je(2) / Je(1) below which the split is significant."""
    n, p = split.parent_size, split.n_columns
    variance = 2 * (1 - 8 / (math.pi**2 * p)) / (n * p)
    return 1 - 2 / (math.pi * p) - _DUDA_Z_SCORE * math.sqrt(variance)


def compute_pseudot2(split: Split) -> float:
    """The pseudo t² statistic, (Je(1) / Je(2) − 1)(n − 2). Duda and Hart (1973)."""
    return split.relative_decrease * (split.children_size - 2)


def compute_pseudot2_critical(split: Split) -> float:
    return (split.children_size - 2) * (1 / compute_duda_critical(split) - 1)


def compute_beale(split: Split) -> float:
    """The F statistic of two clusters against one. Beale (1969)."""
    return split.relative_decrease / (split.beale_factor * math.pow(2, 2 / split.n_columns) - 1)


def compute_beale_p_value(split: Split, formula: Callable[[Split], float] = compute_beale) -> float:
    """Return the upper tail probability of the F statistic ``formula(split)``."""
    from scipy.special import fdtrc

    statistic, p = formula(split), split.n_columns
    if split.parent_size <= 2:
        raise UndefinedError("the cluster that is split next has only two rows")
    return 1.0 if statistic <= 0 else float(fdtrc(p, p * (split.parent_size - 2), statistic))


def passes_beale_test(_statistic: float, p_value: float) -> bool:
    """Return whether the split is not significant."""
    return p_value >= _BEALE_SIGNIFICANCE_LEVEL


def compute_frey(partition: Partition, require_nested: bool = True) -> float:
    """The ratio of the changes at k + 1 in the mean between-cluster and within-cluster distances.

    Frey and Van Groenewoud (1972).
    """
    if require_nested:
        _find_parent_and_children(partition)
    before = compute_pair_totals(partition)
    after = compute_pair_totals(partition.partition_set[partition.k + 1])
    return (after.between_mean - before.between_mean) / (after.within_mean - before.within_mean)
