"""The rows of a `KeyedFrame`, computed from a `TableScan`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from segmill.inputs.base import Source
from segmill.inputs.column_names import POSITION_COLUMN
from segmill.inputs.id_rules import clean_ids
from segmill.inputs.scans.arrow_ids import hash_ids, is_supported_id_type
from segmill.inputs.scans.direct import plan_direct_scan
from segmill.inputs.scans.session_zone import ZoneOffsets, query_session_offsets
from segmill.inputs.table_scan import TableScan
from segmill.options.inputs import ReadOptions
from segmill.spark.dataset import BlockDataset

_MAX_EXACT_POWER_OF_TEN = 22


@dataclass(frozen=True)
class KeyedScan:
    """Gives `id`, `id_hash` and value columns. `id_name` may be `POSITION_COLUMN`."""

    scan: TableScan
    id_name: str
    missing_tokens: tuple[str, ...]
    zone: ZoneOffsets | None = None  # instants become wall-clock times in it; by default, in UTC

    def build_dataset(self, names: Sequence[str | None]) -> BlockDataset[pa.Table]:
        """Return blocks with the columns `names` as c0, c1 and so on. None is an all-null one."""
        blocks = self.scan.build_dataset([self.id_name, *filter(None, names)])
        return blocks.map(partial(_key_rows, names, self.missing_tokens, self.zone))

    def read_table(self, names: Sequence[str | None]) -> pa.Table:
        """Return all rows of `build_dataset(names)`, read by the driver."""
        rows = self.scan.read_table([self.id_name, *filter(None, names)])
        return _key_rows(names, self.missing_tokens, self.zone, rows)


def plan_keyed_scan(
    source: Source, id_name: str | None, names: Sequence[str | None], options: ReadOptions
) -> KeyedScan | None:
    """Return a scan of the id, or else the row number, and `names`; None if Spark must read."""
    id_name, value_names = id_name and source.resolve_name(id_name), list(filter(None, names))
    if id_name and (text_scan := source.csv_scan or source.computed_scan):
        return KeyedScan(text_scan, id_name, source.missing_tokens)
    if id_name and not is_supported_id_type(source.frame.schema[id_name].dataType):
        return None
    if not (scan := plan_direct_scan(source, list(filter(None, [id_name, *value_names])), options)):
        return None
    has_instants = "timestamp" in map(source.get_type_name, value_names)
    zone = query_session_offsets(source.frame.sparkSession) if has_instants else None
    if id_name:
        return KeyedScan(scan, id_name, source.missing_tokens, zone)
    return KeyedScan(scan, POSITION_COLUMN, (), zone)


def _key_rows(
    names: Sequence[str | None],
    missing_tokens: tuple[str, ...],
    zone: ZoneOffsets | None,
    rows: pa.Table,
) -> pa.Table:
    id_cells, *columns = rows.columns
    ids, values = clean_ids(id_cells.combine_chunks(), missing_tokens), iter(columns)
    fields = {
        f"c{index}": _convert_values(next(values), zone)
        if name
        else pa.nulls(len(ids), pa.float64())
        for index, name in enumerate(names)
    }
    return pa.table({"id": ids, "id_hash": hash_ids(ids)} | fields)


def _convert_values(cells: pa.ChunkedArray, zone: ZoneOffsets | None) -> pa.ChunkedArray | pa.Array:
    if pa.types.is_timestamp(cells.type):
        return (
            zone.to_local_times(cells) if zone and cells.type.tz else cells.cast(pa.timestamp("us"))
        )
    return _convert_decimals(cells.combine_chunks()) if pa.types.is_decimal(cells.type) else cells


def _convert_decimals(cells: pa.Array) -> pa.Array:
    """Return the nearest doubles, as Spark does. Arrow's own cast may be one bit off."""
    words = np.frombuffer(cells.buffers()[1], np.int64, 2 * len(cells), 16 * cells.offset)
    low, high, scale = words[0::2], words[1::2], cells.type.scale
    is_exact = (high == low >> 63) & (low > -(2**53)) & (low < 2**53)
    if scale > _MAX_EXACT_POWER_OF_TEN or not is_exact.all():
        return cells.cast(pa.string()).cast(pa.float64())
    return pa.array(low / 10.0**scale, mask=cells.is_null().to_numpy(zero_copy_only=False))
