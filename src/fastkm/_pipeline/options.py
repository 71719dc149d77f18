"""The options of the pipeline, as frozen records. Field names are argparse destinations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._data.table import NanPolicy
from .._io.stream import Stream
from .._model import check_names
from .._solvers.methods import check_method
from .._solvers.registry import SOLVERS
from .._utils.text import format_choices
from .transforms import TRANSFORMS

NAN_POLICIES: dict[str, NanPolicy] = {"keep": "omit", "drop": "raise"}  # By the value of `missing`.


@dataclass(frozen=True)
class ClusterOptions:
    k: int | Sequence[int] | None = None  # Only an integer suits a plain fit.
    method: str = "kmeans"
    standardize: bool | None = None  # By default, all but arrays, embeddings and spherical fits.
    choose_k: bool = False
    compare: bool = False
    rule: str | None = None
    indices: str | Sequence[str] | None = None
    checkpoint: Path | None = None
    max_samples_per_cluster: int | None = None
    transform: str | Mapping[str, str] = "auto"
    missing: str | None = None  # By default "keep", or what the model does.
    column_weights: Mapping[str, float] = field(default_factory=dict)
    names: Sequence[str] | None = None
    n_init: int | None = None
    refine: bool | str | None = None
    size_min: int | None = None
    size_max: int | None = None

    @property
    def has_size_limits(self) -> bool:
        return self.size_min is not None or self.size_max is not None

    @property
    def nan_policy(self) -> NanPolicy:
        return NAN_POLICIES[self.missing or "keep"]

    @property
    def search_options(self) -> dict[str, int | str]:
        """The given options of `kmeans` that override how long a fit searches."""
        options = {"n_init": self.n_init, "refine": self.refine}
        return {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True)
class RunOptions:
    metrics: Sequence[str] = ()  # By default, the metric of the method or the model.
    p: float = 2
    seed: int = 0
    threads: int | None = None
    verbose: bool | None = None


def resolve_method(method: str | None, metrics: Sequence[str]) -> str:
    """Return the canonical method. Euclidean k-means depends on lengths, which cosine ignores."""
    is_cosine = set(metrics) == {"cosine"}
    if method is None:
        return "spherical" if is_cosine else "kmeans"
    method = check_method(method)
    return "hierarchical-spherical" if is_cosine and method == "hierarchical" else method


def check_preprocessing(options: ClusterOptions, prefix: str) -> None:
    """`prefix` precedes the name of an option in an error message."""
    transform = options.transform
    for kind in transform.values() if isinstance(transform, Mapping) else [transform]:
        if kind not in TRANSFORMS:
            raise ValueError(
                f"{prefix}transform must be {format_choices(TRANSFORMS)}, got {kind!r}"
            )
    if options.missing not in (None, *NAN_POLICIES):
        choices = format_choices(NAN_POLICIES)
        raise ValueError(f"{prefix}missing must be {choices}, got {options.missing!r}")
    if options.names is not None:
        check_names(options.names, options.k if isinstance(options.k, int) else None)


def check_streamed_method(method: str, prefix: str) -> None:
    methods = [name for name, solver in SOLVERS.items() if Stream.input_kind in solver.input_kinds]
    if method not in methods:
        raise ValueError(
            f"{prefix}method {method} cannot be streamed: use {format_choices(methods)}"
        )
