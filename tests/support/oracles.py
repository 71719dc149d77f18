"""Slow reference implementations of the core's algorithms, and assertions on fit results."""

import math
import operator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal


def compute_squared_distances(X, centers, scale=1.0, term=np.square):
    """The reference distance: 16 interleaved partial sums, then a fixed tree."""
    X, centers = np.asarray(X, np.float64), np.asarray(centers, np.float64)
    n_sums = min(16, 2 ** (X.shape[1] - 1).bit_length())  # The other partial sums are zero.
    distances = np.empty((len(X), len(centers)))
    step = 1 + 8192 // max(len(centers), 1)  # Blocks of this many rows stay in cache.
    with np.errstate(over="ignore"):
        for first in range(0, len(X), step):
            rows = X[first : first + step]
            sums = np.zeros((n_sums, len(rows), len(centers)))
            for column in range(X.shape[1]):
                sums[column % 16] += term((rows[:, [column]] - centers[:, column]) * scale)
            while len(sums) > 1:
                sums = sums[: len(sums) // 2] + sums[len(sums) // 2 :]
            distances[first : first + step] = sums[0]
    return distances


def find_nearest_centers(X, centers):
    squared_distances = compute_squared_distances(X, centers)
    may_underflow = squared_distances.min(axis=1) < 2.0**-900
    tiny_rows = np.asarray(X)[may_underflow]
    squared_distances[may_underflow] = compute_squared_distances(tiny_rows, centers, 2.0**600)
    return squared_distances.argmin(axis=1)


def _to_fixed_point(value):
    """Return `value` as an exact integer multiple of the smallest subnormal, 2**-1074."""
    numerator, denominator = value.as_integer_ratio()
    return numerator << (1075 - denominator.bit_length())


def compute_exact_mean(X, weights):
    """The weighted mean in rational arithmetic, rounded once."""
    if np.all(weights == 1):
        sums = [_compute_exact_sum(column) for column in X.T.tolist()]
        return [float(total / len(X)) for total in sums]
    integer_weights = [_to_fixed_point(weight) for weight in weights.tolist()]
    divisor = math.gcd(*integer_weights)  # Shorter integers multiply faster.
    integer_weights = [weight // divisor for weight in integer_weights]
    return [
        sum(map(operator.mul, integer_weights, map(_to_fixed_point, column)))
        / (sum(integer_weights) << 1074)
        for column in X.T.tolist()
    ]


def _compute_exact_sum(values):
    total = Fraction(0)
    while rounded_sum := math.fsum(values):
        total += Fraction(rounded_sum)
        values.append(-rounded_sum)
    return total


@dataclass
class Fit:
    labels: np.ndarray
    centers: np.ndarray
    n_iter: int


def run_lloyd(X, initial_centers, weights=None, max_iter=300, tol=0.0):
    dtype = np.float32 if X.dtype == np.float32 else np.float64
    X = X.astype(np.float64)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, np.float64)
    has_weight = weights > 0
    centers = np.array(initial_centers, dtype).astype(np.float64)
    k = len(centers)
    deviations = X - compute_exact_mean(X, weights)
    mean_variance = np.average(deviations**2, axis=0, weights=weights).mean()
    labels = find_nearest_centers(X, centers)
    for n_iter in range(1, max_iter + 1):
        _refill_empty_clusters(X, centers, labels, has_weight)
        previous, old_labels = centers.copy(), labels
        for cluster in np.unique(labels[has_weight]):
            rows = labels == cluster
            centers[cluster] = np.array(compute_exact_mean(X[rows], weights[rows])).astype(dtype)
        labels = find_nearest_centers(X, centers)

        shifts = ((centers - previous) ** 2).sum(axis=1)
        inertia_decrease = shifts @ np.bincount(old_labels, weights, k)
        inertia = weights @ ((X - centers[labels]) ** 2).sum(axis=1)
        is_within_tolerance = np.array_equal(centers, previous) or (
            tol > 0 and shifts.sum() <= tol * mean_variance and inertia_decrease <= tol * inertia
        )
        if np.array_equal(labels[has_weight], old_labels[has_weight]):
            n_passes = min(n_iter + (not is_within_tolerance), max_iter)
            return Fit(labels, centers.astype(dtype), n_passes)
        if is_within_tolerance and len(np.unique(labels[has_weight])) == k:
            break
    return Fit(labels, centers.astype(dtype), n_iter)


def run_hartigan(X, initial_centers, weights):
    """Return the labels and the pass count of AS 136, for k > 2 and data without ties."""
    n_rows, k = len(X), len(initial_centers)
    labels, seconds = np.argsort(compute_squared_distances(X, initial_centers))[:, :2].T
    totals, means = np.zeros(k), np.zeros(np.shape(initial_centers))
    is_live = np.ones((n_rows, k), bool)  # Changed since the row's last optimal-transfer step.

    def update_means(clusters):
        for cluster in clusters:
            members = labels == cluster
            totals[cluster] = weights[members].sum()
            means[cluster] = weights[members] @ X[members] / totals[cluster]

    def try_transfer(row, candidates):
        assigned, weight = labels[row], weights[row]
        if np.count_nonzero(labels == assigned) == 1:
            return False
        costs = np.square(X[row] - means).sum(axis=1)
        increases = costs * totals / (totals + weight)
        second = seconds[row] = min(set(candidates) - {assigned}, key=increases.__getitem__)
        if increases[second] >= costs[assigned] * totals[assigned] / (totals[assigned] - weight):
            return False
        labels[row], seconds[row] = second, assigned
        update_means([assigned, second])
        is_live[:, [assigned, second]] = True
        return True

    update_means(range(k))
    n_stable = n_passes = 0
    while True:
        n_passes += 1
        for row in range(n_rows):
            live = np.flatnonzero(is_live[row] | is_live[row, labels[row]])
            n_stable = 0 if try_transfer(row, [seconds[row], *live]) else n_stable + 1
            is_live[row] = False
            if n_stable == n_rows:
                return labels, n_passes
        step, last_step = 0, n_rows
        while step < last_step:
            row, step = step % n_rows, step + 1
            if try_transfer(row, [seconds[row]]):
                n_stable, last_step = 0, step + n_rows


def _refill_empty_clusters(X, centers, labels, has_weight):
    k = len(centers)
    empty_clusters = np.flatnonzero(np.bincount(labels[has_weight], minlength=k) == 0)
    if len(empty_clusters) == 0:
        return
    scale = 2.0 ** min(400 - math.frexp(np.abs(X[has_weight]).max())[1], 1000)
    all_distances = compute_squared_distances(X, centers, scale)
    for cluster in empty_clusters:
        distances = all_distances[np.arange(len(X)), labels]
        is_movable = np.bincount(labels[has_weight], minlength=k)[labels] > 1
        distances[~(has_weight & is_movable)] = 0
        if distances.max() > 0:
            labels[distances.argmax()] = cluster


class SplitMix:
    """SplitMix64, the core's random number generator."""

    def __init__(self, seed):
        self.counter = self.mix(self.mix(seed))

    @staticmethod
    def mix(bits):
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    def draw(self, masses):
        self.counter = (self.counter + 0x9E3779B97F4A7C15) % 2**64
        cumulative_masses = np.cumsum(masses)
        threshold = self.mix(self.counter) / 2**64 * cumulative_masses[-1]
        return np.searchsorted(cumulative_masses, threshold, "right")


def assert_greedy_plus_plus(X, rows, seed, n_trials, weights=None, term=np.square):
    """Replay the random draws, and assert that each center is the best of its candidates."""
    weights = np.ones(len(X)) if weights is None else weights
    rng = SplitMix(seed)
    assert rows[0] == rng.draw(weights)
    masses = weights * compute_squared_distances(X, X[rows[:1]], term=term)[:, 0]
    for row in rows[1:]:
        candidates = [rng.draw(masses) for _ in range(n_trials)]
        candidate_masses = np.minimum(
            masses, weights * compute_squared_distances(X, X[candidates], term=term).T
        )
        assert row in candidates
        selected_masses = candidate_masses[candidates.index(row)]
        assert selected_masses.sum() <= candidate_masses.sum(axis=1).min() + 1e-11 * masses.sum()
        masses = selected_masses


def assert_consistent(X, result, weights=None):
    """Assert that the labels, sizes, costs and centers of `result` agree with each other."""
    X = np.asarray(X, np.float64)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, np.float64)
    k = len(result.centers)
    assert_array_equal(result.labels, find_nearest_centers(X, result.centers))
    assert_array_equal(result.predict(X), result.labels)
    assert_array_equal(result.sizes, np.bincount(result.labels, minlength=k))

    costs = weights * ((X - result.centers[result.labels]) ** 2).sum(axis=1)
    tolerances = {"rel": 1e-11, "abs": 1e-300}
    assert result.inertia == pytest.approx(costs.sum(), **tolerances)
    assert result.within_ss == pytest.approx(np.bincount(result.labels, costs, k), **tolerances)
    if result.stop_reason == "labels_stable":
        for cluster, center in enumerate(result.centers):
            rows = result.labels == cluster
            mean = np.array(compute_exact_mean(X[rows], weights[rows]))
            assert_array_equal(center, mean.astype(center.dtype))


def assert_same_bits(result, other):
    for field in ("labels", "centers", "within_ss", "inertia", "between_ss", "n_iter"):
        assert_array_equal(getattr(result, field), getattr(other, field), err_msg=field)


def assert_same_partition(labels, true_labels):
    label_pairs = set(zip(labels, true_labels, strict=True))
    assert len(label_pairs) == len(set(labels)) == len(set(true_labels))


def compute_silhouettes(distances, labels):
    """Each row's silhouette, and its mean distance to each other cluster."""
    membership = labels[:, np.newaxis] == np.unique(labels)
    sums, sizes = distances @ membership, membership.sum(axis=0)
    to_clusters = np.where(membership, np.inf, sums / sizes)
    silhouettes = np.zeros(len(labels))
    for row, assigned in enumerate(membership.argmax(axis=1)):
        if sizes[assigned] > 1:
            within = sums[row, assigned] / (sizes[assigned] - 1)
            nearest = to_clusters[row].min()
            silhouettes[row] = 0 if within == nearest else (nearest - within) / max(within, nearest)
    return silhouettes, to_clusters


def compute_pairwise_indices(X, labels):
    """Compute the validity indices that use all pairwise distances, from their definitions."""
    first, second = np.triu_indices(len(X), 1)
    distances = np.sqrt(compute_squared_distances(X, X))[first, second]
    is_same_cluster = labels[first] == labels[second]
    within, between, ordered = (
        distances[is_same_cluster],
        np.sort(distances[~is_same_cluster]),
        np.sort(distances),
    )
    means = np.array([X[labels == label].mean(axis=0) for label in labels])
    n_concordant = (len(between) - np.searchsorted(between, within, "right")).sum()
    n_discordant = np.searchsorted(between, within, "left").sum()
    min_sum, max_sum = ordered[: len(within)].sum(), ordered[-len(within) :].sum()
    n_pairs = len(distances)
    mean_distances = np.linalg.norm(means[first] - means[second], axis=1)
    return {
        "mcclain": within.mean() / between.mean(),
        "dunn": between.min() / within.max(),
        "ptbiserial": np.corrcoef(distances, ~is_same_cluster)[0, 1] * math.sqrt(1 - 1 / n_pairs),
        "hubert": np.corrcoef(distances, mean_distances)[0, 1],
        "cindex": (within.sum() - min_sum) / (max_sum - min_sum),
        "gamma": (n_concordant - n_discordant) / (n_concordant + n_discordant),
        "gplus": n_discordant / math.comb(n_pairs, 2),
    }
