"""Indices from the total, within-cluster and between-cluster scatter matrices T, W and B.

There are n rows and p columns, and wₖ is the trace of W for k clusters.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from ..._data.table import Doubles
from ..._runtime.interruption import decompose_interruptibly
from .partitions import Partition, PartitionSet, UndefinedError, cache_per_partition

# An eigenvalue of a correlation matrix below this fraction of the largest is rounding error.
_RANK_TOLERANCE = 1e-12


def compute_calinski_harabasz(partition: Partition) -> float:
    """The ratio of tr B to tr W, each per degree of freedom. Calinski and Harabasz (1974)."""
    between_ss, k = float(partition.column_between_ss.sum()), partition.k
    if partition.within_ss == 0:  # Every row equals its cluster's mean.
        return math.inf if between_ss > 0 else math.nan
    return (between_ss / (k - 1)) / (partition.within_ss / (partition.n_rows - k))


def compute_krzanowski_lai(partition: Partition) -> float:
    """The ratio of successive differences of k^(2/p) wₖ. Krzanowski and Lai (1988)."""
    if partition.within_ss == 0:  # A larger k cannot lower wₖ.
        return math.inf
    partitions, power = partition.partition_set, 2 / partition.n_columns
    k_values = range(partition.k - 1, partition.k + 2)
    previous, current, following = (k**power * partitions[k].within_ss for k in k_values)
    return float(abs((previous - current) / (current - following)))


def compute_relative_decrease(partition: Partition) -> float:
    """Return wₖ / wₖ₊₁ − 1."""
    return partition.within_ss / partition.partition_set[partition.k + 1].within_ss - 1


def compute_hartigan(partition: Partition) -> float:
    """(wₖ / wₖ₊₁ − 1)(n − k − 1). Hartigan (1975)."""
    return compute_relative_decrease(partition) * (partition.n_rows - partition.k - 1)


def compute_tracew(partition: Partition) -> float:
    """The trace of W. Milligan and Cooper (1985)."""
    return partition.within_ss


def compute_trcovw(partition: Partition) -> float:
    """The trace of the pooled within-cluster covariance matrix. Milligan and Cooper (1985)."""
    return partition.within_ss / (partition.n_rows - partition.k)


def compute_ball(partition: Partition) -> float:
    """wₖ / k. Ball and Hall (1965)."""
    return partition.within_ss / partition.k


def compute_ratkowsky(partition: Partition) -> float:
    """The mean of √(Bⱼⱼ / Tⱼⱼ) over non-constant columns, over √k. Ratkowsky and Lance (1978)."""
    total_ss = partition.partition_set[1].column_ss[0]
    is_varying = total_ss > 0
    ratios = np.sqrt(partition.column_between_ss[is_varying] / total_ss[is_varying])
    return float(ratios.sum()) / len(ratios) / math.sqrt(partition.k)


def _to_correlation(scatter: Doubles) -> tuple[Doubles, Doubles]:
    """Return the correlation matrix and the norms of the centered columns."""
    norms = np.sqrt(scatter.diagonal())
    return scatter / norms / norms[:, np.newaxis], norms


def compute_whitening(partition: Partition) -> tuple[Doubles, float]:
    """Return a matrix A with AᵀWA = I, and ln det W. Raise UndefinedError if W is singular."""
    partitions, table = partition.partition_set, partition.partition_set.table
    if partition.n_rows - partition.k < table.n_columns:
        raise UndefinedError("the scatter matrix is singular: too few rows for so many columns")
    for checked, scope in ((partitions[1], ""), (partition, " within each cluster")):
        constant_columns = np.flatnonzero(checked.column_ss.sum(axis=0) == 0)
        if len(constant_columns):
            column = table.describe_column(constant_columns[0])
            raise UndefinedError(f"the scatter matrix is singular: {column} is constant{scope}")

    correlation, norms = _to_correlation(partition.compute_within_scatter())
    eigenvalues, eigenvectors = decompose_interruptibly(np.linalg.eigh, correlation)
    # Columns are collinear only up to their rounding errors, which grow with their magnitudes.
    magnitudes = np.abs(partition.means).max(axis=0) * partitions.scale * math.sqrt(table.n_rows)
    rounding_errors = np.finfo(table.result_dtype).eps * magnitudes / norms
    rounding_variance = ((eigenvectors[:, 0] * rounding_errors) ** 2).sum() / 4
    if eigenvalues[0] < max(_RANK_TOLERANCE * eigenvalues[-1], rounding_variance):
        raise UndefinedError(
            "the scatter matrix is singular, because some columns are collinear (one follows from "
            "the others). That is always so for the indicator columns of a category"
        )
    log_det = float(np.log(eigenvalues).sum() + 2 * np.log(norms).sum())
    return eigenvectors / np.sqrt(eigenvalues) / norms[:, np.newaxis], log_det


class ManovaStatistics(NamedTuple):
    """The statistics of a one-way multivariate analysis of variance."""

    log_det_w: float
    log_det_ratio: float  # ln(det T / det W)
    hotelling_trace: float  # tr(W⁻¹B)

    @classmethod
    def from_factor(cls, partition: Partition, between_factor: Doubles) -> "ManovaStatistics":
        whitening, log_det_w = compute_whitening(partition)
        eigenvalues = np.linalg.svd(between_factor @ whitening, compute_uv=False) ** 2  # of W⁻¹B
        return cls(log_det_w, float(np.log1p(eigenvalues).sum()), float(eigenvalues.sum()))


def compute_between_factor(partition: Partition) -> Doubles:
    """Return the (k, p) matrix F with B = FᵀF."""
    return np.asarray(partition.centered_means * np.sqrt(partition.sizes)[:, np.newaxis])


@cache_per_partition
def compute_manova(partition: Partition) -> ManovaStatistics:
    return ManovaStatistics.from_factor(partition, compute_between_factor(partition))


def compute_scott(partition: Partition) -> float:
    """n ln(det T / det W). Scott and Symons (1971)."""
    return partition.n_rows * compute_manova(partition).log_det_ratio


def compute_friedman(partition: Partition) -> float:
    """tr(W⁻¹B). Friedman and Rubin (1967)."""
    return compute_manova(partition).hotelling_trace


def compute_rubin(partition: Partition) -> float:
    """det T / det W. Friedman and Rubin (1967)."""
    return math.exp(compute_manova(partition).log_det_ratio)


def _find_determinant_exponent(partitions: PartitionSet) -> int:
    """Return the rounded log₂ det W of the first candidate whose W is not singular."""
    for k in partitions.candidates:
        with contextlib.suppress(UndefinedError):
            return round(compute_manova(partitions[k]).log_det_w / math.log(2))
    return 0


def compute_marriot(partition: Partition) -> float:
    """k² det W, divided by a power of two to prevent overflow. Marriott (1971)."""
    log_det_w = compute_manova(partition).log_det_w
    exponent = _find_determinant_exponent(partition.partition_set)
    return partition.k**2 * math.exp(log_det_w - exponent * math.log(2))


def find_marriot_unit(partitions: PartitionSet) -> int:
    """Return the power of two that converts `compute_marriot` to the units of the table."""
    return _find_determinant_exponent(partitions) + 2 * partitions.n_columns * partitions.exponent


@cache_per_partition
def _compute_principal_stds(single_cluster: Partition) -> Doubles:
    """Return the non-zero standard deviations along the principal axes, in descending order."""
    is_varying = single_cluster.column_ss[0] > 0
    if not is_varying.any():
        raise UndefinedError("all rows are equal")
    scatter = single_cluster.compute_within_scatter()[np.ix_(is_varying, is_varying)]
    eigenvalues = decompose_interruptibly(np.linalg.eigvalsh, _to_correlation(scatter)[0])
    rank = np.count_nonzero(eigenvalues > _RANK_TOLERANCE * eigenvalues[-1])
    variances = decompose_interruptibly(np.linalg.eigvalsh, scatter)[::-1][:rank] / (
        single_cluster.n_rows - 1
    )
    return np.asarray(np.sqrt(variances[variances > 0]))


def compute_cube_edges(stds: Doubles, k: int) -> Doubles:
    """Return for each r the edge of k equal hypercubes of total volume ``prod(stds[:r])``."""
    log_volumes = np.cumsum(np.log(stds)) - math.log(k)
    return np.asarray(np.exp(log_volumes / np.arange(1, len(stds) + 1)))


def evaluate_ccc_formula(partition: Partition, stds: Doubles, q: int, total_ss: float) -> float:
    """Return the criterion for hypercubes of `q` dimensions. The constants are Sarle's (1983)."""
    if partition.within_ss == 0:
        return math.inf
    n, k = partition.n_rows, partition.k
    u = stds / compute_cube_edges(stds, k)[q - 1]  # The number of hypercubes along each axis.
    numerator = (1 / (n + u[:q])).sum() + (u[q:] ** 2 / (n + u[q:])).sum()
    unexplained = float(numerator / (u**2).sum()) * (n - k) ** 2 / n * (1 + 4 / n)  # 1 − E(R²)
    ratio = unexplained / (partition.within_ss / total_ss)
    return math.log(ratio) * math.sqrt(n * q / 2) / math.pow(1.001 - unexplained, 1.2)


def compute_ccc(partition: Partition) -> float:
    """The cubic clustering criterion: R² against its expectation on uniform data. Sarle (1983)."""
    single_cluster = partition.partition_set[1]
    stds = _compute_principal_stds(single_cluster)
    exceeds_edge = (stds >= compute_cube_edges(stds, partition.k))[: partition.k - 1]
    n_dimensions = int(np.flatnonzero(exceeds_edge)[-1]) + 1
    return evaluate_ccc_formula(partition, stds, n_dimensions, single_cluster.within_ss)
