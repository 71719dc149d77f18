"""The options of a fit: one validated record that every solver takes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

from .. import _core
from .._io.shards import AnyPath
from .._utils.validation import (
    NanPolicy,
    RandomState,
    check_count,
    check_distance,
    check_nan_policy,
    check_tolerance,
)
from .._utils.warn import warn_at_caller
from .size_limits import check_size_limit, describe_size_limits

# A method name, an array of centers, or a callable that returns one.
Init: TypeAlias = Any
Refine: TypeAlias = bool | Literal["auto"]

ALGORITHM_ALIASES = {"elkan": "lloyd"}  # Both give the same exact result.

_INIT_METHODS = {
    "auto": _core.Init.automatic,
    "k-means++": _core.Init.kmeans_plusplus,
    "hierarchical": _core.Init.hierarchical,
    "random": _core.Init.random,
}
_REFINE_MODES = {
    "auto": _core.Refine.automatic,
    True: _core.Refine.thorough,
    False: _core.Refine.none,
}
_CORE_DEFAULTS = _core.FitOptions()


@dataclass(frozen=True, eq=False)
class FitOptions:
    """The parameters of `fastkm.kmeans`, which documents them, except for the data.

    Checks that need no data run here. The registry checks that a solver supports the
    combination of `algorithm`, `metric` and input.
    """

    n_clusters: int
    init: Init = "auto"
    n_init: int | Literal["auto"] = "auto"
    max_iter: int = _CORE_DEFAULTS.max_iter
    tol: float = _CORE_DEFAULTS.tol
    random_state: RandomState = None
    n_threads: int | None = None
    refine: Refine = "auto"
    algorithm: str = "lloyd"
    metric: str = "euclidean"
    verbose: bool | int | None = False
    checkpoint: AnyPath | None = None
    compute_labels: bool = _CORE_DEFAULTS.compute_labels
    max_samples_per_cluster: int | None = None
    nan_policy: NanPolicy = "raise"
    size_min: int | None = None
    size_max: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.init, str) and self.init not in _INIT_METHODS:
            accepted = f"{', '.join(map(repr, _INIT_METHODS))}, an array or a callable"
            raise ValueError(f"init must be {accepted}, got {self.init!r}")
        if isinstance(self.n_init, str) and self.n_init != "auto":
            raise ValueError(f"n_init must be 'auto' or an integer, got {self.n_init!r}")
        if isinstance(self.refine, str) and self.refine != "auto":
            raise ValueError(f"refine must be 'auto', True or False, got {self.refine!r}")
        if self.checkpoint is not None and not isinstance(self.checkpoint, str | os.PathLike):
            raise ValueError(f"checkpoint must be a path or None, got {self.checkpoint!r}")
        check_distance(self.metric)
        check_nan_policy(self.nan_policy)
        vars(self).update(  # Store built-in types, which a checkpoint can write as JSON.
            n_clusters=check_count("n_clusters", self.n_clusters),
            n_init="auto" if isinstance(self.n_init, str) else check_count("n_init", self.n_init),
            max_iter=check_count("max_iter", self.max_iter, maximum=2**63 - 1),
            tol=check_tolerance(self.tol),
            refine="auto" if isinstance(self.refine, str) else bool(self.refine),
            algorithm=ALGORITHM_ALIASES.get(str(self.algorithm), self.algorithm),
            compute_labels=bool(self.compute_labels),
            size_min=check_size_limit("size_min", self.size_min, 0),
            size_max=check_size_limit("size_max", self.size_max, 1),
        )
        if (n_samples := self.max_samples_per_cluster) is not None:
            vars(self)["max_samples_per_cluster"] = check_count(
                "max_samples_per_cluster", n_samples
            )
        self._check_combination()

    def _check_combination(self) -> None:
        if self.algorithm == "hierarchical":
            if not isinstance(self.init, str):
                raise ValueError(
                    "algorithm='hierarchical' does not take initial centers: init must be a string"
                )
            if self.n_init not in ("auto", 1):
                raise ValueError(
                    f"algorithm='hierarchical' runs once: n_init must be 1, got {self.n_init}"
                )
        if self.algorithm == "optimal":
            if not isinstance(self.init, str) or self.init != "auto":
                raise ValueError(
                    "algorithm='optimal' does not use initial centers: init must be 'auto'"
                )
            if self.max_samples_per_cluster is not None:
                raise ValueError("algorithm='optimal' uses all rows: omit max_samples_per_cluster")
        if self.checkpoint is None:
            return
        if self.algorithm == "hierarchical" or self.max_samples_per_cluster is not None:
            raise ValueError(
                "checkpoint saves the iterations over all rows, and a fit with "
                "algorithm='hierarchical' or max_samples_per_cluster has none: omit checkpoint"
            )

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "FitOptions":
        """Select the options among a user's arguments, and warn about those that are ignored."""
        options = cls(**{name: arguments[name] for name in _OPTION_NAMES & arguments.keys()})
        # Warning filters that were written for scikit-learn match the start of these messages.
        if options.has_initial_centers and options.n_init not in ("auto", 1):
            message = "Explicit initial center position passed: performing only one init"
            warn_at_caller(f"{message} instead of n_init={options.n_init}", RuntimeWarning)
        if arguments.get("algorithm") == "elkan" and options.n_clusters == 1:
            message = "algorithm='elkan' doesn't make sense for a single cluster"
            warn_at_caller(f"{message}: the result is that of 'lloyd'", RuntimeWarning)
        return options

    @classmethod
    def from_estimator(cls, estimator: Any) -> "FitOptions":
        """Read the options as attributes, which a subclass may define on its class."""
        return cls.from_arguments(
            {name: getattr(estimator, name) for name in _OPTION_NAMES if hasattr(estimator, name)}
        )

    @property
    def has_initial_centers(self) -> bool:
        return not isinstance(self.init, str) and not callable(self.init)

    @property
    def size_limits(self) -> str:
        """The size limits as text for a message. It is empty if there are none."""
        return describe_size_limits(self.size_min, self.size_max)

    @property
    def uses_random_numbers(self) -> bool:
        is_sampled = self.max_samples_per_cluster is not None
        return is_sampled or self.refine is True or not self.has_initial_centers

    def get_sample_size(self, n_rows: int) -> int | None:
        """Return the number of training rows, or None if all `n_rows` rows are used."""
        size = (self.max_samples_per_cluster or n_rows) * self.n_clusters
        return size if size < n_rows else None

    def to_core(self, seed: int, is_float32: bool) -> _core.FitOptions:
        """Fill the core's struct. Each option is copied to the field of the same name."""
        values = vars(self) | {
            "init": _INIT_METHODS[self.init] if isinstance(self.init, str) else _core.Init.given,
            "n_init": 0 if self.n_init == "auto" else self.n_init,
            "refine": _REFINE_MODES[self.refine],
            "algorithm": getattr(_core.Algorithm, self.algorithm),
            "metric": check_distance(self.metric),
            "size_min": self.size_min or _CORE_DEFAULTS.size_min,
            "size_max": self.size_max or _CORE_DEFAULTS.size_max,
        }
        options = _core.FitOptions()
        options.seed, options.single_precision = seed, is_float32
        for name in _CORE_OPTION_NAMES:
            setattr(options, name, values[name])
        return options


_OPTION_NAMES = {field.name for field in fields(FitOptions)}
_CORE_OPTION_NAMES = _OPTION_NAMES.intersection(dir(_CORE_DEFAULTS))
