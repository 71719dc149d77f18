"""The result of `assess_stability`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._data.table import Doubles, Labels
from ._utils.text import format_count, format_table, to_frame
from ._utils.wrapping import wrap_paragraph

STABLE_JACCARD = 0.75  # The threshold that the manual of R's fpc::clusterboot recommends.
_COLUMN_DESCRIPTIONS = (
    "jaccard is the stability, from 0 to 1: how much of the cluster is found again in a resample.",
    "confidence is how often the cluster's rows are assigned to the same cluster again.",
)


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """The result of `assess_stability`: whether the same clusters are found in resampled data.

    The rows are resampled with replacement and clustered again, several times. A cluster that
    reflects a real group is found again each time. An unstable cluster depends on which rows
    happen to be in the table, so it may not appear in new data.

    Attributes
    ----------
    jaccard : ndarray of shape (n_clusters,)
        The stability of each cluster, from 0 to 1. It is the cluster's Jaccard similarity to the
        most similar cluster of a resample, averaged over the resamples. The Jaccard similarity of
        two clusters is the number of rows in both, divided by the number of rows in either. A
        cluster is stable at 0.75 or more.
    confidence : ndarray of shape (n_samples,)
        For each row, the fraction of the resamples in which it is assigned to the same cluster
        again. An original and a resampled cluster count as the same if each is the other's most
        similar cluster.
    labels : ndarray of shape (n_samples,), int32
        The cluster of each row, in the clustering that was assessed.
    n_resamples : int
        The number of resamples.
    rows : ndarray of int or None
        If only a sample of the rows was assessed, this has their indices, and `confidence` and
        `labels` refer to them. Otherwise it is None.

    Examples
    --------
    >>> import fastkm
    >>> stability = fastkm.assess_stability([[0], [1], [2], [50], [51], [52]] * 5, 2)
    >>> stability.is_stable.tolist()
    [True, True]
    >>> print(stability.verdict)
    Every cluster is stable: it is found again when the rows are resampled (lowest stability 1.00).
    """

    jaccard: Doubles
    confidence: Doubles
    labels: Labels
    n_resamples: int
    rows: NDArray[np.intp] | None = None

    @property
    def is_stable(self) -> NDArray[np.bool_]:
        """ndarray of bool: For each cluster, whether `jaccard` is at least 0.75."""
        return self.jaccard >= STABLE_JACCARD

    @property
    def verdict(self) -> str:
        """str: The conclusion in words, with the number of unstable clusters."""
        lowest = f"lowest stability {np.floor(self.jaccard.min() * 100 + 1e-9) / 100:.2f}"
        if (n_unstable := int(np.count_nonzero(~self.is_stable))) == 0:
            return (
                "Every cluster is stable: it is found again when the rows are resampled "
                f"({lowest})."
            )
        predicate = "is unstable: it changes" if n_unstable == 1 else "are unstable: they change"
        return (
            f"{n_unstable} of the {format_count(len(self.jaccard), 'cluster')} {predicate} when "
            f"the rows are resampled ({lowest}, where {STABLE_JACCARD} or more is stable). "
            "Another number of clusters may be more reliable."
        )

    def to_frame(self) -> Any:
        """Convert the results for each cluster to a data frame.

        Returns
        -------
        pandas.DataFrame
            One row for each cluster, with its size, its `jaccard` and its rows' mean `confidence`.

        Examples
        --------
        >>> import fastkm
        >>> list(fastkm.assess_stability([[0], [1], [50], [51]] * 5, 2).to_frame())
        ['size', 'jaccard', 'confidence']
        """
        return to_frame(self._summarize_clusters(), range(len(self.jaccard)), "cluster")

    def _summarize_clusters(self) -> dict[str, NDArray[Any]]:
        sizes = np.bincount(self.labels)
        confidences = np.bincount(self.labels, self.confidence) / sizes
        return {"size": sizes, "jaccard": self.jaccard, "confidence": confidences}

    def __repr__(self) -> str:
        columns = self._summarize_clusters()
        rows = [
            [cluster, size, f"{jaccard:.3f}", f"{confidence:.3f}"]
            for cluster, (size, jaccard, confidence) in enumerate(
                zip(*columns.values(), strict=True)
            )
        ]
        table = format_table(["cluster", *columns], rows)
        return "\n".join([wrap_paragraph(self.verdict), "", table, *_COLUMN_DESCRIPTIONS])
