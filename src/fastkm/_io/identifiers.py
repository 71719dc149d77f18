"""Detection of numeric columns that are not features: identifiers, dates and cluster labels."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

INDEX = "the index"
SAMPLE_ROWS = 2_000  # A stream's columns are classified by its first rows.
RESAMPLE_BYTES = 2 << 20  # Of one column's values, if `needs_larger_sample`.

_INTEGER_PROBE_ROWS = 20
_MIN_COUNTER_ROWS = 3  # For consecutive integers that are sorted and start at 0 or 1.
_MIN_WEAK_COUNTER_ROWS = 10  # For those that meet only one of these two conditions.
_MIN_DISTINCT_FRACTION = 0.9
_MIN_UNNAMED_DATES = 5  # About 4% of the integers near 20 million are valid as YYYYMMDD.
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 10_000, 73_050  # 1927 and 2099 in a spreadsheet.

_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)*|__index_level_\d+__|__null_dask_index__")
_CLUSTER_NAME = re.compile(r"(nearest_\d+_)?cluster(_\d+)?")
_DISTANCE_NAME = re.compile(r"(cluster|nearest_\d+)_(distance|silhouette)(_\d+)?")

# These patterns match a whole name, as lowercase words that are separated by spaces.
_ENTITY = (
    "(account|acct|invoice|cust|customer|client|kunden|store|shop|branch|order|item|product|user"
    "|employee|emp|patient|vendor|supplier|row)"
)
_NUMBERED = f"({_ENTITY}|member|student|policy|ticket|serial|transaction|card|phone|record|movie)"
_NUMBER = "(no|nr|num|number|nummer|#|ref|idx)"
_ID_NAME = re.compile(
    r"(.* )?(id|key|code|[ug]?uid|sku|ssn|zip|zipcode|postcode|postalcode|plz|fips|isbn|ean|upc)"
    r"( ?\d+)?"
    f"|(.* )?{_NUMBERED} ?(id|key|code|{_NUMBER})|{_ENTITY}"
    "|(id|cod|codigo) .*|code postal|row index|level 0|rownames"
)
_DISTINCT_ID_NAME = re.compile(f"(.* )?({_NUMBER}|ids|phone)|index|")
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|datum|dob|\w+ed (at|on))|(date|fecha) .*")
_SERIAL_DATE_NAME = re.compile(r"day|week|month|period|start|end|birthday|\w+(ed|date)|dt .*|.* dt")
# A name such as "lines of code" or "has id" measures something about its last word.
_QUANTITY_NAME = re.compile(
    "(?!date ).* (of|per|by|since|until|to|in|for) .*|(has|is|n|num|total|avg) .*|.* count"
)


def is_index_name(name: str) -> bool:
    """Test whether pandas or Dask gives this name to an index that has none."""
    return _INDEX_NAME.fullmatch(name) is not None


def is_cluster_name(name: str) -> bool:
    """Test whether --out gives this name to the column of the clusters' names."""
    return re.fullmatch(r"cluster_name(_\d+)?", name) is not None


def classify_numbers(name: str, values: NDArray[Any]) -> str | None:
    """Return what a column holds, or None if it is a feature. `values` must have no NaN."""
    if len(values) == 0:
        return None
    if _DISTANCE_NAME.fullmatch(name):
        return "distances to clusters"
    words = _split_words(name)
    is_quantity = _QUANTITY_NAME.fullmatch(words) is not None
    if not is_quantity and _are_named_dates(words, values):
        return "dates"
    if not _are_integers(values[:_INTEGER_PROBE_ROWS]) or not _are_integers(values):
        return None
    if _CLUSTER_NAME.fullmatch(name):
        return "cluster labels"
    # The last value may belong to a total row.
    if _is_counter(values) or (len(values) > _MIN_WEAK_COUNTER_ROWS and _is_counter(values[:-1])):
        return "identifiers"
    # pandas' reset_index() writes "index", whereas "Index" may be a measurement.
    if name == "index" or (not is_quantity and _ID_NAME.fullmatch(words)):
        return "identifiers"
    if len(values) >= _MIN_UNNAMED_DATES and _are_compact_dates(values):
        return "dates"
    if not is_quantity and _DISTINCT_ID_NAME.fullmatch(words):
        is_distinct = len(np.unique(values)) >= _MIN_DISTINCT_FRACTION * len(values)
        return "identifiers" if is_distinct else None
    return None


def needs_larger_sample(name: str, values: NDArray[Any], n_rows: int) -> bool:
    """Test whether more of a column's `n_rows` rows could change the class of its first values."""
    if len(values) == 0 or classify_numbers(name, values) is not None:
        return True
    # The values may be part of a shuffled counter.
    is_in_range = _are_integers(values) and values.min() >= 0 and values.max() <= n_rows
    return bool(is_in_range) and len(np.unique(values)) == len(values)


def _split_words(name: str) -> str:
    """Turn "StoreID_2 (old)" into "store id 2". A name with no letter or digit becomes empty."""
    name = re.sub(r"(?<=.)\(.*\)|(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", name.lower()))


def _are_integers(values: NDArray[Any]) -> bool:
    return bool((np.isfinite(values) & (np.trunc(values) == values)).all())


def _is_counter(values: NDArray[Any]) -> bool:
    count, low = len(values), float(values.min())
    if count < _MIN_COUNTER_ROWS or float(values.max()) - low != count - 1:
        return False
    steps = np.diff(values)
    conditions = ((steps > 0).all() or (steps < 0).all(), low in (0, 1))
    is_counter = any(conditions) if count >= _MIN_WEAK_COUNTER_ROWS else all(conditions)
    return is_counter and len(np.unique(values)) == count


def _are_named_dates(words: str, values: NDArray[Any]) -> bool:
    if _DATE_NAME.fullmatch(words):  # Durations, such as "date diff", are smaller.
        return bool((values >= _MIN_SERIAL_DATE).mean() > 0.5)
    if _SERIAL_DATE_NAME.fullmatch(words):
        return bool(values.min() >= _MIN_SERIAL_DATE and values.max() <= _MAX_SERIAL_DATE)
    return False


def _are_compact_dates(values: NDArray[Any]) -> bool:
    """Test whether all the integers have the form YYYYMMDD."""
    if values.min() < 1900_01_01 or values.max() > 2099_12_31:
        return False
    month, day = np.divmod(values % 1_00_00, 100)
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())
