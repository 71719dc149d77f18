"""Fit the weights of the rule "auto" on generated tables, by conditional logistic regression.

Run ``python -m benchmarks.quality.calibrate_rule`` from the repository root, and copy the weights
to `fastkm/_selection/evidence.py`.
"""

import argparse

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from fastkm._data.conversion import as_table
from fastkm._pairwise.metric_space import make_metric_space
from fastkm._runtime.context import ExecutionContext
from fastkm._selection.evidence import WEIGHTS
from fastkm._selection.search import BASE_RANGE, MeasuredSweep
from fastkm._solvers.sweep import Sweep

from ..support.labeled_tables import is_recoverable, make_varied_clusters

MIN_PROBABILITY = 0.01  # Bounds the loss of a table whose true k no rule can find.
Example = tuple[np.ndarray, int]  # The criteria of each candidate, and the row of the true k.


def make_example(X: np.ndarray, true_k: int) -> Example:
    context = ExecutionContext()
    space = make_metric_space(as_table(X), "euclidean", 2, context)
    measured = MeasuredSweep(Sweep(space, "kmeans", context))
    coarse = range(BASE_RANGE.stop, true_k, 4)
    k_values = measured.fit([*BASE_RANGE, 11, 13, 16, *coarse, *range(true_k - 3, true_k + 5)])
    return measured.evidence.compute_criteria(k_values[:-1]), k_values.index(true_k)


def compute_loss(weights: np.ndarray, examples: list[Example]) -> tuple[float, np.ndarray]:
    """Return the negative log-likelihood of the true values of k, and its gradient."""
    loss, gradient = 0.0, np.zeros(len(weights))
    for criteria, row in examples:
        support = softmax(criteria @ weights)
        probability = support[row] + MIN_PROBABILITY
        loss -= np.log(probability)
        gradient -= support[row] / probability * (criteria[row] - support @ criteria)
    return loss, gradient


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=1000)
    tables = map(make_varied_clusters, range(parser.parse_args().tables))
    examples = [make_example(X, y.max() + 1) for X, y in tables if is_recoverable(X, y)]
    current = np.array([*WEIGHTS.values()])
    fitted = minimize(compute_loss, current, args=(examples,), jac=True).x
    for name, weights in {"current": current, "fitted": fitted}.items():
        hit_rate = np.mean([(criteria @ weights).argmax() == row for criteria, row in examples])
        rounded = dict(zip(WEIGHTS, weights.round(2).tolist(), strict=True))
        print(f"{name}: {rounded}, right on {hit_rate:.1%} of {len(examples)} tables")


if __name__ == "__main__":
    main()
