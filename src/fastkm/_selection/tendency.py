"""Tests of clustering tendency: whether the rows differ from a sample of a unimodal distribution.

The rows are clustered if either of two tests is significant. The gap test detects overlapping
clusters, even in few rows. The density dip test detects many clusters, or one small cluster, which
the gap test misses. Both thresholds exceed the statistics of simulated uniform, Gaussian and skewed
samples.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._data.conversion import as_dense_table
from .._data.sparse import SparseTable
from .._data.table import Doubles, Floats, Labels, Table
from .._result import KMeansResult
from .._runtime.context import ExecutionContext, RandomStream
from .._solvers.methods import fit_method
from .._validity.indices.partitions import PartitionSet
from .imputation import impute_from_neighbors
from .overlap import project_leaving_one_out

_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 100, 2_000
_MAX_SAMPLE_COLUMNS, _MAX_SPARSE_COLUMNS = 2_000, 1_000
_MIN_THINNED_ROWS = 30
_MIN_MODE_FRACTION = 0.2  # A more frequent row, such as all zeros, is a cluster of its copies.
_MAX_K = 128
_MAX_SAMPLE_VALUES = 4_000_000
_MIN_CLUSTER_SIZE = 5

_MAX_JITTER_STDS = 2.5  # Limits the jitter of a column whose only step is to a rare value.
_OUTLIER_K, _MAX_OUTLIER_PASSES = 3, 10

_GAP_ROWS, _GAP_ROWS_PER_CLUSTER, _GAP_MAX_COMPONENTS = 500, 30, 32
_GAP_K_VALUES = (2, 3, 4, 6)
# A sequential test. With this many reference samples, a gap below the first bound rejects its k,
# and one above the second is significant. Few samples give an uncertain standard deviation.
_GAP_BOUNDS = {3: (1.2, 30.0), 6: (2.0, 8.0), 12: (2.7, 5.0), 30: (3.8, 3.8)}
_RANK_TOLERANCE = 1e-9

_DIP_K_VALUES = (2, 3, 5, 9)
_DIP_INNER_BINS, _DIP_OUTER_BINS = 8, 2  # Histogram bins between two centers, and beyond each.
_DIP_WINDOW_SIZES = (2, 4)
# With more columns, k-means finds a slight dip at every boundary of unclustered rows.
_POOLED_MAX_COLUMNS, _POOLED_THRESHOLD = 3, 2.7


def has_clustering_tendency(partitions: PartitionSet, likely_k_values: Sequence[int]) -> bool:
    """Run both tests on a random sample, at some fixed values of k and at `likely_k_values`.

    `partitions` must include the last of those. Its labels only keep small clusters in the sample.
    """
    context = partitions.context
    rng = context.make_rng(RandomStream.TENDENCY)
    sample = _draw_sample(partitions.table, partitions[likely_k_values[-1]].labels, rng)
    X = impute_from_neighbors(sample, rng, context.n_threads)
    if X.shape[1] == 0 or len(X) < 2 * _GAP_K_VALUES[0] + 2:
        return False
    X = _remove_outliers(
        _add_jitter(_thin_copies((X - X[0]) * partitions.scale, rng), rng), context
    )
    likely = [k for k in likely_k_values if k <= _MAX_K and _MIN_CLUSTER_SIZE * k <= len(X)]
    dip_k_values = [k for k in dict.fromkeys([*likely, *_DIP_K_VALUES]) if 2 * k < len(X)]
    if any(_has_significant_dip(X, k, context) for k in dip_k_values):
        return True
    if (n_gap_rows := max([_GAP_ROWS, *(_GAP_ROWS_PER_CLUSTER * k for k in likely)])) < len(X):
        X = _remove_outliers(X[:n_gap_rows], context)  # Subsampling isolates more rows of a tail.
    gap_k_values = [k for k in dict.fromkeys([*likely, *_GAP_K_VALUES]) if 2 * k < len(X)]
    return _has_significant_gap(_remove_skew(X), gap_k_values, rng, context)


def _draw_sample(table: Table, labels: Labels, rng: "np.random.Generator") -> Doubles:
    """Return random rows in a random order, with a bounded number of non-constant columns."""
    if isinstance(table, SparseTable):  # Most columns are nearly empty, so take the fullest.
        rows = rng.permutation(table.n_rows)[:_MAX_SAMPLE_ROWS]
        csr = table.csr[_add_small_clusters(rows, labels)]
        columns, counts = np.unique(csr.indices, return_counts=True)
        columns = np.sort(columns[np.argsort(-counts, kind="stable")[:_MAX_SPARSE_COLUMNS]])
        X = csr[:, columns].toarray().astype(np.float64)
    else:
        max_rows = max(_MAX_SAMPLE_VALUES // table.n_columns, _MIN_SAMPLE_ROWS)
        n_rows = min(table.n_rows, _MAX_SAMPLE_ROWS, max_rows)
        X = table.take(_add_small_clusters(rng.choice(table.n_rows, n_rows, replace=False), labels))
    X = X[:, np.fmax.reduce(X) > np.fmin.reduce(X)]
    return np.asarray(X[:, np.sort(rng.permutation(X.shape[1])[:_MAX_SAMPLE_COLUMNS])])


def _add_small_clusters(rows: NDArray[np.intp], labels: Labels) -> NDArray[np.intp]:
    """Append rows of each cluster that only sampling has reduced below `_MIN_CLUSTER_SIZE`."""
    sizes = np.bincount(labels)
    deficits = _MIN_CLUSTER_SIZE - np.bincount(labels[rows], minlength=len(sizes))
    for label in np.flatnonzero((deficits > 0) & (sizes >= _MIN_CLUSTER_SIZE)):
        unsampled = np.setdiff1d(np.flatnonzero(labels == label), rows)
        rows = np.append(rows, unsampled[: deficits[label]])
    return rows


def _find_min_steps(X: Doubles) -> Doubles:
    steps = np.diff(np.sort(X, axis=0), axis=0)
    return np.asarray(np.where(steps > 0, steps, np.inf).min(axis=0))


def _thin_copies(X: Doubles, rng: "np.random.Generator") -> Doubles:
    """Subsample a table with many copied rows, because both tests assume independent rows.

    Equal rows are not copies if the columns are so discrete that they coincide by chance.
    """
    order = np.argsort((X * rng.normal(size=X.shape[1])).sum(axis=1), kind="stable")
    groups = np.cumsum(np.append(False, np.diff(X[order], axis=0).any(axis=1)))
    is_mode = (np.bincount(groups) > _MIN_MODE_FRACTION * len(X))[groups]
    n_distinct, n_other_rows = groups[-1] + 1, np.count_nonzero(~is_mode)
    if not _MIN_THINNED_ROWS <= n_distinct < 0.8 * n_other_rows:
        return X
    log_n_cells = np.log1p(np.ptp(X, axis=0) / _find_min_steps(X)).sum()
    if log_n_cells < 2 * math.log(n_distinct):
        return X
    # A systematic sample keeps the frequencies, with few copies to remove.
    size = 3 * n_distinct * len(X) // (4 * n_other_rows)
    positions = ((np.arange(size) + 0.5) * len(X) / size).astype(np.intp)
    is_first_copy = np.diff(groups[positions], prepend=-1) > 0
    return np.asarray(X[rng.permutation(order[positions[is_first_copy | is_mode[positions]]])])


def _add_jitter(X: Doubles, rng: "np.random.Generator") -> Doubles:
    """Add uniform jitter of each column's smallest step, so that discrete levels are not modes."""
    amplitudes = np.minimum(_find_min_steps(X), _MAX_JITTER_STDS * X.std(axis=0))
    return np.asarray(X + amplitudes * rng.uniform(-0.5, 0.5, X.shape))


def _find_inliers(fit: KMeansResult) -> NDArray[np.bool_]:
    return fit.sizes[fit.labels] >= min(_MIN_CLUSTER_SIZE, len(fit.labels) // 10)


def _remove_outliers(X: Doubles, context: ExecutionContext) -> Doubles:
    """Remove the rows of very small k-means clusters, which would dominate the inertia."""
    for _ in range(_MAX_OUTLIER_PASSES):
        is_inlier = _find_inliers(fit_method(as_dense_table(X), _OUTLIER_K, context, n_init=1))
        if is_inlier.all():
            break
        X = X[is_inlier]
    return X


def _remove_skew(X: Doubles) -> Doubles:
    """Symmetrize each column with a shifted logarithm, so that a long tail is not a cluster."""
    X = X[:, np.ptp(X, axis=0) > 0]
    stds = X.std(axis=0)
    X = (X - X.mean(axis=0)) / stds
    X *= np.where((X * X * X).mean(axis=0) < 0, -1, 1)
    X -= X.min(axis=0)
    log_shift = np.full(X.shape[1], 1.0)
    for step in 4.0 / 2 ** np.arange(8):  # Bisection: the skewness increases with the shift.
        logs = np.log(X + np.exp(log_shift))
        logs -= logs.mean(axis=0)
        log_shift -= step * np.sign((logs * logs * logs).mean(axis=0))
    return np.asarray(logs * (stds / logs.std(axis=0)))


def _has_significant_gap(
    X: Doubles, k_values: list[int], rng: "np.random.Generator", context: ExecutionContext
) -> bool:
    """Test the gap statistic at each k, in standard deviations of the reference samples.

    The reference distribution is uniform, with the variances of the principal components. With a
    bounding box, whose proportions differ by chance, correlated columns would be significant.
    """
    u, singular_values, _ = np.linalg.svd(X, full_matrices=False)
    components = (u * singular_values)[:, singular_values > _RANK_TOLERANCE * singular_values[0]]
    X = _remove_skew(components[:, :_GAP_MAX_COMPONENTS])
    half_widths = math.sqrt(3) * X.std(axis=0)

    def fit_rows(rows: Doubles, k: int) -> KMeansResult:
        return fit_method(as_dense_table(rows), k, context, n_init=1)

    def compute_log_inertia(fit: KMeansResult) -> float:
        return math.log(fit.inertia / fit.total_ss)

    for k in k_values:
        if not _find_inliers(fit := fit_rows(X, k)).all():
            continue  # Isolating the rows of a heavy tail also lowers the inertia.
        observed, simulated = compute_log_inertia(fit), np.empty(0)
        for n_references, (lower, upper) in _GAP_BOUNDS.items():
            references = half_widths * rng.uniform(-1, 1, (n_references - len(simulated), *X.shape))
            simulated = np.append(
                simulated, [compute_log_inertia(fit_rows(rows, k)) for rows in references]
            )
            gap, deviation = simulated.mean() - observed, simulated.std(ddof=1)
            if gap > upper * deviation:
                return True
            if gap <= lower * deviation:
                break
    return False


def _has_significant_dip(X: Doubles, k: int, context: ExecutionContext) -> bool:
    """Whether a density dip separates some k-means clusters from all the others, or most pairs."""
    fit = fit_method(as_dense_table(X), k, context, n_init=1)
    bins = [_bin_projections(X[fit.labels == label], label, fit.centers) for label in range(k)]
    histograms = np.array(bins)
    pair_histograms = histograms + histograms.transpose(1, 0, 2)[..., ::-1]
    if X.shape[1] <= _POOLED_MAX_COLUMNS and _pool_dips(pair_histograms) > _POOLED_THRESHOLD:
        return True
    dips = _compute_dips(pair_histograms)
    # Small clusters cannot have a significant dip. Two clusters also count as separated if all rows
    # of each are in the two bins next to its center.
    n_central = histograms[..., _DIP_OUTER_BINS - 1 : _DIP_OUTER_BINS + 1].sum(axis=-1)
    sizes = fit.sizes[:, np.newaxis]
    is_compact = (n_central == sizes) & (sizes >= _MIN_CLUSTER_SIZE)
    dips[is_compact & is_compact.T] = np.inf
    for via in range(k):  # Floyd-Warshall, for the minimax path between each two clusters.
        dips = np.minimum(dips, np.maximum.outer(dips[via], dips[via]))
    return bool(dips[~np.eye(k, dtype=bool)].max() > 1 + math.log10(len(X)))


def _pool_dips(histograms: NDArray[np.intp]) -> float:
    """Return the Poisson z-score of the sum of each cluster's weakest dip."""
    k, window = len(histograms), np.array([1, 3, 3, 1])
    at_means, at_midpoints, at_others = (histograms.reshape(k, k, 3, 4) @ window).transpose(2, 0, 1)
    peaks = np.minimum(at_means, at_others)
    ratios = (at_midpoints + 3) / (peaks + 3)
    np.fill_diagonal(ratios, 0)
    is_weakest = np.arange(k) == ratios.argmax(axis=1, keepdims=True)
    pairs = np.triu(is_weakest | is_weakest.T)
    variance = (peaks + at_midpoints)[pairs].sum() * (window @ window) / window.sum()
    return float((peaks - at_midpoints)[pairs].sum() / math.sqrt(variance + 9))


def _bin_projections(rows: Doubles, label: int, centers: Floats) -> NDArray[np.intp]:
    """Return (k, n_bins) histograms of `rows` on the lines from their center to `centers`."""
    offsets, directions = rows - centers[label], centers - centers[label]
    dots, squared_norms = offsets @ directions.T, (offsets**2).sum(axis=1, keepdims=True)
    shift = 1 / max(len(rows) - 1, 1)
    positions = project_leaving_one_out(dots, squared_norms, (directions**2).sum(axis=1), shift)
    bins = np.floor(positions * _DIP_INNER_BINS + _DIP_OUTER_BINS)[..., np.newaxis]
    return np.asarray((bins == np.arange(_DIP_INNER_BINS + 2 * _DIP_OUTER_BINS)).sum(axis=0))


def _compute_dips(histograms: NDArray[np.intp]) -> Doubles:
    """Return each histogram's largest dip below the peaks on both sides, as a Poisson z-score."""
    dips = []
    for window_size in _DIP_WINDOW_SIZES:
        sums = np.lib.stride_tricks.sliding_window_view(histograms, window_size, -1).sum(axis=-1)
        left_peaks = np.maximum.accumulate(sums, axis=-1)
        right_peaks = np.maximum.accumulate(sums[..., ::-1], axis=-1)[..., ::-1]
        peaks = np.minimum(left_peaks, right_peaks)
        dips.append(((peaks - sums) / np.sqrt(peaks + sums + 1)).max(axis=-1))
    return np.asarray(np.max(dips, axis=0))
