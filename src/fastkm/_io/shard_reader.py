"""One pass over the shards of a stream, which splits large shards and merges small ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby

from .._data.table import DenseTable
from .merging import merge_chunks
from .shards import Shard

ROW_OVERHEAD_BYTES = 64  # The label, bounds and other working values of a row.
# A shard is merged with its neighbors if it is within both of these limits.
_MAX_SMALL_SHARD_ROWS = 1 << 14
_MIN_SMALL_SHARDS_PER_CHUNK = 4


def count_mapped_rows(max_bytes: int, row_bytes: int) -> int:
    """Return the size of a chunk that is used in place, with no copy or conversion of its rows."""
    return max_bytes // (row_bytes + ROW_OVERHEAD_BYTES)


@dataclass(frozen=True)
class ShardReader:
    """The `iter_chunks` of a stream whose rows are not transformed. A call starts a pass."""

    shards: Sequence[Shard]
    schema: DenseTable
    chunk_rows: int
    mapped_chunk_bytes: int = 0  # A mapped shard's chunks may exceed `chunk_rows` up to this size.

    @cached_property
    def n_rows(self) -> int:
        return sum(shard.n_rows for shard in self.shards)

    def is_merged(self, shard: Shard) -> bool:
        max_rows = min(self.chunk_rows // _MIN_SMALL_SHARDS_PER_CHUNK, _MAX_SMALL_SHARD_ROWS)
        return len(self.shards) > 1 and shard.n_rows <= max_rows

    def __call__(self) -> Iterator[DenseTable]:
        for are_merged, group in groupby(self.shards, self.is_merged):
            chunks = chain.from_iterable(map(self._read_shard, group))
            max_rows = min(self.chunk_rows, self.n_rows)
            yield from merge_chunks(chunks, max_rows) if are_merged else chunks

    def _read_shard(self, shard: Shard) -> Iterator[DenseTable]:
        max_bytes = self.mapped_chunk_bytes if shard.is_mapped else 0
        chunk_rows = max(self.chunk_rows, count_mapped_rows(max_bytes, shard.row_bytes))
        for table in shard.iter_chunks(chunk_rows):
            table.check_columns(self.schema.n_columns, self.schema.columns)
            yield table
