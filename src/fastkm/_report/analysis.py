"""The statistics that require the rows in memory: profiles, silhouettes and comparisons."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._compare import Comparison, Entry
from .._crosstab import CrossTable, crosstab
from .._data.labels import encode_labels, sample_by_cluster
from .._data.table import Doubles, Labels, Table
from .._io.memory_map import release_pages
from .._model import Model
from .._pairwise.metric_space import make_metric_space
from .._pairwise.sums import PairSums, sum_pairs
from .._profile import MAX_DESCRIBED_COLUMNS, Profile, compute_profile, profile_other_columns
from .._profiling.columns import read_columns
from .._runtime.context import ExecutionContext, RandomStream
from .._selection.stability import estimate_stability
from .._stability import Stability
from .._tabular.input_table import InputTable
from .._validity.indices.partitions import MAX_PAIR_ROWS
from .._vote import Vote
from .cluster_order import relabel_by_size
from .frames import decode_levels, read_other_columns

_SILHOUETTE_SAMPLE_ROWS = 20_000
MAX_SILHOUETTE_CLUSTERS = 1_000  # With more, a useful sample takes far longer than the fit.
_MAX_SUMMARY_COLUMNS = 2 * MAX_DESCRIBED_COLUMNS  # With a margin, because a sample selects them.
_MAX_PRINTED_OTHER_VALUES = 2_000_000  # Converting more would slow down a fit that needs no report.


@dataclass(frozen=True)
class Analysis:
    rows: Table  # The clustered rows, in their original units.
    scaled_rows: Table  # In the units of the model's centers.
    labels: Labels
    model: Model
    metric: str
    p: float
    context: ExecutionContext
    table: InputTable  # The source of `rows`, with the levels that their categorical codes index.
    vote: Vote | None = None
    comparison: Comparison | None = None
    assesses_stability: bool = False  # Even without a vote.
    requires_silhouettes: bool = False  # Even with more than MAX_SILHOUETTE_CLUSTERS.

    @property
    def k(self) -> int:
        return len(self.model.centers)

    @cached_property
    def clustered_columns(self) -> Any:
        """A frame in the original units. Without categories, it is the table `rows` itself."""
        return decode_levels(self.table.rows, self.table.levels)

    @cached_property
    def other_columns(self) -> Any:
        """A frame of the other columns that can describe the clustered rows, or None."""
        return read_other_columns(self.table)

    @property
    def prints_other_columns(self) -> bool:
        """Whether the other columns are few enough for the text summary and the JSON."""
        n_columns = len(self.table.raw_columns) - len(self.table.columns)
        return n_columns * len(self.labels) <= _MAX_PRINTED_OTHER_VALUES

    @cached_property
    def descriptions(self) -> list[str]:
        """One for each cluster of `summary`. After predict, they are those of the fit."""
        if (saved := self.model.descriptions) is None:
            return self.summary.descriptions
        return [saved[cluster] for cluster in self.summary.clusters]

    @cached_property
    def input_rows(self) -> NDArray[np.intp] | None:
        """The index in the input of each of `rows`, or None if no row was excluded."""
        mask = next(self.table.iter_chunks()).mask
        return None if mask is None else np.flatnonzero(mask)

    @cached_property
    def summary(self) -> Profile:
        """The profile that is displayed, with only the most distinctive columns of a wide table.

        It has the non-empty clusters. After predict, some may be empty.
        """
        return self._compute_profile(_MAX_SUMMARY_COLUMNS)

    @cached_property
    def other_summary(self) -> Profile | None:
        return self._profile_other_columns(_MAX_SUMMARY_COLUMNS)

    @cached_property
    def profile(self) -> Profile:
        """The profile of all the columns."""
        is_wide = self.rows.n_columns > _MAX_SUMMARY_COLUMNS
        profile = self._compute_profile(None) if is_wide else self.summary
        return replace(profile, other=self._profile_other_columns(None))

    def _compute_profile(self, max_columns: int | None) -> Profile:
        release_pages(self.scaled_rows.matrix[0])  # Large tables are mapped one at a time.
        columns = replace(read_columns(self.clustered_columns, "X"), row_indices=self.input_rows)
        n_threads = self.context.n_threads
        result = compute_profile(columns, self.labels, self.model.names, n_threads, max_columns)
        release_pages(self.table.rows.matrix[0])
        return result

    def _profile_other_columns(self, max_columns: int | None) -> Profile | None:
        names, n_threads = self.model.names, self.context.n_threads
        return profile_other_columns(self.other_columns, self.labels, names, n_threads, max_columns)

    @property
    def skips_silhouettes(self) -> bool:
        """A vote or a comparison has computed as many distances already, so it never skips."""
        is_optional = self.vote is None and self.comparison is None
        return self.k > MAX_SILHOUETTE_CLUSTERS and is_optional and not self.requires_silhouettes

    @cached_property
    def pair_sums(self) -> PairSums | None:
        labels, clusters = encode_labels(self.labels)
        if self.skips_silhouettes or not 1 < len(clusters) < len(labels):
            return None
        size = len(labels) if len(labels) <= MAX_PAIR_ROWS else _SILHOUETTE_SAMPLE_ROWS
        rng = self.context.make_rng(RandomStream.SILHOUETTE_SAMPLE)
        rows = sample_by_cluster([labels], size, rng)
        space = make_metric_space(self.scaled_rows, self.metric, self.p, self.context)
        return sum_pairs(space, rows, [labels], False, self.context)[0]

    @cached_property
    def silhouette(self) -> float | None:
        sums = self.pair_sums
        return None if sums is None else sums.compute_mean_silhouette(self.summary.sizes)[0]

    @cached_property
    def cluster_silhouettes(self) -> Doubles | None:
        if (sums := self.pair_sums) is None:
            return None
        return np.bincount(sums.labels, sums.silhouette_values) / sums.sizes

    @cached_property
    def stability(self) -> Stability | None:
        """The stability of the clusters. That of a vote is reordered to match `labels`."""
        if self.vote is not None and (stability := self.vote.stability) is not None:
            labels = self.labels if stability.rows is None else self.labels[stability.rows]
            order = crosstab(labels, stability.labels).counts.argmax(axis=1)
            return replace(stability, jaccard=stability.jaccard[order], labels=labels)
        is_noise = self.vote is not None and self.vote.has_structure is False
        if not self.assesses_stability or is_noise or self.silhouette is None:
            return None
        if self.model.nearest_sizes is not None:  # The resamples are fitted without size limits.
            return None
        return estimate_stability(self.scaled_rows, self.labels, self.model.method, self.context)

    @property
    def sampling_notes(self) -> list[str]:
        if (sums := self.pair_sums) is None or len(sums.labels) == len(self.labels):
            return []
        error = sums.compute_mean_silhouette(self.summary.sizes)[1]
        sample = f"The clusters' silhouettes come from a sample of {len(sums.labels):,} rows"
        return [f"{sample}; the standard error of their mean is {error:.4f}."]

    @cached_property
    def best_alternative(self) -> tuple[Entry, Entry, CrossTable] | None:
        """The selected method, the best other one under the first metric, and their cross table."""
        if (comparison := self.comparison) is None:
            return None
        selected = comparison[self.model.method]
        alternative = next(entry for entry in comparison if entry.method != selected.method)
        has_same_k = selected.k == self.k
        labels = self.labels[comparison.rows] if has_same_k else relabel_by_size(selected.labels)
        return selected, alternative, crosstab(labels, relabel_by_size(alternative.labels))
