"""Seeded tables with a known number of clusters, and tables with none."""

from collections.abc import Callable

import numpy as np

import fastkm

LabeledTable = tuple[np.ndarray, np.ndarray]  # The rows, and their labels with −1 for an outlier.
Sampler = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]


def _draw_ball(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    directions = rng.normal(size=shape)
    radii = rng.random((shape[0], 1)) ** (1 / shape[1]) * np.sqrt(shape[1] + 2)
    return directions / np.linalg.norm(directions, axis=1, keepdims=True) * radii


# Each column has mean 0 and variance 1.
CLUSTER_SHAPES: dict[str, Sampler] = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "ball": _draw_ball,
    "box": lambda rng, shape: rng.uniform(-np.sqrt(3), np.sqrt(3), shape),
    "heavy tails": lambda rng, shape: (
        rng.normal(size=shape) * np.sqrt(4 / rng.chisquare(6, (shape[0], 1)))
    ),
    "skewed": lambda rng, shape: (rng.gamma(2, size=shape) - 2) / np.sqrt(2),
}
_SHAPE_PROBABILITIES = [0.4, 0.15, 0.15, 0.15, 0.15]

NOISE_DISTRIBUTIONS: dict[str, Sampler] = {
    "uniform": lambda rng, shape: rng.random(shape),
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "correlated": lambda rng, shape: rng.normal(size=shape) + 3 * rng.normal(size=(shape[0], 1)),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_t(3, size=shape),
    "bernoulli": lambda rng, shape: rng.integers(2, size=shape),
    "discrete uniform": lambda rng, shape: rng.integers(1, 11, size=shape),
}


def _draw_log_uniform(rng: np.random.Generator, low: float, high: float, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def is_recoverable(X: np.ndarray, labels: np.ndarray) -> bool:
    """Whether k-means with the true k has an adjusted Rand index of at least 0.7."""
    fitted, is_inlier = fastkm.kmeans(X, labels.max() + 1, random_state=0).labels, labels >= 0
    return fastkm.crosstab(fitted[is_inlier], labels[is_inlier]).adjusted_rand_index >= 0.7


def make_noise(seed: int) -> np.ndarray:
    """Return 30 to 2,000 rows of 1 to 50 columns from a distribution without clusters."""
    rng = np.random.default_rng([seed, *b"noise"])
    sampler = [*NOISE_DISTRIBUTIONS.values()][seed % len(NOISE_DISTRIBUTIONS)]
    shape = int(_draw_log_uniform(rng, 30, 2000)), int(_draw_log_uniform(rng, 1, 51))
    return sampler(rng, shape).astype(float)


def make_gaussian_mixture(seed: int) -> LabeledTable:
    """Return 2 to 10 axis-aligned Gaussian clusters of 30 to 200 rows, in 5 to 50 columns."""
    rng = np.random.default_rng([seed, *b"mixture"])
    n_columns, k = rng.choice([5, 10, 20, 50]), rng.integers(2, 11)
    centers = rng.normal(0, rng.uniform(6, 12), (k, n_columns)) / np.sqrt(2 * n_columns)
    labels = np.repeat(np.arange(k), rng.integers(30, 201, k))
    deviations = rng.uniform(0.6, 1.4, (k, n_columns))[labels]
    return centers[labels] + deviations * rng.normal(size=deviations.shape), labels


def make_varied_clusters(seed: int) -> LabeledTable:
    """Return 2 to 60 clusters in 1 to 100 columns, of random sizes, shapes and overlap."""
    rng = np.random.default_rng([seed, *b"varied"])
    n_columns = rng.choice([1, 2, 3, int(_draw_log_uniform(rng, 4, 101))], p=[0.04, 0.5, 0.1, 0.36])
    k = int(_draw_log_uniform(rng, 11, 61) if rng.random() < 0.2 else _draw_log_uniform(rng, 2, 11))
    sizes = _draw_log_uniform(rng, 1, rng.choice([1, 4, 20]), k)
    sizes *= _draw_log_uniform(rng, 15, min(500, 2500 / k)) / sizes.mean()
    labels = np.repeat(np.arange(k), np.maximum(sizes, 8).astype(int))

    scales = _draw_log_uniform(rng, 1, rng.choice([1, 2, 6]), (k, 1, 1))
    axes = _draw_log_uniform(rng, 1, rng.choice([1, 2, 5, 25]), (k, n_columns, 1))
    if rng.random() < 0.3:  # A few latent factors, as in correlated measurements.
        axes /= np.arange(1, n_columns + 1)[:, np.newaxis] ** rng.uniform(0.3, 1)
    axes /= np.sqrt((axes**2).mean(axis=1, keepdims=True))
    factors = scales * axes * np.linalg.qr(rng.normal(size=(k, n_columns, n_columns)))[0]
    if rng.random() < 0.25:
        factors[:] = factors[0]
    sampler = [*CLUSTER_SHAPES.values()][rng.choice(len(CLUSTER_SHAPES), p=_SHAPE_PROBABILITIES)]
    centers = _draw_centers(rng, factors)
    offsets = [sampler(rng, (n, n_columns)) @ factors[i] for i, n in enumerate(np.bincount(labels))]
    X = centers[labels] + np.concatenate(offsets)

    if rng.random() < 0.2:
        n_outliers = int(len(X) * _draw_log_uniform(rng, 0.005, 0.15)) + 1
        margin = rng.uniform(0, 0.3) * np.ptp(X, axis=0)
        outliers = rng.uniform(X.min(0) - margin, X.max(0) + margin, (n_outliers, n_columns))
        X, labels = np.vstack([X, outliers]), np.append(labels, np.full(n_outliers, -1))
    if rng.random() < 0.15:  # Ratings on a scale with a floor and a ceiling.
        low, high = np.quantile(X, [rng.uniform(0, 0.4), 1 - rng.uniform(0, 0.1)], axis=0)
        step = (high - low).max() / (_draw_log_uniform(rng, 8, 30) * k ** (1 / n_columns))
        X = np.round(np.clip(X, low, high) / step)
    return X, labels


def _draw_centers(rng: np.random.Generator, factors: np.ndarray) -> np.ndarray:
    """Return centers on a grid, or each at a random distance from an earlier center.

    `factors` has the square roots of the covariance matrices. The separation of two clusters is
    their distance over the mean of their standard deviations along the line between them.
    """
    k, n_columns, _ = factors.shape
    min_separation = _draw_log_uniform(rng, 3, 8)

    def compute_separations(center: np.ndarray, previous: np.ndarray) -> np.ndarray:
        differences, index = previous - center, len(previous)
        own = np.linalg.norm(differences @ factors[index].T, axis=1)
        other = np.linalg.norm(np.einsum("cij,cj->ci", factors[:index], differences), axis=1)
        return 2 * (differences**2).sum(axis=1) / (own + other)

    if rng.random() < 0.15:
        n_axes = min(n_columns, rng.integers(2, 4))
        grid = np.unravel_index(np.arange(k), [int(np.ceil(k ** (1 / n_axes)))] * n_axes)
        centers = np.pad(np.transpose(grid), [(0, 0), (0, n_columns - n_axes)]).astype(float)
        smallest = min(compute_separations(centers[i], centers[:i]).min() for i in range(1, k))
        return centers * min_separation / smallest

    centers, max_excess = np.zeros((k, n_columns)), rng.choice([1.2, 2, 5])
    for index in range(1, k):
        # Among several positions, the most central one gives a compact arrangement.
        positions, n_positions = [], rng.choice([1, 3])
        separation = min_separation * _draw_log_uniform(rng, 1, max_excess)
        for _ in range(n_positions):
            direction = rng.normal(size=n_columns)
            step = direction / np.linalg.norm(direction) * separation / 5
            center = centers[rng.integers(index)] + step
            while compute_separations(center, centers[:index]).min() < separation:
                center, step = center + step, 1.05 * step
            positions.append(center)
        centers[index] = min(positions, key=lambda c: np.linalg.norm(c - centers[:index].mean(0)))
    return centers
