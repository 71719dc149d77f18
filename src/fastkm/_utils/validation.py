"""Validation of the arguments that several functions share."""

import math
import os
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .text import format_choices

# Quoted, so that importing fastkm does not import numpy.random.
RandomState: TypeAlias = "int | np.random.RandomState | np.random.Generator | None"
NanPolicy: TypeAlias = Literal["raise", "omit"]

_NAN_POLICIES = get_args(NanPolicy)
DISTANCES = _core.Distance.__members__
MAX_COUNT = 2**31 - 1  # Labels are int32.


def check_count(name: str, value: Any, minimum: int = 1, maximum: int = MAX_COUNT) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise ValueError(f"{name} must be an integer, got {value!r}")
    count = int(value)
    if count < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {count}")
    if count > maximum:
        raise ValueError(f"{name} must be at most {maximum}, got {count}")
    return count


def check_tolerance(tol: Any) -> float:
    if not isinstance(tol, (float, int, Real)) or not 0 <= float(tol) < math.inf:
        raise ValueError(f"tol must be a finite number, at least 0, got {tol!r}")
    return float(tol)


def check_distance(metric: Any) -> _core.Distance:
    """Return the core's enum value for the `metric` of a fit."""
    if not isinstance(metric, str) or metric not in DISTANCES:
        raise ValueError(f"metric must be {format_choices(DISTANCES)}, got {metric!r}")
    return DISTANCES[metric]


def check_nan_policy(nan_policy: NanPolicy) -> NanPolicy:
    if not isinstance(nan_policy, str) or nan_policy not in _NAN_POLICIES:
        raise ValueError(f"nan_policy must be 'raise' or 'omit', got {nan_policy!r}")
    return nan_policy


def check_n_clusters(n_clusters: Any, n_rows: int) -> int:
    count = check_count("n_clusters", n_clusters)
    if count > n_rows:
        raise ValueError(
            f"there are more clusters than rows: n_samples={n_rows} should be >= n_clusters={count}"
        )
    return count


def check_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = as_weights(sample_weight, n_rows)
    check_max_weight(weights.max())
    return weights


def check_max_weight(max_weight: float) -> float:
    if max_weight == 0:
        raise ValueError("sample_weight is all zero: at least one weight must be above zero")
    return float(max_weight)


def check_weights_shape(shape: tuple[Any, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), one per row, got {shape}")


def as_weights(sample_weight: Any, n_rows: int, first_row: int = 0) -> NDArray[np.float64]:
    """Convert and validate the weights of one chunk of rows. They may all be zero."""
    try:
        array = np.asarray(sample_weight)
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"got dtype {array.dtype}")
        weights = array.astype(np.float64, order="C", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold real numbers: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    check_weights_shape(weights.shape, n_rows)
    if not (weights.min() >= 0 and weights.max() < math.inf):
        row = np.argmin((weights >= 0) & (weights < math.inf))
        location = f"{weights[row]} at row {first_row + row}"
        raise ValueError(f"sample_weight must be finite and not negative, but is {location}")
    return weights


def draw_seed(random_state: RandomState) -> int:
    """Return a 64-bit seed. As in scikit-learn, None draws it from NumPy's global state."""
    if isinstance(random_state, (int, np.integer)):
        return check_count("random_state", random_state, 0, 2**64 - 1)
    source = np.random if random_state is None else random_state
    if not hasattr(source, "bytes"):
        accepted = "None, an integer, a RandomState or a Generator"
        raise ValueError(f"random_state must be {accepted}, got {random_state!r}")
    return int.from_bytes(source.bytes(8), "little")


def draw_private_seed(random_state: RandomState) -> int:
    """Return a 64-bit seed. None draws it from the OS, without advancing NumPy's global state."""
    return int.from_bytes(os.urandom(8)) if random_state is None else draw_seed(random_state)
