"""The statistics, description, rule and typical rows of each cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._data.labels import encode_labels
from ._profiling.columns import Columns, read_columns
from ._profiling.descriptions import compute_contrasts, describe_clusters, discount_missing
from ._profiling.rules import Condition, find_rules, format_conditions
from ._profiling.sample import RowSample, find_typical_rows, preselect_columns, sample_rows
from ._profiling.statistics import (
    QUANTILE_NAMES,
    compute_statistics,
    count_levels,
    find_small_clusters,
    group_rows,
    select_distinctive,
)
from ._runtime.float_environment import use_default_float_environment
from ._standardize import Standardized
from ._utils.text import format_choices, format_percent, format_table, format_value, to_frame

Names = Sequence[str] | Mapping[Any, str] | None

MAX_DESCRIBED_COLUMNS = 40  # Descriptions, rules and typical rows use the most distinctive ones.
_MAX_RULE_CLUSTERS = 100
_MIN_TRAIT_DEVIATION = 0.5  # In standard deviations from the global mean.
_MAX_TRAITS = 3
_MIN_OUTLIER_DEVIATION = 2.5
_MIN_SHARE = -0.05
_MAX_PRINTED_CLUSTERS = 50
_MAX_PRINTED_COLUMNS = 12


@dataclass(frozen=True)
class Rule:
    """A conjunction of conditions that approximately selects the rows of one cluster."""

    conditions: tuple[Condition, ...]  # (column, operator, value), with ">=", "<", "==" or "!=".
    precision: float  # The fraction of the selected rows that are in the cluster.
    coverage: float  # The fraction of the cluster's rows that are selected.

    @property
    def text(self) -> str:
        return format_conditions(self.conditions)

    def __str__(self) -> str:
        precision, coverage = format_percent(self.precision), format_percent(self.coverage)
        return f"{self.text} (precision {precision}, coverage {coverage})"


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """The result of `profile`: summary statistics of each cluster.

    Attributes
    ----------
    clusters : array of shape (n_clusters,)
        The distinct labels, sorted.
    columns : tuple of length n_features
        The names of the numeric and boolean columns.
    sizes : array of shape (n_clusters,)
        The number of rows in each cluster.
    means : array of shape (n_clusters, n_features)
        The cluster means, in the original units.
    overall : array of shape (n_features,)
        The mean of all rows, in the original units.
    deviations : array of shape (n_clusters, n_features)
        `means` minus `overall`, in standard deviations of each column.
    names : tuple of str or None
        The name of each cluster, if `names` was given.
    counts : array of shape (n_clusters, n_features)
        The number of values that are not missing. All statistics ignore missing values.
    quantiles : array of shape (5, n_clusters, n_features)
        The minimum, lower quartile, median, upper quartile and maximum, in the original units.
    overall_quantiles : array of shape (5, n_features)
        The same five quantiles for all rows together.
    ranks : array of shape (n_clusters, n_features)
        The mean rank of a cluster's values among all rows, as a fraction from 0 to 1. A value near
        1 means that the cluster has the highest values. It is accurate to about 0.02.
    is_binary : array of shape (n_features,)
        Whether a column's values are 0 and 1, so that its mean is a rate.
    categories : dict of column to dict of level to array of shape (n_clusters,)
        For each text column and each of its levels (distinct values), the number of rows in each
        cluster. The most frequent level is first, and levels after the first 100 are merged into
        "(other)".
    other : Profile or None
        The profile of the columns that were passed to `profile` as `other_columns`.
    _sample : object
        For internal use: a copy of at most about 100,000 rows, for `rules` and `typical_rows`. It
        is not pickled.

    Examples
    --------
    >>> result = profile([[1, 5], [3, 7], [11, 5], [13, 7]], ["a", "a", "b", "b"])
    >>> result.descriptions
    ['low x0', 'high x0']
    """

    clusters: NDArray[Any]
    columns: tuple[Any, ...]
    sizes: NDArray[np.intp]
    means: NDArray[np.float64]
    overall: NDArray[np.float64]
    deviations: NDArray[np.float64]
    # These are None in a pickle of version 0.1.0.
    names: tuple[str, ...] | None = None
    counts: NDArray[np.intp] | None = None
    quantiles: NDArray[np.float64] | None = None
    overall_quantiles: NDArray[np.float64] | None = None
    ranks: NDArray[np.float64] | None = None
    is_binary: NDArray[np.bool_] | None = None
    categories: dict[Any, dict[Any, NDArray[np.intp]]] | None = None
    other: "Profile | None" = None
    _sample: RowSample | None = None

    @property
    def medians(self) -> NDArray[np.float64] | None:
        """array of shape (n_clusters, n_features): The medians, in the original units."""
        return None if self.quantiles is None else self.quantiles[2]

    @property
    def quartiles(self) -> NDArray[np.float64] | None:
        """array of shape (2, n_clusters, n_features): The lower and the upper quartiles."""
        return None if self.quantiles is None else self.quantiles[1::2]

    @property
    def shares(self) -> NDArray[np.float64] | None:
        """array of shape (n_clusters, n_features): Each cluster's fraction of a column's sum.

        For a column of revenue, this is each cluster's share of the revenue. It is NaN for a column
        whose values cannot be added up in this way. The sum must be positive, the lower quartile
        must not be negative, and no cluster's sum may be below −5% of the total, which allows for a
        few negative values such as refunds.
        """
        if self.counts is None or self.overall_quantiles is None:
            return None
        sums = np.nan_to_num(self.means) * self.counts
        totals = sums.sum(axis=0)
        is_amount = (totals > 0) & (self.overall_quantiles[1] >= 0)
        is_amount &= sums.min(axis=0) >= _MIN_SHARE * totals
        return np.asarray(sums / np.where(is_amount, totals, np.nan))

    @property
    def contrasts(self) -> NDArray[np.float64]:
        """array of shape (n_clusters, n_features): A cluster's difference from the other rows.

        The unit is standard deviations. Unlike `deviations`, it is based on ranks, so that a few
        extreme values in a column do not hide the differences between the other rows.
        """
        by_mean = compute_contrasts(self.deviations, None, self.sizes)
        by_rank = compute_contrasts(self.deviations, self.ranks, self.sizes)
        contrasts = np.where(self._binary_mask, by_mean, by_rank)
        if self.counts is None:
            return contrasts
        return discount_missing(contrasts, self.counts, self.sizes)

    @property
    def traits(self) -> dict[Any, list[tuple[Any, float]]]:
        """dict: For each label, the columns in which the cluster differs most from all rows.

        Each value is a list of up to three (column, deviation) pairs. Only columns whose mean is at
        least 0.5 standard deviations from the overall mean are included.
        """
        traits = {}
        for cluster, deviations in zip(self.clusters.tolist(), self.deviations, strict=True):
            indices = np.argsort(-np.abs(deviations), kind="stable")[:_MAX_TRAITS]
            indices = indices[np.abs(deviations[indices]) >= _MIN_TRAIT_DEVIATION]
            traits[cluster] = [(self.columns[index], float(deviations[index])) for index in indices]
        return traits

    @cached_property
    def descriptions(self) -> list[str]:
        """list of str: A phrase that describes each cluster, such as "high age, low income"."""
        return [
            text or "near the overall median" for text in describe_profile(self, breaks_ties=True)
        ]

    @cached_property
    def rules(self) -> list[Rule]:
        """list of Rule: For each cluster, a simple rule that approximately selects its rows.

        A rule has `conditions` on the columns and their `text`. Its `precision` is the fraction of
        the selected rows that are in the cluster, and its `coverage` is the fraction of the cluster
        that is selected. The list is empty if there are more than 100 clusters.
        """
        if self._sample is None or len(self.clusters) > _MAX_RULE_CLUSTERS:
            return []
        is_binary = self._binary_mask[self.select_distinctive_columns(MAX_DESCRIBED_COLUMNS)]
        return [Rule(*fields) for fields in find_rules(self._sample, is_binary)]

    @cached_property
    def typical_rows(self) -> list[list[int]]:
        """list of list of int: For each cluster, the indices of the rows nearest to its medians."""
        if self._sample is None or self.medians is None or self.overall_quantiles is None:
            return []
        shown = self.select_distinctive_columns(MAX_DESCRIBED_COLUMNS)
        low, lower, _, upper, high = self.overall_quantiles[:, shown]
        scales = np.where(upper > lower, upper - lower, high - low)
        return find_typical_rows(self._sample, self.medians[:, shown], scales)

    @property
    def outlier_clusters(self) -> list[Any]:
        """list: The labels of the clusters that consist of a few rows with extreme values."""
        is_small = find_small_clusters(self.sizes)
        deviations = np.abs(self.deviations[:, ~self._binary_mask]).max(axis=1, initial=0)
        return list(self.clusters[is_small & (deviations >= _MIN_OUTLIER_DEVIATION)].tolist())

    @property
    def _binary_mask(self) -> NDArray[np.bool_]:
        return np.zeros(len(self.columns), bool) if self.is_binary is None else self.is_binary

    def __getstate__(self) -> dict[str, Any]:
        results = {"rules": self.rules, "typical_rows": self.typical_rows}
        return vars(self) | results | {"_sample": None}  # A pickle must not contain the rows.

    def select_distinctive_columns(self, count: int) -> list[int]:
        """Select the columns that differ most between the clusters.

        Columns are ranked by their between-cluster sum of squares, in standardized units.

        Parameters
        ----------
        count : int
            The maximum number of columns.

        Returns
        -------
        list of int
            The column indices, in ascending order.

        Examples
        --------
        >>> result = profile([[1, 5], [3, 7], [11, 5], [13, 7]], ["a", "a", "b", "b"])
        >>> result.select_distinctive_columns(1)
        [0]
        """
        return select_distinctive(self.deviations, self.sizes, count)

    def to_frame(self, statistic: str = "mean") -> Any:
        """Convert `sizes` and one statistic of the numeric columns to a data frame.

        Parameters
        ----------
        statistic : {"mean", "min", "q1", "median", "q3", "max", "share"}, default="mean"
            The statistic. "q1" and "q3" are the quartiles, and "share" is `shares`.

        Returns
        -------
        pandas.DataFrame
            One row for each cluster, with its size and then the statistic of each column.

        Examples
        --------
        >>> result = profile([[1, 5], [3, 7], [11, 5], [13, 7]], ["a", "a", "b", "b"])
        >>> result.to_frame().loc["b"].tolist()
        [2.0, 12.0, 6.0]
        """
        tables = {"mean": self.means}
        if self.quantiles is not None and self.shares is not None:
            tables |= dict(zip(QUANTILE_NAMES, self.quantiles, strict=True), share=self.shares)
        if statistic not in tables:
            raise ValueError(f"statistic must be {format_choices(tables)}, got {statistic!r}")
        index = self.names or self.clusters.tolist()
        frame = to_frame(dict(enumerate(tables[statistic].T)), index, "cluster")
        frame.columns = list(self.columns)
        frame.insert(0, "size", self.sizes, allow_duplicates=True)
        return frame

    def __repr__(self) -> str:
        columns = self.select_distinctive_columns(_MAX_PRINTED_COLUMNS)
        clusters = (self.names or self.clusters.tolist())[:_MAX_PRINTED_CLUSTERS]
        rows = [[label, self.sizes[i], *self.means[i, columns]] for i, label in enumerate(clusters)]
        rows.append(["all", self.sizes.sum(), *self.overall[columns]])
        caption = "The size of each cluster" + ", and the mean of each column" * bool(columns)
        header = ["cluster", "size", *(self.columns[i] for i in columns)]
        lines = [f"{caption}:", format_table(header, rows)]
        if (len(clusters), len(columns)) != self.means.shape:
            lines.append("... of {} clusters and {} columns".format(*self.means.shape))
        pairs = zip(clusters, self.descriptions, strict=False)
        return "\n".join([*lines, "", *(f"{format_value(label)}: {text}" for label, text in pairs)])


def describe_profile(profile: Profile, *, breaks_ties: bool) -> list[str]:
    """Return each cluster's traits as text, which is empty if it has none."""
    shown = profile.select_distinctive_columns(MAX_DESCRIBED_COLUMNS)
    is_binary = profile._binary_mask
    medians = profile.means if profile.medians is None else profile.medians
    return describe_clusters(
        [profile.columns[index] for index in shown],
        profile.sizes,
        profile.contrasts[:, shown],
        profile.deviations[:, shown],
        np.where(is_binary, profile.means, medians)[:, shown],
        is_binary[shown],
        profile.categories or {},
        breaks_ties,
    )


@use_default_float_environment
def profile(
    X: Any,
    labels: Any,
    *,
    other_columns: Any = None,
    names: Names = None,
    n_threads: int | None = None,
) -> Profile:
    """Describe each cluster: its size, means, quartiles, levels, a rule and typical rows.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features), or Standardized
        The columns that were clustered. A frame may have text and boolean columns, and any value
        may be missing. For the result of `standardize`, statistics are in the original units.
    labels : array of shape (n_samples,)
        The cluster of each row, as values of any type.
    other_columns : array or data frame with n_samples rows, optional
        Columns that were not clustered, such as an outcome. They are summarized in
        `Profile.other`. Dates, lists, and text in which most values are distinct are omitted.
    names : sequence of str, or mapping from label to str, optional
        The name of each cluster. A sequence has one name for each distinct label, in sorted order.
        If it is longer, as when some clusters of a model have no rows, label ``i`` gets
        ``names[i]``.
    n_threads : int, optional
        The number of threads. By default, all CPUs that the process may use.

    Returns
    -------
    Profile
        The statistics of each cluster.

    Examples
    --------
    >>> result = profile([[1, 5], [3, 7], [11, 5], [13, 7]], ["a", "a", "b", "b"])
    >>> result.medians.tolist()
    [[2.0, 6.0], [12.0, 6.0]]
    >>> print(result.rules[1])
    x0 at least 7 (precision 100%, coverage 100%)
    """
    columns = read_columns(X, "X")
    if isinstance(X, Standardized):
        columns = replace(columns, scaling=X.scaling)
    result = compute_profile(columns, labels, names, n_threads)
    return replace(result, other=profile_other_columns(other_columns, labels, names, n_threads))


def profile_other_columns(
    X: Any, labels: Any, names: Names, n_threads: int | None, max_columns: int | None = None
) -> Profile | None:
    """Return None if `X` has no numbers and no categories."""
    if X is None:
        return None
    columns = read_columns(X, "other_columns", skip_unusable=True)
    if not columns.names and not columns.categories:
        return None
    if columns.n_rows != len(labels):
        raise ValueError(f"other_columns has {columns.n_rows} rows, but X has {len(labels)}")
    return compute_profile(columns, labels, names, n_threads, max_columns)


@use_default_float_environment
def compute_profile(
    columns: Columns,
    labels: Any,
    names: Names,
    n_threads: int | None,
    max_columns: int | None = None,
) -> Profile:
    """With `max_columns`, a sample selects that many numeric columns, and the rest are omitted."""
    encoded, clusters = encode_labels(labels, columns.n_rows)
    cluster_names, grouping = _resolve_names(names, clusters), group_rows(encoded)
    if max_columns is not None and len(columns.names) > max_columns:
        columns = columns.select(preselect_columns(columns, grouping, max_columns, n_threads))
    statistics = compute_statistics(columns, grouping, n_threads)
    overall_quantiles = columns.to_original_units(statistics.overall_quantiles)
    described = select_distinctive(statistics.deviations, grouping.sizes, MAX_DESCRIBED_COLUMNS)
    return Profile(
        clusters,
        columns.names,
        grouping.sizes,
        columns.to_original_units(statistics.means),
        statistics.overall_means if columns.scaling is None else columns.scaling.mean,
        statistics.deviations,
        names=cluster_names,
        counts=statistics.counts,
        quantiles=columns.to_original_units(statistics.quantiles),
        overall_quantiles=overall_quantiles,
        ranks=statistics.ranks,
        is_binary=statistics.has_two_values & (overall_quantiles[::4].T == [0, 1]).all(axis=1),
        categories={c.name: count_levels(c, grouping) for c in columns.categories},
        _sample=sample_rows(columns, described, grouping, n_threads),
    )


def _resolve_names(names: Names, clusters: NDArray[Any]) -> tuple[str, ...] | None:
    if names is None:
        return None
    if isinstance(names, str):
        raise TypeError(f"names must be a sequence or a mapping of strings, got {names!r}")
    if not isinstance(names, Mapping):
        if len(names) == len(clusters):
            return tuple(map(str, names))
        names = dict(enumerate(names))
    if unnamed := [label for label in clusters.tolist() if label not in names]:
        raise ValueError(f"names has {len(names)} entries, and none for cluster {unnamed[0]!r}")
    return tuple(str(names[label]) for label in clusters.tolist())
