"""The validity indices by NbClust's names, with the formulas of the literature."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from . import centroids, gap, pairwise, ranks, rules, scatter, splits
from .partitions import Partition, PartitionSet
from .rules import make_test_rule, select_max, select_max_difference, select_min


@dataclass(frozen=True)
class Index:
    """A validity index.

    Attributes
    ----------
    formula : callable
        Computes the value for one partition, from scaled coordinates.
    rule : callable
        Selects a k from the values.
    critical_formula : callable, optional
        Computes the critical value, for an index that is a statistical test.
    unit : int or callable, default=0
        Undoes the scaling of the coordinates. An integer is the formula's degree of homogeneity:
        2 for a sum of squares. A callable returns e, and the value is multiplied by 2**e.
    needs_adjacent_k : bool, default=False
        Whether the index uses the partition at k − 1 or k + 1.
    statistic : callable, optional
        The slow, cached part of `formula`, if threads can compute it for several k concurrently.
    """

    formula: Callable[[Partition], float]
    rule: rules.Rule
    critical_formula: Callable[[Partition], float] | None = None
    unit: int | Callable[[PartitionSet], int] = 0
    needs_adjacent_k: bool = False
    statistic: Callable[[Partition], object] | None = None


RECOMMENDED = {  # The indices of variant="recommended".
    "kl": Index(scatter.compute_krzanowski_lai, select_max, needs_adjacent_k=True),
    "ch": Index(scatter.compute_calinski_harabasz, select_max),
    "hartigan": Index(scatter.compute_hartigan, select_max_difference, needs_adjacent_k=True),
    "ccc": Index(scatter.compute_ccc, select_max),
    "scott": Index(scatter.compute_scott, select_max_difference, statistic=scatter.compute_manova),
    "marriot": Index(
        scatter.compute_marriot, rules.select_max_second_difference, unit=scatter.find_marriot_unit
    ),
    "trcovw": Index(scatter.compute_trcovw, select_max_difference, unit=2),
    "tracew": Index(scatter.compute_tracew, rules.select_max_second_difference, unit=2),
    "friedman": Index(
        scatter.compute_friedman, select_max_difference, statistic=scatter.compute_manova
    ),
    "rubin": Index(
        scatter.compute_rubin, rules.select_min_second_difference, statistic=scatter.compute_manova
    ),
    "cindex": Index(ranks.compute_cindex, select_min),
    "db": Index(centroids.compute_davies_bouldin, select_min),
    "silhouette": Index(pairwise.compute_silhouette, select_max),
    "duda": Index(
        lambda partition: splits.compute_duda(splits.find_split(partition)),
        make_test_rule(operator.ge),
        lambda partition: splits.compute_duda_critical(splits.find_split(partition)),
        needs_adjacent_k=True,
    ),
    "pseudot2": Index(
        lambda partition: splits.compute_pseudot2(splits.find_testable_split(partition)),
        # The critical value is negative if the cluster is too small for a significant split.
        make_test_rule(lambda value, critical_value: value <= critical_value or critical_value < 0),
        lambda partition: splits.compute_pseudot2_critical(splits.find_split(partition)),
        needs_adjacent_k=True,
    ),
    "beale": Index(
        lambda partition: splits.compute_beale(splits.find_testable_split(partition)),
        make_test_rule(splits.passes_beale_test),
        lambda partition: splits.compute_beale_p_value(splits.find_testable_split(partition)),
        needs_adjacent_k=True,
    ),
    "ratkowsky": Index(scatter.compute_ratkowsky, select_max),
    "ball": Index(scatter.compute_ball, select_max_difference, unit=2),
    "ptbiserial": Index(pairwise.compute_point_biserial, select_max),
    "gap": Index(
        gap.compute_gap,
        make_test_rule(lambda _, critical_value: critical_value >= 0),
        gap.compute_gap_critical,
        needs_adjacent_k=True,
    ),
    "frey": Index(splits.compute_frey, rules.select_frey, needs_adjacent_k=True),
    "mcclain": Index(pairwise.compute_mcclain, select_min),
    "gamma": Index(ranks.compute_gamma, select_max),
    "gplus": Index(ranks.compute_gplus, select_min),
    "tau": Index(ranks.compute_tau, select_max),
    "dunn": Index(pairwise.compute_dunn, rules.select_dunn),
    "hubert": Index(pairwise.compute_hubert, rules.select_min_second_difference),
    "sdindex": Index(centroids.compute_sdindex, select_min, unit=-1),
    "dindex": Index(centroids.compute_dindex, rules.select_max_second_difference, unit=1),
    "sdbw": Index(centroids.compute_sdbw, select_min, statistic=centroids.compute_sdbw),
}

DEFAULT_NAMES = [name for name in RECOMMENDED if name not in ("gap", "gamma", "gplus", "tau")]
