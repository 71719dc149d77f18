"""The model file. docs/model-file.md describes the format."""

import json
import math
import os
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ._data.conversion import as_dense_table
from ._data.scaling import attach_scaling
from ._data.table import Doubles
from ._distribution import Distribution
from ._encoding import Category, Encoding, Transform, check_column_weights
from ._io.atomic import open_atomic
from ._model import Model, as_model, check_names
from ._runtime.float_environment import use_default_float_environment
from ._standardize import Standardized
from ._utils.text import format_choices
from ._utils.validation import DISTANCES, check_count

FORMAT = "fastkm-model"
VERSION = 3
_MAX_FILE_BYTES = 4 << 30


@use_default_float_environment
def save(model: Any, path: str | os.PathLike[str], *, scaling: Standardized | None = None) -> None:
    """Save a fitted model to a JSON file, which `load` and the command line can read.

    The file has the centers, the column names and any preprocessing. It does not have the labels of
    the training rows. Read more in `docs/model-file.md`.

    Parameters
    ----------
    model : KMeansResult, fitted estimator or Model
        The model to save.
    path : str or PathLike
        The file to write. An existing file is replaced atomically, so a failed write leaves it
        unchanged.
    scaling : Standardized, optional
        The result of `standardize` that produced the training data. A fit on that result already
        stores its scaling, so you need this parameter only if you fitted a plain copy of the
        standardized rows, such as a file or a Dask array. The loaded model then accepts rows in
        their original units.

    Examples
    --------
    >>> import fastkm
    >>> result = fastkm.kmeans([[0], [1], [10], [12]], 2, init=[[0], [10]])
    >>> fastkm.save(result, "model.json")
    """
    model = as_model(model, scaling)
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "method": model.method,
        "distance": model.distance,
        "names": model.names,
        "descriptions": model.descriptions,
        "sizes": model.sizes,
        **({"nearest_sizes": model.nearest_sizes} if model.nearest_sizes else {}),
        "columns": model.columns,
        "decimal_separators": model.decimal_separators,
        "nan_policy": model.nan_policy,
        "encoding": model.encoding and _format_encoding(model.encoding),
        "mean": None if model.mean is None else model.mean.tolist(),
        "scale": None if model.scale is None else model.scale.tolist(),
        "bounds": None if model.bounds is None else model.bounds.tolist(),
        "fill_values": None if model.fill_values is None else model.fill_values.tolist(),
        "distributions": model.distributions and [*map(asdict, model.distributions)],
        "dtype": model.centers.dtype.name,
        "centers": model.centers.tolist(),
        "checksum": _compute_checksum(model),
    }
    _parse_fields(fields)  # Raises if load would reject the file.
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    with open_atomic(Path(path)) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


@use_default_float_environment
def load(path: str | os.PathLike[str]) -> Model:
    """Load a model from a file that `save` or the command line wrote.

    The file is JSON, so loading it runs no code, unlike loading a pickle.

    Parameters
    ----------
    path : str or PathLike
        The file to read.

    Returns
    -------
    Model
        The centers and the preprocessing. Call its `predict` method to label new rows.

    Raises
    ------
    ValueError
        If the file is not a model file, is corrupt, or has a newer format than this version of
        fastkm supports.

    Examples
    --------
    >>> import fastkm
    >>> result = fastkm.kmeans([[0], [1], [10], [12]], 2, init=[[0], [10]])
    >>> fastkm.save(result, "model.json")
    >>> fastkm.load("model.json").predict([[2], [9]]).tolist()
    [0, 1]
    """
    if Path(path).stat().st_size > _MAX_FILE_BYTES:
        raise ValueError(f"{path} is not a fastkm model: it is over {_MAX_FILE_BYTES >> 30} GiB")
    try:
        fields = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is corrupt, or is not a fastkm model: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f"{path} is not a fastkm model")
    version = fields.get("version")
    if isinstance(version, int) and version > VERSION:
        message = f"{path} has format version {version}, from a newer fastkm"
        raise ValueError(f"{message}; the highest supported version is {VERSION}")
    try:
        return _parse_fields(fields)
    except KeyError as error:
        raise ValueError(f"{path} is corrupt: the key {error} is missing") from None
    except (ValueError, TypeError, ArithmeticError, AttributeError) as error:
        raise ValueError(f"{path} is corrupt: {error}") from None


def _parse_fields(fields: dict[str, Any]) -> Model:
    choices: Any = {"version": [1, 2, 3], "distance": DISTANCES, "dtype": ["float32", "float64"]}
    if fields["version"] == 3:
        choices["nan_policy"] = ["raise", "omit"]
    for key, values in choices.items():
        if fields[key] not in list(values):
            raise ValueError(f"{key} must be {format_choices(values)}, got {fields[key]!r}")
    if not isinstance(fields["method"], str):
        raise ValueError(f"method must be a string, got {fields['method']!r}")
    table = as_dense_table(fields["centers"], "centers")
    table.check_values()
    with np.errstate(over="raise"):
        centers = table.take(slice(None), np.dtype(fields["dtype"]).type)

    mean = scale = None
    if fields["mean"] is not None or fields["scale"] is not None:
        scaling = as_dense_table([fields["mean"], fields["scale"]], "mean and scale")
        scaling.check_columns(table.n_columns, None)
        mean, scale = scaling.take(slice(None)).astype(np.float64)
        if not (np.isfinite([mean, scale]).all() and scale.min() > 0):
            raise ValueError("mean and scale must be finite, and scale must be positive")
    bounds = fields.get("bounds")
    if bounds is not None:
        bounds = np.array(bounds, np.float64)
        if bounds.shape != (2, table.n_columns) or not np.isfinite(bounds).all():
            raise ValueError("bounds must be a finite minimum and maximum for each column")
    columns = None if fields["columns"] is None else tuple(fields["columns"])
    encoding = None
    if fields["version"] >= 3 and fields["encoding"] is not None:
        encoding = _parse_encoding(fields["encoding"], columns or ())
    if columns is not None and (
        len(set(map(str, columns)) & set(columns)) != len(columns)
        or len(encoding.features if encoding else columns) != table.n_columns
    ):
        raise ValueError("columns must be one distinct name for each column of the centers")
    separators = fields["decimal_separators"] if fields["version"] >= 2 else None
    if separators is not None and not (
        isinstance(separators, dict) and all(value in (".", ",") for value in separators.values())
    ):
        raise ValueError(f"decimal_separators must map names to '.' or ',', got {separators!r}")

    model = Model(
        centers, columns, mean, scale, fields["method"], fields["distance"], separators, bounds
    )
    if fields["version"] >= 3:
        model = _add_version_3_fields(replace(model, encoding=encoding), fields)
    if fields["checksum"] != _compute_checksum(model):
        raise ValueError(
            "checksum does not match: the centers or the preprocessing values were changed"
        )
    return replace(model, centers=attach_scaling(centers, model.scaling))


def _format_encoding(encoding: Encoding) -> dict[str, Any]:
    return {
        "standardized": encoding.is_standardized,
        "weights": dict(encoding.weights),
        "categories": {name: asdict(category) for name, category in encoding.categories.items()},
        "transforms": {
            name: {"kind": transform.kind, "parameters": transform.parameters.tolist()}
            for name, transform in encoding.transforms.items()
        },
    }


def _parse_encoding(fields: dict[str, Any], columns: tuple[str, ...]) -> Encoding:
    transforms = {name: _parse_transform(**item) for name, item in fields["transforms"].items()}
    categories = {name: _parse_category(**item) for name, item in fields["categories"].items()}
    weights = check_column_weights("weights", fields["weights"])
    if not columns or not {*transforms, *categories, *weights} <= set(columns):
        raise ValueError("encoding names a column that is not in columns")
    return Encoding(columns, transforms, categories, weights, bool(fields["standardized"]))


def _parse_transform(kind: str, parameters: Any) -> Transform:
    values = np.array(parameters, np.float64)
    if kind == "rank":
        is_valid = values.ndim == 2 and len(values) == 2 and values.size > 0
        is_valid = is_valid and bool((np.diff(values) > 0).all())
    elif kind == "log":
        is_valid = values.shape == (2,) and values[1] > 0
    else:
        is_valid = kind == "yeo-johnson" and values.shape == (1,)
    if not (is_valid and np.isfinite(values).all()):
        raise ValueError(f"the transform {kind!r} is unknown, or has invalid parameters")
    return Transform(kind, values)


def _parse_category(levels: Any, has_other: Any) -> Category:
    if len(set(map(str, levels)) & set(levels)) != len(levels) or not (levels or has_other):
        raise ValueError("the levels of a category must be distinct strings")
    return Category(tuple(levels), bool(has_other))


def _add_version_3_fields(model: Model, fields: dict[str, Any]) -> Model:
    n_clusters, n_features = model.centers.shape
    names, descriptions, sizes = fields["names"], fields["descriptions"], fields["sizes"]
    lengths = {"descriptions": n_clusters, "sizes": n_clusters, "fill_values": n_features}
    fields, lengths = {"nearest_sizes": None} | fields, lengths | {"nearest_sizes": n_clusters}
    nearest_sizes = fields["nearest_sizes"]
    for key, length in (lengths | {"distributions": len(model.columns or ())}).items():
        items = fields[key]
        if items is not None and not (isinstance(items, list | tuple) and len(items) == length > 0):
            raise ValueError(f"{key} must be null or a list of length {length}")
    distributions = fields["distributions"] and tuple(
        _parse_distribution(model.categories.get(name), **item)
        for name, item in zip(model.columns or (), fields["distributions"], strict=True)
    )
    return replace(
        model,
        nan_policy=fields["nan_policy"],
        fill_values=fields["fill_values"] and _parse_numbers("fill_values", fields["fill_values"]),
        names=None if names is None else check_names(names, n_clusters),
        descriptions=descriptions and tuple(map(str, descriptions)),
        sizes=sizes and _parse_counts("sizes", sizes),
        nearest_sizes=nearest_sizes and _parse_counts("nearest_sizes", nearest_sizes),
        distributions=distributions,
    )


def _parse_distribution(
    category: Category | None, edges: Any, counts: Any, n_missing: Any
) -> Distribution:
    if len(counts) != (len(category.levels) + 1 if category else len(edges)):
        raise ValueError("a distribution must have one count for each edge or level")
    n_missing, *counts = _parse_counts("counts", [n_missing, *counts])
    return Distribution(tuple(_parse_numbers("edges", edges).tolist()), tuple(counts), n_missing)


def _parse_counts(key: str, values: Any) -> tuple[int, ...]:
    counts = tuple(check_count(key, value, 0, 2**63 - 1) for value in values)
    if not any(counts):
        raise ValueError(f"{key} must not all be 0")
    return counts


def _parse_numbers(key: str, values: Any) -> Doubles:
    if not all(map(math.isfinite, values)):
        raise ValueError(f"{key} must be finite")
    return np.array(values, np.float64)


def _compute_checksum(model: Model) -> int:
    transforms = model.encoding.transforms if model.encoding else {}
    parameters = [transforms[name].parameters for name in model.columns or () if name in transforms]
    arrays = [model.centers, model.mean, model.scale, model.fill_values, *parameters]
    # Adding 0 turns −0 into 0, which a JSON tool may write without its sign.
    return zlib.crc32(
        b"".join((array + 0).astype("<f8").tobytes() for array in arrays if array is not None)
    )
