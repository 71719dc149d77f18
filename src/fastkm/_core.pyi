from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Arrays: TypeAlias = Sequence[_Array]
_Rows: TypeAlias = _Arrays | CsrMatrix  # A dense matrix is a list of column blocks.
_Doubles: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.int32]
_Weights: TypeAlias = _Doubles | None
_Bytes: TypeAlias = NDArray[np.uint8]
_Words: TypeAlias = NDArray[np.uint64]
# The metric, Minkowski's power, a scale, and the distance of rows that share no observed column.
_Measure: TypeAlias = tuple[Metric, float, float, float]

VERSION: str
MAX_SIZE_LIMITED_CLUSTERS: int
ISAS: tuple[str, ...]
COMPILER: str
OPENMP: str
MAX_MAGNITUDE: float
MAX_THREADS: int
MAX_PARTITIONS: int
DISTANCE_BLOCK_SIZE: int

class InvalidValueError(ValueError): ...

# These are pybind11 enums: iterate over `__members__`, not over the class.
Metric = Enum(
    "Metric",
    "euclidean sqeuclidean manhattan chebyshev minkowski canberra cosine jaccard precomputed",
)
Distance = Enum("Distance", "euclidean cosine manhattan")
Linkage = Enum("Linkage", "single complete average weighted ward centroid median")
BoundStrategy = Enum("BoundStrategy", "hamerly elkan sorted yinyang pairs scan tree")
Precision = Enum("Precision", "int8 int16 float32_dot float32_l2")
Init = Enum("Init", "kmeans_plusplus random given hierarchical automatic")
Refine = Enum("Refine", "none thorough automatic")
Algorithm = Enum("Algorithm", "lloyd hartigan hierarchical optimal")

class DefaultFloatEnvironment:
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...

class PlanOverride:
    def __init__(self, strategy: BoundStrategy, precision: Precision) -> None: ...

class LoopStatistics:
    n_loops: int
    n_threads_started: int
    seconds: float
    busy_seconds: float
    caller_cpu_seconds: float

def take_loop_statistics() -> LoopStatistics: ...

class Resources:
    def __init__(
        self,
        n_threads: int,
        cache_bytes: int,
        on_progress: Callable[[str, int, int], None] | None,
        plan_override: PlanOverride | None,
    ) -> None: ...

class CsrMatrix:
    def __init__(self, values: _Array, indices: _Array, indptr: _Array, n_columns: int) -> None: ...
    def is_canonical(self) -> bool: ...

class FitOptions:
    n_clusters: int
    init: Init
    n_init: int  # 0 selects the automatic value, as for n_local_trials.
    n_local_trials: int
    max_iter: int
    tol: float
    seed: int
    refine: Refine
    compute_labels: bool
    algorithm: Algorithm
    metric: Distance
    single_precision: bool
    size_min: int
    size_max: int
    def resolve_dense_init(self, n_columns: int) -> Init: ...

class Centers:
    values: _Doubles
    def __init__(self, values: _Array, normalize: bool = False) -> None: ...

class DatasetStatistics:
    max_magnitude: float
    has_missing: bool
    is_observed: list[bool]
    def merge(self, other: DatasetStatistics) -> DatasetStatistics: ...

class ChunkState:
    labels: _Indices
    nbytes: int
    n_rows_filtered: int

class MappingGuard:
    def __init__(self, array: _Array) -> None: ...

class ChunkView:
    def __init__(
        self,
        X: _Arrays,
        weights: _Weights,
        statistics: DatasetStatistics,
        state: ChunkState,
        cache_rows: bool,
        resources: Resources,
    ) -> None: ...
    def assign(
        self, centers: _Array, shifts: _Doubles, pages_on_demand: bool
    ) -> tuple[_Words, int]: ...
    def move_rows(self, n_clusters: int, moves: Sequence[tuple[int, int]]) -> _Words: ...
    def sum_cluster_costs(self, centers: _Array) -> _Bytes: ...
    def find_farthest_rows(self, centers: _Array, count: int) -> list[tuple[float, int, int]]: ...

def get_active_isa() -> str: ...
def get_allowed_threads() -> int: ...
def compute_cache_bytes(input_bytes: int) -> int: ...
def compute_default_trials(n_clusters: int) -> int: ...
def compute_auto_n_init(n_rows: int, n_columns: int, n_clusters: int) -> int: ...
def fit(
    X: _Rows,
    weights: _Weights,
    options: FitOptions,
    initial_centers: _Arrays,
    training_rows: _Array | None,
    resources: Resources,
) -> dict[str, Any]: ...
def fit_column_sweep(
    X: _Rows,
    weights: _Weights,
    cluster_counts: Sequence[int],
    options: FitOptions,
    resources: Resources,
) -> list[dict[str, Any]]: ...
def fit_batch(
    X: Sequence[_Rows],
    offsets: _Array,
    stack: _Array | None,
    grouped_rows: _Array | None,
    weights: _Weights,
    options: FitOptions,
    is_float32: Sequence[bool],
    initial_centers: _Arrays,
    training_rows: dict[int, _Array],
    resources: Resources,
) -> dict[str, Any]: ...
def get_stop_reason(code: int) -> Any: ...
def draw_stratified_sample(n_rows: int, count: int, seed: int) -> NDArray[np.uintp]: ...
def compute_cell_count(n_clusters: int) -> int: ...
def partition_rows(
    X: _Arrays, weights: _Weights, options: FitOptions, resources: Resources
) -> tuple[_Doubles, list[float]]: ...
def distribute_centers(
    demands: Sequence[float],
    capacities: _Array,
    n_centers: int,
    n_columns: int,
    fit_cells: Callable[[list[tuple[int, int]]], Iterable[_Array]],
) -> _Doubles: ...
def select_kmeans_plusplus_rows(
    X: _Rows, weights: _Weights, options: FitOptions, resources: Resources
) -> list[int]: ...
def predict(
    X: _Rows, metric: Distance, centers: _Array, resources: Resources, weights: _Weights = None
) -> _Indices: ...
def find_nearest_centers(
    X: _Rows, metric: Distance, centers: _Array, n_centers: int, resources: Resources
) -> tuple[_Doubles, _Indices]: ...
def compute_inertia(
    X: _Rows, metric: Distance, weights: _Weights, centers: _Array, resources: Resources
) -> tuple[_Indices, float]: ...
def compute_distances(
    X: _Rows, metric: Distance, centers: _Array, single_precision: bool, resources: Resources
) -> NDArray[np.floating[Any]]: ...
def compute_nearest_costs(
    X: _Rows,
    metric: Distance,
    centers: _Array,
    scale: float,
    resources: Resources,
    weights: _Weights = None,
) -> tuple[_Indices, _Doubles]: ...
def compute_magnitude(X: _Rows, resources: Resources) -> float: ...
def run_sampled_steps(
    X: _Rows,
    metric: Distance,
    rows: NDArray[np.int64],
    magnitude: float,
    state: tuple[Centers, _Doubles, _Doubles | None, bool],
    resources: Resources,
) -> list[float]: ...
def run_batch_step(
    X: _Rows,
    metric: Distance,
    weights: _Weights,
    should_label: bool,
    state: tuple[Centers, _Doubles, _Doubles | None, bool],
    resources: Resources,
) -> tuple[NDArray[np.int32], float] | None: ...
def compute_statistics(
    X: _Rows, metric: Distance, weights: _Weights, max_weight: float, resources: Resources
) -> DatasetStatistics: ...
def get_converted_dtype(X: _Arrays) -> np.dtype[Any]: ...
def copy_row_major(X: _Arrays, out: _Array, resources: Resources) -> None: ...
def merge_cluster_costs(first: _Bytes, second: _Bytes) -> _Bytes: ...
def fit_chunks(
    source: Any,
    statistics: DatasetStatistics,
    options: FitOptions,
    state: tuple[_Array, int, Sequence[float] | None],
    save_state: Callable[..., None] | None,
    resources: Resources,
) -> dict[str, Any]: ...
def fit_single_chunk(
    X: _Arrays,
    weights: _Weights,
    statistics: DatasetStatistics,
    options: FitOptions,
    state: tuple[_Array, int, Sequence[float] | None],
    save_state: Callable[..., None] | None,
    resources: Resources,
) -> dict[str, Any]: ...
def compute_column_ranges(X: _Rows, resources: Resources) -> tuple[_Doubles, _Doubles]: ...
def compute_cluster_means(
    X: _Arrays, labels: _Indices | None, n_clusters: int, resources: Resources
) -> tuple[_Doubles, _Doubles]: ...
def compute_column_squares(
    X: _Arrays,
    labels: _Indices | None,
    rounded: _Doubles,
    remainder: _Doubles,
    scales: _Doubles,
    resources: Resources,
) -> _Doubles: ...
def find_constant_columns(X: _Arrays, bounds: _Doubles) -> NDArray[np.bool_]: ...
def compute_column_moments(X: _Arrays, resources: Resources) -> _Doubles: ...
def scale_columns(
    X: _Arrays, mean: _Doubles, scale: _Doubles, out: NDArray[Any], resources: Resources
) -> None: ...
def compute_assigned_distances(
    X: _Rows,
    labels: _Indices | None,
    centers: _Array,
    scale: float,
    resources: Resources,
    metric: Distance = ...,
) -> _Doubles: ...
def compute_condensed_distances(
    X: _Rows, rows: _Indices, measure: _Measure, resources: Resources
) -> _Doubles: ...
def compute_linkage(
    distances: NDArray[np.float64], n_rows: int, linkage: Linkage, resources: Resources
) -> NDArray[np.float64]: ...
def sum_pairwise_distances(
    X: _Rows,
    rows: _Indices,
    measure: _Measure,
    clusters: _Indices,
    n_clusters: int,
    first_group: int,
    last_group: int,
    detailed: bool,
    resources: Resources,
) -> tuple[_Doubles, list[tuple[float, float, float]]]: ...
def count_concordant_pairs(within: _Doubles, distances: _Doubles) -> tuple[int, int]: ...
