"""CRC-32 checksums of values, which do not depend on their dtype, layout or chunk sizes."""

import operator
import zlib
from functools import lru_cache
from typing import Any

import numpy as np

from .._data.table import Table
from .executor import Chunk, ChunkExecutor

_VALUE_BYTES = 8
# Polynomials over GF(2) have zlib's bit order: the highest bit is the coefficient of x**0.
_ONE = 1 << 31
_MODULUS = 0xEDB88320  # Without its term x**32.


def compute_checksum(values: Any, initial_value: int = 0) -> int:
    """Return the CRC-32 of the values as little-endian float64."""
    return zlib.crc32(np.ascontiguousarray(values, "<f8").data, initial_value)


def compute_table_checksum(table: Table) -> int:
    checksum = 0
    for _, values in table.iter_blocks():
        checksum = compute_checksum(values, checksum)
    return checksum


def compute_data_checksums(executor: ChunkExecutor) -> tuple[int, int]:
    """Return the checksums of all rows and of all weights, which is 0 if there are none."""
    rows_checksum = weights_checksum = 0
    for _, n_rows, rows, weights in sorted(executor.map_reduce(_describe_chunk, operator.add)):
        n_bytes = _VALUE_BYTES * n_rows
        rows_checksum = _combine_checksums(rows_checksum, rows, n_bytes * executor.schema.n_columns)
        weights_checksum = _combine_checksums(weights_checksum, weights, n_bytes)
    return rows_checksum, weights_checksum


def _describe_chunk(chunk: Chunk) -> list[tuple[int, int, int, int]]:
    """Return a list, because the results of an executor are merged in any order."""
    weights = 0 if chunk.weights is None else compute_checksum(chunk.weights)
    return [(chunk.first_row, chunk.table.n_rows, compute_table_checksum(chunk.table), weights)]


def _combine_checksums(first: int, second: int, second_bytes: int) -> int:
    """Return the CRC-32 of a concatenation. Appending n bits multiplies a CRC by x**n."""
    return _multiply_polynomials(first, _compute_power_of_x(8 * second_bytes)) ^ second


@lru_cache(maxsize=1024)
def _compute_power_of_x(exponent: int) -> int:
    if exponent < 32:
        return _ONE >> exponent
    half = exponent // 2
    return _multiply_polynomials(_compute_power_of_x(half), _compute_power_of_x(exponent - half))


def _multiply_polynomials(first: int, second: int) -> int:
    product = 0
    for degree in range(32):
        if first & (_ONE >> degree):
            product ^= second
        second = (second >> 1) ^ (_MODULUS if second & 1 else 0)
    return product
