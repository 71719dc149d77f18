"""The search for k without a given range: coarse probes past 10, then bisection at the best one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from .._runtime.context import RandomStream
from .._solvers.sweep import Sweep
from .._validity.indices.partitions import PartitionSet
from .evidence import MAX_EXACT_ROWS, Evidence

BASE_RANGE = range(2, 11)  # These values of k are always candidates.
MAX_SEARCHED_K = 256

_PROBE_ROUNDS = (
    (13, 16),
    (20, 25),
    (32, 40),
    (50, 64),
    (80, 100),
    (128, 160),
    (200, MAX_SEARCHED_K),
)
_MIN_ROWS_PER_CLUSTER = 5
_WINDOW_RADIUS = 2  # The candidates on each side of a peak.
# Within these limits the probes continue regardless of the evidence: far below the true k, groups
# of whole clusters are separate too, and the likelihood need not rise.
_MAX_BLIND_K, _MIN_BLIND_ROWS_PER_CLUSTER = 64, 12
_MIN_PROBE_SUPPORT, _MIN_PEAK_SUPPORT = 1e-3, 0.02
_SAMPLE_BYTES, _MIN_SAMPLE_ROWS = 4 << 20, 1_500


class MeasuredSweep:
    """A sweep with the shared statistics of its partitions, and their evidence."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.partitions = PartitionSet(sweep.space, {}, [], sweep.context, sweep.method)
        self.evidence = Evidence(self.partitions)

    def fit(self, k_values: Iterable[int]) -> list[int]:
        """Fit each new k that the number of rows allows. Return those that have a partition."""
        labels = self.sweep.labels
        new = sorted({k for k in k_values if 1 < k <= self.partitions.n_rows} - labels.keys())
        self.sweep.extend(new)
        new = [k for k in new if k in labels]
        for k in new:
            self.partitions.add_partition(k, labels[k])
        return new


def compute_max_searched_k(measured: MeasuredSweep) -> int:
    return min(measured.evidence.n_distinct_rows // _MIN_ROWS_PER_CLUSTER, MAX_SEARCHED_K)


def search_peak(measured: MeasuredSweep) -> int | None:
    """Return the k above `BASE_RANGE` with the most support, if it is plausible.

    A large table is searched on a sample, and `measured` then remains unchanged.
    """
    measured = _sample_if_large(measured)
    max_k = compute_max_searched_k(measured)
    if max_k <= BASE_RANGE[-1]:
        return None

    def compute_all_support() -> dict[int, float]:
        return measured.evidence.compute_support(
            [k for k in sorted(measured.sweep.labels) if k <= max_k]
        )

    base = [*BASE_RANGE, BASE_RANGE.stop]
    for probes in _PROBE_ROUNDS:
        measured.fit([*base, *(min(k, max_k) for k in probes)])
        if BASE_RANGE.stop not in measured.sweep.labels:
            return None
        support = compute_all_support()
        if probes[-1] not in support or not _should_probe_further(support, measured, probes):
            break

    while True:
        peak = max((k for k in support if k > BASE_RANGE[-1]), key=support.__getitem__)
        if support[peak] < _MIN_PROBE_SUPPORT:
            return None
        below = max(k for k in support if k < peak)
        above = min((k for k in support if k > peak), default=peak + 1)
        midpoints = [(below + peak + 1) // 2, (peak + above + 1) // 2]
        window = range(peak - _WINDOW_RADIUS, peak + _WINDOW_RADIUS + 1)
        if not (measured.fit(midpoints) or measured.fit(window)):
            return peak if support[peak] >= _MIN_PEAK_SUPPORT else None
        support = compute_all_support()


def list_candidates(peak: int) -> list[int]:
    """Return `BASE_RANGE`, the probes below `peak`, and the values of k around it."""
    probes = [k for probes in _PROBE_ROUNDS for k in probes if k < peak]
    window = range(peak - _WINDOW_RADIUS, min(peak + _WINDOW_RADIUS, MAX_SEARCHED_K) + 1)
    return sorted({*BASE_RANGE, *probes, *window})


def _should_probe_further(
    support: dict[int, float], measured: MeasuredSweep, last_probes: tuple[int, int]
) -> bool:
    measures = measured.evidence.measures
    best_k = max(support, key=support.__getitem__)
    most_likely_k = max(support, key=lambda k: measures[k].likelihood)
    if max(best_k, most_likely_k) >= last_probes[0]:
        return True
    max_blind_k = min(
        _MAX_BLIND_K, measured.evidence.n_distinct_rows // _MIN_BLIND_ROWS_PER_CLUSTER
    )
    return last_probes[-1] < max_blind_k


def _sample_if_large(measured: MeasuredSweep) -> MeasuredSweep:
    space, context = measured.sweep.space, measured.sweep.context
    table = space.table
    size = max(_SAMPLE_BYTES * table.n_rows // table.nbytes, _MIN_SAMPLE_ROWS)
    size = min(size, MAX_EXACT_ROWS // 2)
    if table.n_rows <= 2 * size:
        return measured
    rows = context.make_rng(RandomStream.SEARCH_SAMPLE).choice(table.n_rows, size, replace=False)
    sample = replace(space, table=table.subset(np.sort(rows)))
    return MeasuredSweep(Sweep(sample, measured.sweep.method, context))
