"""The columns that a writer adds to the input rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.table import Doubles, Labels
from .._io.memory_map import release_pages


@dataclass(frozen=True)
class AddedColumns:
    """Arrays with one row for each input row. An excluded row has −1 and NaN."""

    cluster: Labels
    cluster_distance: Doubles | None = None
    cluster_silhouette: Doubles | None = None
    nearest_cluster: Labels | None = None  # Of shape (n_rows, n_centers), like nearest_distance.
    nearest_distance: Doubles | None = None
    names: tuple[str, ...] | None = None  # One for each cluster.

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def copy_rows(self, first_row: int, n_rows: int) -> "AddedColumns":
        """Copy consecutive rows, and release the pages of memory-mapped arrays."""
        copies: dict[str, Any] = {}
        for name, array in self.arrays.items():
            copies[name] = np.array(array[first_row : first_row + n_rows])
            release_pages(array)
        return AddedColumns(**copies)

    def to_flat_columns(self) -> dict[str, NDArray[Any]]:
        """Return one-dimensional arrays by column name: a pair for each nearest center."""
        columns = {name: array for name, array in self.arrays.items() if array.ndim == 1}
        if self.nearest_cluster is not None and self.nearest_distance is not None:
            for index in range(self.nearest_cluster.shape[1]):
                columns[f"nearest_{index + 1}_cluster"] = self.nearest_cluster[:, index]
                columns[f"nearest_{index + 1}_distance"] = self.nearest_distance[:, index]
        return columns
