"""Parquet files as input: type inference, and text columns as numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import add
from pathlib import Path

import pyarrow as pa

from .._io.column_selection import ColumnSelection
from .._io.identifiers import SAMPLE_ROWS
from .._io.parquet import ParquetFile, make_shards
from .arrow_rows import iter_arrow_tables, list_columns
from .input_table import InputFiles, InputTable, ReadOptions, check_size, read_shards
from .total_labels import CONTAINS_LABEL
from .total_rows import TotalRowDetector

_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def open_parquet(files: InputFiles, options: ReadOptions) -> "ParquetSource":
    paths = [Path(files.name)] if files.content else files.paths
    opened = [ParquetFile(path, files.content, not options.is_streamed) for path in paths]
    return ParquetSource(files.name, files.roots, opened, options)


class ParquetSource:
    def __init__(
        self, name: str, roots: Sequence[str], opened: Sequence[ParquetFile], options: ReadOptions
    ) -> None:
        self._name, self._roots, self._options = name, roots, options
        self._files = [file for file in opened if file.n_rows > 0]
        if not self._files:
            raise ValueError("the table has no rows")
        self.column_names: list[str] = self._files[0].schema.names
        self._n_rows = sum(file.n_rows for file in self._files)
        for file in self._files:
            file.check_columns(file.schema.names)
        if not options.is_streamed:
            check_size(self._n_rows, len(self.column_names))

    def select_columns(self, names: list[str], selection: ColumnSelection) -> InputTable:
        files, options, infer_features = self._files, self._options, selection.infers_features
        kept_columns = options.resolve_kept_columns(list_columns(files, self._roots))
        self._restrict_cache(names)
        n_sample_rows = SAMPLE_ROWS if options.is_streamed else self._n_rows
        text_columns = {name for file in files for name in file.text_columns}
        text_columns.update(selection.categorical)
        levels: dict[str, list[str]] = {}
        notes, separators, parse_text = list[str](), dict[str, str](), None

        # Polars is imported only if there are types to infer or text to read.
        if inferred := [name for name in names if infer_features or name in text_columns]:
            from .columns import describe_excluded_columns
            from .parquet_schema import infer_schema

            schema = infer_schema(files, inferred, n_sample_rows, selection, options)
            parse_text = schema.parse_text
            levels = {name: dictionary.levels for name, dictionary in schema.categories.items()}
            if infer_features:
                known = set(self.column_names)
                extra = (name for file in files for name in file.schema.names if name not in known)
                absent = dict.fromkeys(extra, "absent from the first file")
                notes = describe_excluded_columns({**schema.exclusion_reasons, **absent})
                names = [name for name in names if schema.exclusion_reasons[name] is None]
                self._restrict_cache(names)
            parsed = (name for name in names if name in text_columns and name not in levels)
            separators = {n: value for n in parsed if (value := schema.decimal_separators.get(n))}

        labels = {}
        strings = [field.name for field in files[0].schema if _is_string(field.type)]
        known_levels = {} if options.is_streamed else levels  # Far fewer to search than the rows.
        if any(name not in known_levels or _has_total_label(levels[name]) for name in strings):
            from .parquet_schema import read_total_labels

            labels = read_total_labels(files, strings, set(names) - set(levels))

        shards = make_shards(files, names, parse_text, first_row_number=1, categories=levels)
        detector = TotalRowDetector(self._n_rows, labels, partial(add, 1))
        iter_raw_chunks = partial(iter_arrow_tables, files, self._roots, kept_columns)
        table = read_shards(self._name, shards, options, iter_raw_chunks, (), detector, levels)
        is_embedding = len(names) == 1 and names[0] in files[0].list_columns
        return replace(
            table,
            column_notes=notes,
            decimal_separators=separators,
            is_embedding=is_embedding,
            levels=levels,
            raw_columns=kept_columns or self.column_names,
        )

    def _restrict_cache(self, names: list[str]) -> None:
        """With --keep, hold only the columns to cluster. The writer decodes the kept ones."""
        if self._options.keep is not None and not self._options.is_streamed:
            self._files[0].restrict_cache(names)


def _has_total_label(levels: Sequence[str]) -> bool:
    return any(re.search(CONTAINS_LABEL, level) for level in levels)


def _is_string(data_type: pa.DataType) -> bool:
    is_dictionary = pa.types.is_dictionary(data_type)
    return (data_type.value_type if is_dictionary else data_type) in _STRING_TYPES
