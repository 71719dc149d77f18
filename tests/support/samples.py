"""Seeded data for the tests."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal


def make_clusters(centers, size, std, dtype=np.float64, seed=0):
    """Return `size` normally distributed rows around each center, and their true labels."""
    rows = np.repeat(np.asarray(centers, np.float64), size, axis=0)
    noise = np.random.default_rng(seed).standard_normal(rows.shape)
    return (rows + std * noise).astype(dtype), np.repeat(np.arange(len(centers)), size)


def _make_blobs(rng, n, d):
    return 3 * rng.normal(size=(12, d))[rng.integers(12, size=n)] + rng.normal(size=(n, d))


def _make_outliers(rng, n, d):
    X = _make_blobs(rng, n, d)
    X[rng.integers(n, size=3)] *= 10.0 ** rng.integers(3, 30, size=(3, 1))
    return X


def _make_near_ties(rng, n, d):
    return rng.integers(3, size=(n, d)) + rng.normal(size=(n, d)) * 10.0 ** rng.integers(-15, -5)


# Data distributions by name: functions of (rng, n_rows, n_columns) that return X. Each is a hard
# case for error bounds or tie-breaking. "saturating" reaches the limits of int8 and int16.
KINDS = {
    "blobs": _make_blobs,
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "lattice": lambda rng, n, d: rng.integers(4, size=(n, d)).astype(float),
    "near ties": _make_near_ties,
    "duplicates": lambda rng, n, d: rng.normal(size=(n // 4 + 1, d))[
        rng.integers(n // 4 + 1, size=n)
    ],
    "offset": lambda rng, n, d: _make_blobs(rng, n, d) + 10.0 ** rng.integers(3, 7),
    "far groups": lambda rng, n, d: _make_blobs(rng, n, d) + 1e5 * rng.choice([-1, 1], size=(n, 1)),
    "mixed scales": lambda rng, n, d: (
        _make_blobs(rng, n, d) * 10.0 ** rng.integers(-12, 12, size=d)
    ),
    "outliers": _make_outliers,
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "saturating": lambda rng, n, d: (
        rng.choice([-1.0, 1.0], (n, d)) * rng.choice([1, 127, 32000], (n, 1))
    ),
    "dominant column": lambda rng, n, d: _make_blobs(rng, n, d) * np.r_[3000, np.ones(d - 1)],
    "fill values": lambda rng, n, d: np.where(
        rng.random((n, d)) < 0.02 / d, 9.97e36, _make_blobs(rng, n, d)
    ),
    "every magnitude": lambda rng, n, d: (
        rng.normal(size=(n, d)) * 10.0 ** rng.uniform(-18, 18, (n, 1))
    ),
    "tiny": lambda rng, n, d: _make_blobs(rng, n, d) * 1e-36,
}

# (n_rows, n_columns, n_clusters), near multiples of the core's SIMD lane counts and block sizes.
SHAPES = [
    (40, 1, 3),
    (1100, 2, 7),
    (1500, 3, 90),
    (300, 8, 1),
    (1030, 17, 16),
    (400, 33, 50),
    (250, 70, 5),
    (170, 130, 33),
]


def make_random_case(kind, seed):
    """Return X of the given `kind`, n_clusters, and weights or None, all determined by `seed`."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    n, d, k = SHAPES[seed % len(SHAPES)]
    X = KINDS[kind](rng, n, d).astype(rng.choice([np.float32, np.float64]))
    weights = [None, None, rng.integers(4, size=n).astype(float), rng.lognormal(0, 3, n)]
    return X, k, weights[rng.integers(len(weights))]


def remove_values(X, fraction, seed=0):
    """Return a copy with NaN in a random `fraction` of the cells."""
    return np.where(np.random.default_rng(seed).random(X.shape) < fraction, np.nan, X)


def make_customers():
    """Return a frame with identifier and text columns, and clusters of 30, 20 and 10 rows."""
    X, _ = make_clusters([[2, 2, 9], [9, 3, 3], [4, 9, 4]], [30, 20, 10], 0.5)
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "Sl_No": np.arange(1, 61),
            "Customer Key": rng.permutation(90_000)[:60] + 10_000,
            "Größe €": (X[:, 0] * 1000).round(2),
            "visits": (X[:, 1] * 900).round().astype(int),
            "city": rng.choice(["Zürich", "Oslo, N", "Côte"], 60),
            "change": (X[:, 2] - 5).round(3),
        }
    )


def split_randomly(X, n_parts, seed):
    """Split `X` into `n_parts` chunks of random length. One is empty and one has a single row."""
    split_indices = np.random.default_rng(seed).integers(len(X) - 1, size=n_parts - 3)
    return np.split(X, np.sort([*split_indices, split_indices[0], split_indices[0] + 1]))


def assert_same_fit(result, expected):
    for name in ("labels", "centers", "sizes", "within_ss"):
        assert_array_equal(getattr(result, name), getattr(expected, name), name, strict=True)
    for name in ("inertia", "between_ss", "n_iter", "stop_reason"):
        assert getattr(result, name) == getattr(expected, name), name


def make_subscribers(seed=0):
    """Return 600 shuffled rows with skew, categories and missing values, and their three groups."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat([0, 1, 2], [300, 200, 100]))
    frame = pd.DataFrame(
        {
            "age": rng.normal(np.array([25, 45, 65])[truth], 3).round(),
            "spend": rng.lognormal(np.array([3, 5, 7])[truth], 0.8).round(2),
            "plan": np.array(["free", "basic", "pro"])[truth],
            "is_active": truth > 0,
        }
    )
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    frame.iloc[7] = np.nan
    frame.insert(0, "email", [f"user{row}@example.com" for row in range(600)])
    return frame, truth
