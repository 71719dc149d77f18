"""The results of a batch of fits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._data.table import Doubles, Floats, Labels
from ._result import KMeansResult
from ._utils.text import format_count


class FailedFitWarning(UserWarning):
    """Warns that some fits of `kmeans_batch` failed. `KMeansBatch.errors` has the causes.

    Examples
    --------
    >>> import warnings, fastkm
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     batch = fastkm.kmeans_batch([[[1], [2]], [[9]]], 2)
    >>> caught[0].category.__name__, list(batch.errors)
    ('FailedFitWarning', [1])
    """


@dataclass(frozen=True, eq=False, repr=False)
class KMeansBatch(Sequence[KMeansResult | None]):
    """The result of `kmeans_batch`: a sequence with one `KMeansResult` for each fit.

    ``batch[i]`` is the result at position i, and ``batch.get_result(group)`` is the result of a
    group. Both are None if the fit failed. The attributes hold the same values for all fits at
    once. After ``compute_labels=False``, `labels`, `sizes`, `within_ss`, `inertia` and
    `between_ss` are None.

    Attributes
    ----------
    centers : ndarray of shape (n_fits, n_clusters, n_features)
        The cluster centers. They are float32 if all input is float32, and NaN for a failed fit.
    labels : int32 ndarray, or list of them
        The cluster of each row within its own fit, or -1 if that fit failed. For a table with
        groups, the shape is (n_samples,), in the order of the table. For a 3-D array, it is
        (n_fits, n_samples). For a list of arrays, this is a list.
    sizes : int64 ndarray of shape (n_fits, n_clusters)
        The number of rows in each cluster. They are 0 for a failed fit.
    within_ss : ndarray of shape (n_fits, n_clusters)
        Each cluster's sum of squares. Like the next two attributes, it is NaN for a failed fit.
    inertia : ndarray of shape (n_fits,)
        The inertia of each fit.
    between_ss : ndarray of shape (n_fits,)
        The total sum of squares of each fit, minus its inertia.
    n_iter : int64 ndarray of shape (n_fits,)
        The number of iterations of each fit.
    groups : sequence of length n_fits
        The group of each fit. The groups are sorted if they can be compared, and otherwise in the
        order of their first rows. Without `groups`, they are 0 to n_fits - 1.
    errors : dict
        For the group of each failed fit, a message that gives the cause.

    Examples
    --------
    >>> import fastkm
    >>> batch = fastkm.kmeans_batch([[1], [10], [3], [20]], 1, groups=["a", "b", "a", "b"])
    >>> batch.groups, batch.inertia.tolist()
    (['a', 'b'], [2.0, 50.0])
    >>> batch.get_result("b").centers.tolist()
    [[15.0]]
    """

    centers: Floats
    labels: Any
    sizes: NDArray[np.int64]
    within_ss: Doubles
    inertia: Doubles
    between_ss: Doubles
    n_iter: NDArray[np.int64]
    groups: Sequence[Any]
    errors: dict[Any, str]
    _stop_codes: NDArray[np.int8] = field(kw_only=True)
    # The dtype and the remaining fields of a result: one pair for all fits, or one for each.
    _schemas: list[tuple[Any, dict[str, Any]]] = field(kw_only=True)
    # For a table with groups: its rows sorted by group, and the offset of each group in those.
    _grouping: tuple[NDArray[np.uintp], NDArray[np.uintp]] | None = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.centers)

    @overload
    def __getitem__(self, index: int) -> KMeansResult | None: ...
    @overload
    def __getitem__(self, index: slice) -> list[KMeansResult | None]: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._make_result(i) for i in range(len(self))[index]]
        if not hasattr(index, "__index__"):
            raise TypeError(f"the index must be a position, got {index!r}: use get_result(group)")
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {format_count(len(self), 'fit')}")
        return self._make_result(int(index) % len(self))

    def get_result(self, group: Any) -> KMeansResult | None:
        """Return the result of one group.

        Parameters
        ----------
        group : hashable
            One of `groups`. Any other value raises a `KeyError`.

        Returns
        -------
        result : KMeansResult or None
            None if the fit failed. Its `labels` are those of the group's rows, in their order.
        """
        if isinstance(first := self.groups[0], (np.datetime64, np.timedelta64)):
            # Equal times can have different hashes. A cast that truncates must not match.
            with suppress(TypeError, ValueError):
                time = np.array(group, first.dtype)[()]
                if not np.isnat(time) and (
                    time == group or time == np.array(group, first.dtype.char)
                ):
                    group = time
        return self._make_result(self._positions[group])

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {group: index for index, group in enumerate(self.groups)}

    def _get_labels(self, index: int) -> Labels:
        if self._grouping is None:
            return np.asarray(self.labels[index])
        rows, offsets = self._grouping
        return np.asarray(self.labels[rows[offsets[index] : offsets[index + 1]]])

    def _make_result(self, index: int) -> KMeansResult | None:
        if (stop_code := self._stop_codes[index]) < 0:
            return None
        fields: dict[str, Any] = dict.fromkeys(
            ["labels", "sizes", "within_ss", "inertia", "between_ss"]
        )
        if self.labels is not None:
            fields = {
                "labels": self._get_labels(index),
                "sizes": self.sizes[index],
                "within_ss": self.within_ss[index],
                "inertia": float(self.inertia[index]),
                "between_ss": float(self.between_ss[index]),
            }
        dtype, schema_fields = self._schemas[index % len(self._schemas)]
        return KMeansResult(
            centers=self.centers[index].astype(dtype, copy=False),
            n_iter=int(self.n_iter[index]),
            stop_reason=_core.get_stop_reason(stop_code),
            **fields,
            **schema_fields,
        )

    def __repr__(self) -> str:
        n_fits, n_clusters, n_columns = self.centers.shape
        failures = f", of which {len(self.errors):,} failed" if self.errors else ""
        return (
            f"KMeansBatch of {format_count(n_fits, 'fit')} with "
            f"{format_count(n_clusters, 'cluster')} and {format_count(n_columns, 'column')}"
            f"{failures}"
        )
