"""Fast, exact and reproducible k-means for CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._batch.function import kmeans_batch
from ._batch_result import FailedFitWarning, KMeansBatch
from ._compare import Comparison, compare_methods
from ._core import VERSION as __version__
from ._crosstab import CrossTable, crosstab
from ._io.scan import scan
from ._io.stream import Stream
from ._kmeans import FewDistinctRowsWarning, k_means, kmeans, kmeans_plusplus
from ._model import Model
from ._model_file import load, save
from ._onnx_registration import register_onnx_converters
from ._profile import Profile, profile
from ._result import KMeansResult
from ._runtime.config import show_config
from ._selection.choose_k import choose_k, score_partitions
from ._selection.stability import assess_stability
from ._stability import Stability
from ._standardize import Standardized, StandardizedStream, standardize
from ._validity.scores import (
    calinski_harabasz_score,
    davies_bouldin_score,
    silhouette_samples,
    silhouette_score,
)
from ._vote import Vote

if TYPE_CHECKING:
    from ._estimators import KMeans, MiniBatchKMeans
    from ._segment import read_table, segment
    from ._segmentation import DriftWarning, Segmentation

__all__ = [
    "Comparison",
    "CrossTable",
    "DriftWarning",
    "FailedFitWarning",
    "FewDistinctRowsWarning",
    "KMeans",
    "KMeansBatch",
    "KMeansResult",
    "MiniBatchKMeans",
    "Model",
    "Profile",
    "Segmentation",
    "Stability",
    "Standardized",
    "StandardizedStream",
    "Stream",
    "Vote",
    "__version__",
    "assess_stability",
    "calinski_harabasz_score",
    "choose_k",
    "compare_methods",
    "crosstab",
    "davies_bouldin_score",
    "k_means",
    "kmeans",
    "kmeans_batch",
    "kmeans_plusplus",
    "load",
    "profile",
    "read_table",
    "register_onnx_converters",
    "save",
    "scan",
    "score_partitions",
    "segment",
    "show_config",
    "silhouette_samples",
    "silhouette_score",
    "standardize",
]


def __getattr__(name: str) -> Any:
    # These names need modules that are slow to import, so they are imported on first use.
    if name in ("KMeans", "MiniBatchKMeans"):
        return getattr(import_module("._estimators", __name__), name)
    if name in ("read_table", "segment"):
        return getattr(import_module("._segment", __name__), name)
    if name in ("DriftWarning", "Segmentation"):
        return getattr(import_module("._segmentation", __name__), name)
    if name in ("dask", "plot"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
