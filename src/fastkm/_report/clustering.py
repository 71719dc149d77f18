"""The result of the pipeline, for a table in memory or a streamed one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.table import Labels
from .._encoding import Encoding
from .._model import Model
from .._tabular.chunks import Exclusions
from .._tabular.input_table import InputTable
from .._utils.text import format_count, format_list, format_value
from .analysis import Analysis
from .cluster_order import count_labels, order_by_size
from .drift import Drift
from .sample import RowSampler

_RARE_LEVEL_NOTE = ", plus one for all rare levels"


@dataclass(frozen=True)
class Clustering:
    table: InputTable
    model: Model
    metric: str  # For scoring.
    labels: Labels  # One for each input row, with −1 for an excluded row.
    inertia: float
    exclusions: Exclusions
    fit_notes: Sequence[str] = ()
    analysis: Analysis | None = None  # None if the table is streamed.
    sample: RowSampler | None = None  # Of the fitted rows. None after predict.
    drift: Drift | None = None  # None after a fit, or if the model has no statistics.

    @property
    def is_fit(self) -> bool:
        """False after predict."""
        return self.sample is not None

    def format_clusters(self, clusters: Iterable[int]) -> list[str]:
        """Return the number of each cluster, with its name if it has one."""
        return [format_cluster(cluster, self.model.names) for cluster in clusters]

    @property
    def column_notes(self) -> list[str]:
        """The notes on the columns that were left out, transformed, encoded and weighted."""
        encoding = self.model.encoding
        return [*self.table.column_notes, *(_describe_encoding(encoding) if encoding else ())]

    @property
    def drift_warnings(self) -> list[str]:
        return self.drift.warnings if self.drift else []

    @property
    def columns(self) -> tuple[str, ...]:
        return self.model.columns or self.table.columns

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the columns of the centers."""
        return self.model.features or self.table.columns

    @cached_property
    def sizes(self) -> list[int]:
        return list(count_labels(self.labels, len(self.model.centers))[0].tolist())

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @property
    def row_summary(self) -> str:
        """The number of clustered rows, and of the excluded rows for each reason."""
        excluded = []
        n_zero_rows = self.exclusions.n_zero_rows
        if n_incomplete_rows := self.exclusions.n_incomplete_rows - n_zero_rows:
            excluded.append(f"{n_incomplete_rows:,} more with missing cells")
        if n_zero_rows:
            excluded.append(f"{format_count(n_zero_rows, 'row')} of zeros")
        if total_rows := self.exclusions.total_row_numbers:
            excluded.append(format_count(len(total_rows), "total row"))
        rows = format_count(self.n_rows, "row")
        return f"{rows} ({' and '.join(excluded)} left out)" if excluded else rows

    @property
    def row_notes(self) -> list[str]:
        is_filled = self.model.fill_values is not None
        return [*self.table.row_notes, *self.exclusions.iter_notes(self.table.columns, is_filled)]

    @property
    def notes(self) -> list[str]:
        """The notes on the rows, the scaling, the fit and the silhouettes."""
        scaling = "The columns were standardized to mean 0 and standard deviation 1."
        if not self.model.is_standardized:
            scaling = "The columns were not standardized."
        elif not self.is_fit:
            scaling = "The columns were standardized with the model's means and scales."
        sampling = self.analysis.sampling_notes if self.analysis else []
        return [*self.row_notes, scaling, *self.fit_notes, *sampling]


def format_cluster(cluster: int, names: Sequence[str] | None) -> str:
    """Append the name to the number. After a partial `rename`, a name can be just the number."""
    if names is None or names[cluster] == str(cluster):
        return str(cluster)
    return f"{cluster} ({format_value(names[cluster])})"


def _describe_encoding(encoding: Encoding) -> Iterator[str]:
    transforms = encoding.transforms
    for kind in dict.fromkeys(transform.kind for transform in transforms.values()):
        names = format_list([name for name in transforms if transforms[name].kind == kind])
        yield f"Transformed by {kind}, to reduce the influence of extreme rows: {names}."
    if categories := encoding.categories:
        counts = (
            f"{name} ({format_count(len(c.levels), 'level')}{_RARE_LEVEL_NOTE * c.has_other})"
            for name, c in categories.items()
        )
        yield f"Clustered as categories: {format_list([*counts])}."
    if weights := encoding.weights:
        yield f"Column weights: {format_list([f'{name} = {weights[name]:g}' for name in weights])}."


def renumber_clusters(
    model: Model, order: Labels, label_rows: Callable[[Model], Clustering]
) -> Clustering:
    """Reorder the centers, starting with `order`, and relabel until the sizes are decreasing."""
    # A row equidistant from two centers takes the lower index, so reordering can change the sizes.
    # Such rows move only to larger clusters, so the loop terminates.
    while True:
        model = replace(model, centers=model.centers[order])
        result = label_rows(model)
        order = order_by_size(result.labels, len(order))
        if (order == np.arange(len(order))).all():
            return result
