"""The indices for which R's NbClust 3.0.1 differs from the definitions, to reproduce its output.

The reference is Charrad, Ghazzali, Boiteau and Niknafs (2014). NbClust's gap statistic is not
reproduced: its reference samples all lie on one diagonal of the bounding box.
"""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._data.table import Doubles
from ..._runtime.interruption import decompose_interruptibly
from . import centroids, pairwise, ranks, scatter, splits
from .definitions import RECOMMENDED
from .partitions import Partition, PartitionSet, UndefinedError, cache_per_partition
from .rules import IndexValues, make_test_rule, select_frey


def _compute_mean_factor(partitions: PartitionSet) -> Doubles:
    """Return the row vector v with XᵀX = T + vᵀv. NbClust uses XᵀX in place of T."""
    return np.asarray(partitions[1].means * partitions.scale * math.sqrt(partitions.n_rows))


def _compute_uncentered_ss(partitions: PartitionSet) -> float:
    """Return tr XᵀX."""
    return partitions[1].within_ss + float((_compute_mean_factor(partitions) ** 2).sum())


def _compute_uncentered_factor(partition: Partition) -> Doubles:
    """Return F with XᵀX − W = FᵀF."""
    mean_factor = _compute_mean_factor(partition.partition_set)
    return np.vstack([scatter.compute_between_factor(partition), mean_factor])


def _compute_hartigan(partition: Partition) -> float:
    """Uses the factor n − k in place of n − k − 1."""
    return scatter.compute_relative_decrease(partition) * (partition.n_rows - partition.k)


def _compute_ccc(partition: Partition) -> float:
    """Uses XᵀX, and compares every axis with the edge of the p-dimensional hypercubes."""
    partitions, k = partition.partition_set, partition.k
    mean_factor = _compute_mean_factor(partitions)
    scatter.compute_manova(partitions[1])  # Raises UndefinedError if T is singular.
    gram_matrix = partitions[1].compute_within_scatter() + mean_factor.T @ mean_factor
    stds = np.sqrt(
        decompose_interruptibly(np.linalg.eigvalsh, gram_matrix)[::-1] / (partition.n_rows - 1)
    )
    q = min(k - 1, int(np.count_nonzero(stds >= scatter.compute_cube_edges(stds, k)[-1])))
    return scatter.evaluate_ccc_formula(partition, stds, q, _compute_uncentered_ss(partitions))


def _compute_scott(partition: Partition) -> float:
    """n ln(det XᵀX / det W)."""
    manova = scatter.ManovaStatistics.from_factor(partition, _compute_uncentered_factor(partition))
    return partition.n_rows * manova.log_det_ratio


def _compute_friedman(partition: Partition) -> float:
    """The dot product of the diagonals of W⁻¹ and XᵀX − W."""
    inverse_diagonal = (scatter.compute_whitening(partition)[0] ** 2).sum(axis=1)
    between_diagonal = (_compute_uncentered_factor(partition) ** 2).sum(axis=0)
    return float((inverse_diagonal * between_diagonal).sum())


def _compute_rubin(partition: Partition) -> float:
    """tr XᵀX / tr W."""
    return _compute_uncentered_ss(partition.partition_set) / partition.within_ss


def _compute_trcovw(partition: Partition) -> float:
    """The sum of the sample variances of the columns of W."""
    if partition.n_columns == 1:
        raise UndefinedError("X must have at least two columns")
    return float(partition.compute_within_scatter().var(axis=0, ddof=1).sum())


def _compute_silhouette(partition: Partition) -> float:
    """The row of a singleton cluster has silhouette 1 in place of 0."""
    n_singletons = int(np.count_nonzero(partition.sizes == 1))
    return pairwise.compute_silhouette(partition) + n_singletons / partition.n_rows


def _compute_mcclain(partition: Partition) -> float:
    """Divides by the pair counts twice."""
    totals = pairwise.compute_pair_totals(partition)
    return pairwise.compute_mcclain(partition) * totals.n_between / totals.n_within


def _compute_cindex(partition: Partition) -> float:
    """The mean within-cluster distance, scaled to the range of the within-cluster distances."""
    low, high = partition.pair_sums.min_within, partition.pair_sums.max_within
    if partition.sizes.min() == 1:  # A singleton cluster contributes a distance of 1.
        unit_distance = math.ldexp(1, -partition.partition_set.space.exponent)
        low, high = min(low, unit_distance), max(high, unit_distance)
    return (pairwise.compute_pair_totals(partition).within_mean - low) / (high - low)


def _compute_gplus(partition: Partition) -> float:
    """Divides by the number of distances in place of the number of pairs of distances."""
    return ranks.count_concordances(partition)[1] / ranks.compute_rank_totals(partition).n_pairs


def _compute_tau(partition: Partition) -> float:
    """(s⁺ − s⁻) / √(N (N − ties)) for N distances, with 32-bit counts."""
    n_concordant, n_discordant = ranks.count_concordances(partition)
    totals = ranks.compute_rank_totals(partition)
    n_comparisons = totals.n_within * totals.n_between
    if n_comparisons >= 2**31:
        raise UndefinedError("NbClust's count of comparisons overflows")
    n_ties = n_comparisons - n_concordant - n_discordant
    if n_ties > totals.n_pairs:
        raise UndefinedError("too many distances are tied")
    return (n_concordant - n_discordant) / math.sqrt(totals.n_pairs * (totals.n_pairs - n_ties))


def _compute_hubert(partition: Partition) -> float:
    """Uses the means and column variances of the full n × n matrices, with their diagonals."""
    center_distances, sums = partition.compute_center_distances(), partition.pair_sums
    n, sizes, n_pairs = len(sums.labels), sums.sizes, math.comb(len(sums.labels), 2)
    row_means, center_means = sums.row_sums / n, center_distances @ sizes / n
    row_norm = float(np.linalg.norm(sums.row_squared_sums / n - row_means**2))
    center_norm = math.sqrt(sizes @ (center_distances**2 @ sizes / n - center_means**2) ** 2)
    mean_product = row_means.mean() * (sizes @ center_means) / n
    product_sum = (sums.cluster_pair_sums * center_distances).sum() / 2
    return float(product_sum - (n**2 - n_pairs) * mean_product) / (n_pairs * row_norm * center_norm)


def _compute_cluster_ss(partition: Partition, cluster: int) -> float:
    """For a singleton cluster, NbClust uses the sum of squares of the row about its own mean."""
    if partition.sizes[cluster] > 1:
        return float(partition.cluster_ss[cluster])
    row = partition.means[cluster] * partition.partition_set.scale
    return float(row.var()) * partition.n_columns


@cache_per_partition
def _infer_split(partition: Partition) -> splits.Split:
    """Infer a split from the cluster sizes and label order, even if k + 1 is not nested in k."""
    next_partition = partition.partition_set[partition.k + 1]
    parent = int(np.argmax(np.append(partition.sizes, 0) != next_partition.sizes))
    mismatches = np.flatnonzero(next_partition.sizes[1:] != partition.sizes)
    children = [parent, int(mismatches[-1]) + 1 if len(mismatches) else 0]
    return splits.Split(
        int(partition.sizes[parent]),
        int(next_partition.sizes[children].sum()),
        _compute_cluster_ss(partition, parent),
        sum(_compute_cluster_ss(next_partition, child) for child in children),
        partition.n_columns,
    )


def _compute_beale(split: splits.Split) -> float:
    """Divides by f (2^(2/p) − 1) in place of f 2^(2/p) − 1, where f is `beale_factor`."""
    if split.parent_size == 2:  # R divides by an infinite f.
        return 0.0
    return split.relative_decrease / (split.beale_factor * (math.pow(2, 2 / split.n_columns) - 1))


def _select_none(_index: IndexValues) -> int:
    raise UndefinedError("NbClust plots this index but does not select a k from it")


# The fields of each Index that differ from those in RECOMMENDED.
_OVERRIDES: dict[str, dict[str, Any]] = {
    "hartigan": {"formula": _compute_hartigan},
    "ccc": {"formula": _compute_ccc},
    "scott": {"formula": _compute_scott},
    "trcovw": {"formula": _compute_trcovw, "unit": 4},
    "friedman": {"formula": _compute_friedman},
    "rubin": {"formula": _compute_rubin},
    "cindex": {"formula": _compute_cindex},
    "db": {"formula": partial(centroids.compute_davies_bouldin, coincident_similarity=0)},
    "silhouette": {"formula": _compute_silhouette},
    "duda": {
        "formula": lambda partition: splits.compute_duda(_infer_split(partition)),
        "critical_formula": lambda partition: splits.compute_duda_critical(_infer_split(partition)),
        "rule": make_test_rule(operator.ge, skip_undefined=True),
    },
    "pseudot2": {
        "formula": lambda partition: splits.compute_pseudot2(_infer_split(partition)),
        "critical_formula": lambda p: splits.compute_pseudot2_critical(_infer_split(p)),
        "rule": make_test_rule(operator.le, skip_undefined=True),
    },
    "beale": {
        "formula": lambda partition: _compute_beale(_infer_split(partition)),
        "critical_formula": lambda p: splits.compute_beale_p_value(_infer_split(p), _compute_beale),
        "rule": make_test_rule(splits.passes_beale_test, skip_undefined=True),
    },
    "frey": {
        "formula": partial(splits.compute_frey, require_nested=False),
        "rule": partial(select_frey, skip_undefined=True),
    },
    "mcclain": {"formula": _compute_mcclain},
    "gplus": {"formula": _compute_gplus},
    "tau": {"formula": _compute_tau},
    "hubert": {
        "formula": _compute_hubert,
        "rule": _select_none,
        "unit": lambda partitions: -partitions.exponent - partitions.space.exponent,
    },
    "dindex": {"rule": _select_none},
}

NBCLUST = {name: replace(index, **_OVERRIDES.get(name, {})) for name, index in RECOMMENDED.items()}
