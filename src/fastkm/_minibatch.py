"""Mini-batch k-means (Sculley 2010): initialization, batch sampling and early stopping."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._data.table import Doubles, Floats, Labels, Table, locate_invalid_values
from ._runtime.context import ExecutionContext, RandomStream
from ._runtime.progress import ProgressBar
from ._solvers.in_memory import check_initial_centers, fit_table
from ._solvers.options import FitOptions
from ._utils.validation import DISTANCES, check_n_clusters

Weights = Doubles | None
Indices = NDArray[np.int64]
Prediction = tuple[Labels, float]  # The labels and the inertia.

_REASSIGNMENT_INTERVAL = 10  # In rows per cluster.
_INITIALIZATION_ITERATIONS = 3
_MAX_ROWS_PER_CALL = 1 << 15  # Enough rows to make the overhead of Python negligible.


@dataclass
class History:
    """The state between batches, apart from the centers. Pickles store these attribute names."""

    held: Doubles  # The cumulative weight of the rows assigned to each center.
    rng: "np.random.Generator"
    rows_since_revival: int = 0  # Rows processed since the last reassignment.
    mean_norms: Doubles | None = None  # Under the cosine metric, the length of each running mean.


class MiniBatchState:
    """Centers, each the running mean of all the rows that were assigned to it.

    Under the cosine metric, the rows and then their mean are scaled to unit length.
    It modifies copies of its arguments, so an invalid batch leaves the estimator unchanged.
    """

    def __init__(self, centers: Floats, history: History, metric: str) -> None:
        self.metric, self._dtype, mean_norms = metric, centers.dtype, None
        if metric == "cosine" and history.mean_norms is None:
            centers, mean_norms = self._to_centers(centers), np.ones(len(centers))
        elif metric == "cosine":
            mean_norms = np.array(history.mean_norms)
        self.history = replace(history, held=history.held.copy(), mean_norms=mean_norms)
        self._centers = _core.Centers(centers)
        is_float32 = self._dtype == np.float32
        self._core_state = (self._centers, self.history.held, mean_norms, is_float32)

    @property
    def centers(self) -> Floats:
        centers = self._centers.values.astype(self._dtype)
        if not np.isfinite(centers).all():
            raise ValueError("X has values too large for float32, the dtype of the first batch")
        return centers

    def add_batch(
        self,
        table: Table,
        weights: Weights,
        reassignment_ratio: float,
        should_label: bool,
        context: ExecutionContext,
    ) -> Prediction | None:
        """Update the centers with all rows of `table`.

        If `should_label`, return the rows' prediction at the new centers, unless a center was
        reassigned or has overflowed.
        """
        metric, resources = DISTANCES[self.metric], context.make_resources(table)
        with locate_invalid_values(table, weights):
            prediction = _core.run_batch_step(
                table.matrix, metric, weights, should_label, self._core_state, resources
            )
        if not self._advance_reassignment_interval(table.n_rows):
            return prediction
        rows = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
        return None if self._reassign_centers(table, rows, reassignment_ratio) else prediction

    def add_samples(
        self,
        table: Table,
        rows: Indices,
        magnitude: float,
        reassignment_ratio: float,
        resources: _core.Resources,
    ) -> list[float]:
        """Update the centers with each batch in `rows`, and return its inertia before the update.

        `rows` has shape (n_steps, batch_size), with at most `count_steps_to_reassignment` steps.
        `table` must be validated, and `magnitude` bounds its absolute values and the centers'.
        """
        inertias = _core.run_sampled_steps(
            table.matrix, DISTANCES[self.metric], rows, magnitude, self._core_state, resources
        )
        for _ in inertias[:-1]:
            self._advance_reassignment_interval(rows.shape[1])
        if self._advance_reassignment_interval(rows.shape[1]):
            self._reassign_centers(table, rows[-1], reassignment_ratio)
        return inertias

    def count_steps_to_reassignment(self, batch_size: int, ratio: float) -> float:
        """Return a lower bound, at least 1, on the steps until a center is reassigned."""
        cumulative = self.history.held
        n_rows = _REASSIGNMENT_INTERVAL * len(cumulative) - self.history.rows_since_revival
        # No weight decreases, and the largest grows by at most 1 for each row.
        max_weight = float(cumulative.min()) / float(ratio) if ratio > 0 else math.inf
        return max(max(n_rows, max_weight - float(cumulative.max())) / batch_size, 1)

    def _advance_reassignment_interval(self, n_rows: int) -> bool:
        """Count processed rows, and return whether they complete an interval."""
        n_rows += self.history.rows_since_revival
        is_complete = n_rows >= _REASSIGNMENT_INTERVAL * len(self.history.held)
        self.history.rows_since_revival = 0 if is_complete else n_rows
        return is_complete

    def _reassign_centers(self, table: Table, candidates: Indices, ratio: float) -> bool:
        """Move the centers of low cumulative weight to random `candidates`. Return if any moved."""
        cumulative, rng = self.history.held, self.history.rng
        n_low = int(np.count_nonzero(cumulative < ratio * cumulative.max()))
        count = min(n_low, len(candidates) // 2)
        if not 0 < count < len(cumulative):
            return False
        order = np.argsort(cumulative, kind="stable")
        rows = table.take(rng.choice(candidates, count, False))
        self._centers.values[order[:count]] = self._to_centers(rows)
        if self.history.mean_norms is not None:
            self.history.mean_norms[order[:count]] = 1
        # With their old weights, these centers would fail the next reassignment_ratio test.
        cumulative[order[:count]] = cumulative[order[count]]
        return True

    def _to_centers(self, rows: Floats) -> Floats:
        """Normalize rows if the metric requires it, and round them to the centers' dtype."""
        with np.errstate(over="ignore"):
            return _core.Centers(rows, self.metric == "cosine").values.astype(self._dtype)


class BatchSampler:
    """Draws row indices with replacement, in proportion to their weights."""

    def __init__(self, n_rows: int, weights: Weights, rng: "np.random.Generator") -> None:
        self._n_rows, self._rng = n_rows, rng
        weights = _drop_equal_weights(weights)
        self._cdf = None if weights is None else np.cumsum(weights / weights.max())

    def draw_rows(self, count: int) -> Indices:
        if self._cdf is None:
            return self._rng.integers(self._n_rows, size=count)
        targets = self._rng.random(count) * self._cdf[-1]
        return np.asarray(np.searchsorted(self._cdf[:-1], targets, "right"))


def _drop_equal_weights(weights: Weights) -> Weights:
    """Return None for equal weights, so that they draw the same rows as no weights."""
    return None if weights is None or weights.min() == weights.max() else weights


def validate_rows(table: Table, weights: Weights, metric: str, context: ExecutionContext) -> float:
    """Return the largest absolute value. An error in a sample would name the wrong row."""
    with locate_invalid_values(table):
        magnitude = _core.compute_magnitude(table.matrix, context.make_resources(table))
    if metric == "cosine":
        table.check_nonzero_rows(weights)
    return magnitude


def initialize_state(
    table: Table, weights: Weights, options: FitOptions, init_size: int, context: ExecutionContext
) -> MiniBatchState:
    """Use the centers in `options.init`, or else the best of `n_init` short fits of a sample."""
    n_clusters = check_n_clusters(options.n_clusters, table.n_rows)
    history = History(np.zeros(n_clusters), context.make_rng(RandomStream.MINIBATCH))
    if options.has_initial_centers:
        centers = check_initial_centers(options.init, table, options)
        return MiniBatchState(centers, history, options.metric)
    init_size = init_size if init_size >= n_clusters else 3 * n_clusters
    if init_size < table.n_rows:
        rows = BatchSampler(table.n_rows, weights, history.rng).draw_rows(init_size)
        table, weights = table.subset(rows), None
    if options.n_init == "auto":
        options = replace(options, n_init=1 if options.init == "k-means++" else 3)
    options = replace(
        options, max_iter=_INITIALIZATION_ITERATIONS, random_state=context.seed, refine=False
    )
    centers = fit_table(table, options, _drop_equal_weights(weights)).centers
    return MiniBatchState(centers, history, options.metric)


@dataclass
class EarlyStopping:
    """Detects when the exponential moving average of the batch inertia stops decreasing."""

    smoothing: float
    max_no_improvement: int | None
    average: float = math.nan
    min_average: float = math.inf
    n_no_improvement: int = 0

    def should_stop(self, inertia: float) -> bool:
        """Add one batch's inertia to the average, and apply the stopping rule."""
        if math.isnan(self.average):
            self.average = inertia
        self.average += self.smoothing * (inertia - self.average)
        self.n_no_improvement = 0 if self.average < self.min_average else self.n_no_improvement + 1
        self.min_average = min(self.min_average, self.average)
        limit = self.max_no_improvement
        return limit is not None and self.n_no_improvement >= limit

    def count_steps_to_stop(self) -> float:
        """Return a lower bound, at least 1, on the number of batches before the rule applies."""
        limit = self.max_no_improvement
        return math.inf if limit is None else max(limit - self.n_no_improvement, 1)


@dataclass(frozen=True)
class Schedule:
    """The validated options of the loop over batches."""

    batch_size: int
    max_steps: int
    max_no_improvement: int | None
    tol: float
    reassignment_ratio: float


def run_batches(
    state: MiniBatchState,
    table: Table,
    weights: Weights,
    row_magnitude: float,
    schedule: Schedule,
    context: ExecutionContext,
    progress: ProgressBar,
) -> tuple[int, float]:
    """Update `state` until it stops. Return the step count and the estimated total inertia.

    `table` must be validated, and `row_magnitude` is its largest absolute value.
    """
    size, sampler = schedule.batch_size, BatchSampler(table.n_rows, weights, state.history.rng)
    stopping = EarlyStopping(min(2 * size / (table.n_rows + 1), 1), schedule.max_no_improvement)
    total_weight = table.n_rows if weights is None else float(weights.sum())
    max_shift = 0.0
    if schedule.tol > 0:
        one_cluster = FitOptions(
            1, random_state=0, n_threads=context.n_threads, metric=state.metric
        )
        total_ss = fit_table(table, one_cluster, weights).inertia
        if state.metric == "cosine":  # The squared distance of unit vectors is 2 (1 − cos).
            total_ss *= 2
        max_shift = schedule.tol * total_ss / total_weight / table.n_columns
    # Centers remain weighted means of rows and initial centers, or unit vectors.
    magnitude = max(row_magnitude, float(np.abs(state.centers).max()))
    magnitude = 1.0 if state.metric == "cosine" else magnitude
    ratio, resources = schedule.reassignment_ratio, context.make_resources(table)
    step, is_done = 0, False
    while step < schedule.max_steps and not is_done:
        progress("batches", step + 1, schedule.max_steps)
        previous = state.centers if schedule.tol > 0 else None
        # One call makes all the steps up to the first after which a rule may apply.
        n_steps = int(
            min(
                1 if schedule.tol > 0 else math.ceil(_MAX_ROWS_PER_CALL / size),
                schedule.max_steps - step,
                stopping.count_steps_to_stop(),
                state.count_steps_to_reassignment(size, ratio),
            )
        )
        rows = sampler.draw_rows(n_steps * size).reshape(n_steps, size)
        inertias = state.add_samples(table, rows, magnitude, ratio, resources)
        converged = previous is not None and ((state.centers - previous) ** 2).sum() <= max_shift
        for inertia in inertias:
            step += 1
            # The inertia of the first batch measures only the initialization.
            is_done = step > 1 and (stopping.should_stop(inertia / size) or bool(converged))
    progress.finish("batches", step)
    return step, (stopping.average if step > 1 else inertia / size) * total_weight
