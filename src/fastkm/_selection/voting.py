"""The majority vote of the validity indices."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._validity.indices.definitions import Index
from .._validity.indices.evaluation import evaluate_index, precompute_statistics
from .._validity.indices.gap import compute_gap, compute_gap_and_error
from .._validity.indices.partitions import PartitionSet, UndefinedError
from .._vote import Vote


def compute_vote(
    partitions: PartitionSet,
    indices: Mapping[str, Index],
    labels_by_k: Mapping[int, NDArray[Any]],
    notes: list[str],
) -> Vote:
    """Evaluate `indices` and count their votes. `labels_by_k` and `notes` go into the result."""
    candidates = partitions.candidates
    picks: dict[str, int | None] = {}
    reasons, scores, critical_values = {}, {}, {}
    precompute_statistics(indices, partitions)
    for n_done, (name, index) in enumerate(indices.items()):
        partitions.context.progress("indices", n_done, len(indices))
        result = evaluate_index(index, partitions)
        try:
            picks[name] = index.rule(result)
        except UndefinedError as error:
            picks[name], reasons[name] = None, str(error)
        values = [result.values.get(k, math.nan) for k in candidates]
        if (unit := index.unit) and result.values:
            exponent = unit(partitions) if callable(unit) else unit * partitions.exponent
            with np.errstate(over="ignore", under="ignore"):
                values = np.ldexp(values, exponent).tolist()
        scores[name] = dict(zip(candidates, values, strict=True))
        if index.critical_formula is not None:
            critical_values[name] = {k: result.critical_values.get(k, math.nan) for k in candidates}

    votes = dict(sorted(Counter(k for k in picks.values() if k is not None).items()))
    has_gap = not all(map(math.isnan, scores.get("gap", {}).values()))
    gap_errors = {k: compute_gap_and_error(partitions[k])[1] for k in (1, *candidates) if has_gap}
    silhouette_errors = partitions.estimate_silhouette_errors() if "silhouette" in indices else {}
    return Vote(
        best_k=max(votes, key=votes.__getitem__, default=None),
        votes=votes,
        picks=picks,
        reasons=reasons,
        scores=scores,
        critical_values=critical_values,
        labels={k: labels_by_k[k] for k in candidates},
        gap_at_one=compute_gap(partitions[1]) if has_gap else None,
        gap_errors=gap_errors,
        silhouette_errors=silhouette_errors if any(silhouette_errors.values()) else {},
        notes=notes + partitions.sampling_notes,
    )
