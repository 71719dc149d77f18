"""The contingency table of two partitions of the same rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._data.labels import encode_labels
from ._utils.glossary import ADJUSTED_RAND_INDEX
from ._utils.text import format_table, to_frame

_MAX_ELEMENTS = 25_000_000
_MAX_PRINTED = 30


@dataclass(frozen=True, eq=False, repr=False)
class CrossTable:
    """The result of `crosstab`: how many rows have each pair of labels.

    Attributes
    ----------
    counts : array of shape (len(row_labels), len(column_labels))
        ``counts[i, j]`` is the number of rows that have the label ``row_labels[i]`` in `a` and the
        label ``column_labels[j]`` in `b`.
    row_labels : array
        The distinct labels of `a`, sorted.
    column_labels : array
        The distinct labels of `b`, sorted.

    Examples
    --------
    >>> crosstab([0, 0, 1], ["b", "b", "a"]).adjusted_rand_index
    1.0
    """

    counts: NDArray[np.intp]
    row_labels: NDArray[Any]
    column_labels: NDArray[Any]

    @property
    def adjusted_rand_index(self) -> float:
        """float: How well the two sets of labels agree (Hubert and Arabie, 1985).

        It is 1 if they group the rows identically, whatever the groups are called, and about 0 if
        they agree no more than chance.
        """
        # The numbers of pairs of rows that share a cluster in both partitions, in a, and in b.
        n_both, n_a, n_b = (
            sum(math.comb(count, 2) for count in counts[counts > 1].tolist())
            for counts in (self.counts, self.counts.sum(axis=1), self.counts.sum(axis=0))
        )
        if n_both == n_a == n_b:
            return 1.0
        n_pairs = math.comb(int(self.counts.sum()), 2)
        return 2 * (n_both * n_pairs - n_a * n_b) / ((n_a + n_b) * n_pairs - 2 * n_a * n_b)

    def to_frame(self) -> Any:
        """Convert `counts` to a data frame.

        Returns
        -------
        pandas.DataFrame
            The counts, indexed by `row_labels` and `column_labels`.

        Examples
        --------
        >>> table = crosstab(["x", "x", "y", "y"], [1, 1, 1, 2])
        >>> table.to_frame().to_dict("index")
        {'x': {1: 2, 2: 0}, 'y': {1: 1, 2: 1}}
        """
        columns = dict(zip(self.column_labels.tolist(), self.counts.T, strict=True))
        return to_frame(columns, self.row_labels.tolist(), None)

    def __repr__(self) -> str:
        counts, shape = self.counts[:_MAX_PRINTED, :_MAX_PRINTED], self.counts.shape
        rows = [[label, *row] for label, row in zip(self.row_labels, counts, strict=False)]
        table = format_table(["", *self.column_labels[:_MAX_PRINTED]], rows)
        lines = [table]
        if counts.shape != shape:
            lines.append("... the full table has {:,} rows and {:,} columns".format(*shape))
        lines.append(f"Adjusted Rand index: {self.adjusted_rand_index:.4f} ({ADJUSTED_RAND_INDEX})")
        return "\n".join(lines)


def crosstab(a: Any, b: Any) -> CrossTable:
    """Count the rows that have each pair of labels, like ``table(a, b)`` in R.

    Use it to compare two clusterings of the same rows, or a clustering with known groups.

    Parameters
    ----------
    a, b : array of shape (n_samples,)
        Two labels for each row, such as its cluster and its known group. They can be of any type.

    Returns
    -------
    CrossTable
        The counts, with one row for each label of `a` and one column for each label of `b`.

    Examples
    --------
    >>> table = crosstab(["x", "x", "y", "y"], [1, 1, 1, 2])
    >>> table.counts.tolist()
    [[2, 0], [1, 1]]
    """
    a_labels, a_classes = encode_labels(a, name="a")
    b_labels, b_classes = encode_labels(b, len(a_labels), "b")
    shape = (len(a_classes), len(b_classes))
    if math.prod(shape) > _MAX_ELEMENTS:
        raise ValueError(
            f"a has {shape[0]:,} distinct labels and b has {shape[1]:,}, but their product must be "
            f"at most {_MAX_ELEMENTS:,}. Pass cluster labels, not identifiers or measurements"
        )
    counts = np.bincount(a_labels * shape[1] + b_labels, minlength=math.prod(shape))
    return CrossTable(counts.reshape(shape), a_classes, b_classes)
