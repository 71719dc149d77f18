"""The rule "auto": a weighted sum of five criteria, converted to a support for each k.

`WEIGHTS` come from generated tables. `benchmarks/quality/calibrate_rule.py` checks and refits them.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.conversion import as_table
from .._data.labels import sample_by_cluster
from .._data.table import Doubles, Labels, Table
from .._pairwise.metric_space import MetricSpace, make_metric_space
from .._runtime.context import ExecutionContext, RandomStream
from .._solvers.methods import get_method_metric
from .._validity.indices.partitions import MAX_CLUSTERS, Partition, PartitionSet
from .overlap import estimate_densities
from .rows import count_copies

WEIGHTS = {"elbow": 1.26, "overlap": -8.5, "next_split": 1.74, "likelihood": 4.0, "balance": 1.23}

MAX_EXACT_ROWS = 10_000  # The densities of a larger table are estimated on a sample.
_SAMPLE_ROWS_PER_CLUSTER = 20
_MAX_OVERLAP = 1.5
_ELBOW_LOOKAHEAD = 3
_MIN_SLOPE = 1e-3
_MIN_RELATIVE_RADIUS = 1e-12  # Keeps the logarithms finite if the rows of each cluster are equal.
_MAX_POINT_CLUSTERS = 10  # Up to this many distinct rows can each be a cluster of its copies.
_MIN_SCALE_VALUES = 5
_DIMENSION_K, _DIMENSION_ROWS = 10, 160


class Measures(NamedTuple):
    """The statistics of one partition from which the criteria are computed."""

    log_inertia: float  # Relative to that of a single cluster.
    overlap: float  # The mean over clusters of the highest relative density toward another.
    continuity: float  # From −1 if all boundaries have a significant density dip, to 1.
    likelihood: float
    balance: float


class Evidence:
    """The `measures` of a growing set of partitions of one table."""

    def __init__(self, partitions: PartitionSet) -> None:
        self.partitions = partitions
        self.measures: dict[int, Measures] = {}
        self._dimension: float | None = None  # Likelihoods are comparable only if they share it.

    @cached_property
    def _row_frequencies(self) -> NDArray[np.intp]:
        return count_copies(self.partitions.table, 2 * MAX_CLUSTERS)

    @property
    def n_distinct_rows(self) -> int:
        """The number of distinct rows, or of all rows if the former is too large to limit k."""
        return len(self._row_frequencies)

    def compute_support(self, candidates: Sequence[int]) -> dict[int, float]:
        """Return the softmax of the weighted criteria, and 0 for each degenerate candidate."""
        eligible = [k for k in candidates if not self._is_degenerate(k)] or candidates
        scores = (self.compute_criteria(eligible) * [*WEIGHTS.values()]).sum(axis=1)
        odds = np.exp(scores - scores.max())
        support = zip(eligible, (odds / odds.sum()).tolist(), strict=True)
        return dict.fromkeys(candidates, 0.0) | dict(support)

    @cached_property
    def _is_ordinal_scale(self) -> bool:
        """Whether the table is one column of nearly evenly spaced values, such as a rating."""
        table = self.partitions.table
        if table.n_columns > 1 or self.n_distinct_rows < _MIN_SCALE_VALUES:
            return False
        gaps = np.diff(np.unique(table.take(slice(None))))
        return bool(gaps.max() < 2.5 * gaps.min())  # A value of the scale may be unused.

    def _is_degenerate(self, k: int) -> bool:
        """Whether k nears the number of distinct rows, where any table has a perfect partition."""
        if k == self.n_distinct_rows <= _MAX_POINT_CLUSTERS and not self._is_ordinal_scale:
            return 2 * k > self.partitions.n_rows
        return 2 * k > self.n_distinct_rows

    def compute_criteria(self, candidates: Sequence[int]) -> Doubles:
        """Return a row for each candidate, with the criteria in the order of `WEIGHTS`.

        The elbow and the next split also use the partitions that are not candidates.
        """
        k_values = self.partitions.k_values[1:]
        if unmeasured := [k for k in k_values if k not in self.measures]:
            self._measure_partitions(unmeasured)
        measures = [self.measures[k] for k in k_values]
        log_inertias, overlaps, continuities, likelihoods, balances = np.transpose(measures)

        slopes = -np.diff(log_inertias, prepend=0) / np.diff(np.log(k_values), prepend=0)
        log_slopes = np.log(np.maximum(slopes, _MIN_SLOPE))
        elbows = [
            slope - max(log_slopes[i + 1 : i + 1 + _ELBOW_LOOKAHEAD], default=slope)
            for i, slope in enumerate(log_slopes)
        ]
        next_splits = np.append(continuities[1:], continuities[-1])
        rows = np.searchsorted(k_values, candidates)
        # The square root limits the influence of the likelihood where its model fits badly.
        shortfalls = np.sqrt(np.maximum(likelihoods[rows].max() - likelihoods, 0))
        return np.asarray(
            np.transpose([elbows, overlaps, next_splits, -shortfalls, balances])[rows]
        )

    def _measure_partitions(self, k_values: list[int]) -> None:
        partitions = self.partitions
        context, table = partitions.context, partitions.table
        size = max(MAX_EXACT_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k_values[-1])
        rng = context.make_rng(RandomStream.EVIDENCE_SAMPLE)
        rows = sample_by_cluster([partitions[k].labels for k in k_values], size, rng)
        sample = table.subset(rows) if len(rows) < table.n_rows else table
        labels = {k: partitions[k].labels[rows] for k in k_values}
        if "cosine" in (partitions.space.metric, get_method_metric(partitions.method)):
            sample = _normalize_rows(partitions, sample)
            space = make_metric_space(sample, "euclidean", 2, context)
            partitions = PartitionSet(space, labels, k_values, context)
        if partitions[1].within_ss == 0:
            self.measures |= dict.fromkeys(k_values, Measures(0, 1, 1, 0, 0))
            return
        if self._dimension is None:
            k = max((k for k in k_values if k <= _DIMENSION_K), default=k_values[0])
            self._dimension = estimate_dimension(partitions[k], sample, labels[k], rng)
        # Copies of a row are one observation. The median ignores a few very frequent rows.
        n_copies = float(np.median(self._row_frequencies))
        measure = partial(_measure_partition, partitions, sample, labels, self._dimension, n_copies)
        measures = context.map(measure, k_values, "measuring", partitions.is_large)
        self.measures.update(zip(k_values, measures, strict=True))


def _measure_partition(
    partitions: PartitionSet,
    sample: Table,
    sample_labels: dict[int, Labels],
    dimension: float,
    n_copies: float,
    k: int,
    context: ExecutionContext,
) -> Measures:
    partition = partitions[k]
    at_midpoints, at_means = estimate_densities(
        partition, sample, sample_labels[k], context, n_copies
    )
    ratios = (at_midpoints + 1) / (at_means + 1)
    z_scores = (at_midpoints - at_means) / np.sqrt(at_midpoints + at_means + 1)
    np.fill_diagonal(ratios, 0)
    np.fill_diagonal(z_scores, -np.inf)
    inertia = partition.within_ss / partitions[1].within_ss
    return Measures(
        log_inertia=math.log(inertia + _MIN_RELATIVE_RADIUS**2),
        overlap=float(np.minimum(ratios.max(axis=1), _MAX_OVERLAP).mean()),
        continuity=math.tanh((z_scores.max() + 1.5) / 3),  # It is 0 at a dip of 1.5 deviations.
        likelihood=_compute_likelihood(partition, dimension, n_copies),
        balance=math.log(partition.sizes.min() * k / partition.n_rows),
    )


def _normalize_rows(partitions: PartitionSet, rows: Table) -> Table:
    """Return a copy of `rows` in which each row that is not zero has unit length."""
    origin = np.zeros((1, rows.n_columns))
    norms = partitions.compute_distances(rows, origin, partitions.context) / partitions.scale
    factors, values = 1 / np.where(norms > 0, norms, 1), rows.to_floats()
    return as_table(values.multiply(factors) if rows.input_kind == "sparse" else values * factors)


def _compute_likelihood(partition: Partition, dimension: float, n_copies: float) -> float:
    """Return the integrated completed likelihood per row (Biernacki, Celeux and Govaert 2000).

    The density falls exponentially with the distance from a cluster's mean, so outliers have less
    influence than under a Gaussian model. All clusters have the same scale.
    """
    n_rows, total_ss = partition.n_rows, partition.partition_set[1].within_ss
    fractions = partition.sizes / n_rows
    radius = (fractions * partition.mean_radii).sum() / math.sqrt(total_ss / n_rows)
    entropy = -(fractions * np.log(fractions)).sum()
    n_observations = n_rows / n_copies
    penalty = partition.k * (dimension + 1) * math.log(n_observations) / (2 * n_observations)
    return float(-dimension * math.log(radius + _MIN_RELATIVE_RADIUS) - entropy - penalty)


def estimate_dimension(
    partition: Partition, sample: Table, labels: Labels, rng: "np.random.Generator"
) -> float:
    """Return (tr Σ)² / tr Σ² for the covariance Σ within clusters, from pairs of sampled rows.

    This is the number of columns if they are independent and have equal variances. Constant and
    collinear columns do not raise it.
    """
    partitions, context = partition.partition_set, partition.partition_set.context
    rows = rng.permutation(sample.n_rows)[:_DIMENSION_ROWS]
    sample, labels, indices = sample.subset(rows), labels[rows], np.arange(len(rows))
    squares = partitions.compute_distances(sample, partition.means, context)[indices, labels] ** 2
    space = MetricSpace(sample, "euclidean", 2, partitions.scale, partitions.exponent)
    first, second = np.triu_indices(len(rows), 1)
    is_within = labels[first] == labels[second]
    distances = space.compute_condensed_distances(indices, context)[is_within]
    first_squares, second_squares = squares[first[is_within]], squares[second[is_within]]
    # The dot products of the two rows' offsets from their mean.
    squared_dots = (((first_squares + second_squares - distances**2) / 2) ** 2).sum()
    ratio = (first_squares * second_squares).sum() / squared_dots if squared_dots > 0 else 1
    return float(np.clip(ratio, 1, sample.n_columns))
