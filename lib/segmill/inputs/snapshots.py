"""Selects each customer's latest row from a table with one row per customer and month."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import Window
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.inputs.ids import build_id_column
from segmill.inputs.inference import infer_columns
from segmill.inputs.sources import Source
from segmill.options.inputs import ReadOptions
from segmill.spark.frames import collect_arrow

MAX_SNAPSHOTS = 5000
"""The distinct snapshot values become a literal map in the query plan."""

_IS_LATEST_COLUMN = "__latest"


def select_latest_snapshots(
    source: Source, id_name: str | None, snapshot_name: str, options: ReadOptions
) -> Source:
    """Keep each id's row with the greatest `snapshot_name`, and every row that has no id."""
    if not id_name:
        raise InputError(
            f"{format_option('snapshot')} needs {format_option('id')}, to group rows by customer."
        )
    name = source.resolve_name(snapshot_name)
    snapshot_text = source.get_column(snapshot_name).cast("string")
    distinct_rows = source.frame.select(snapshot_text).distinct().limit(MAX_SNAPSHOTS + 1)
    cells = collect_arrow(distinct_rows)[0].combine_chunks()
    if len(cells) > MAX_SNAPSHOTS:
        raise InputError(
            f"Column '{name}' has over {MAX_SNAPSHOTS:,} distinct values. "
            f"Set {format_option('snapshot')} to the column with each row's month."
        )
    sort_keys = _decode_snapshots(name, cells, options)
    sort_key = F.map_from_arrays(F.lit(cells.to_pylist()), F.lit(sort_keys.tolist()))[snapshot_text]
    ids = build_id_column(source, id_name)
    is_latest = ids.isNull() | (sort_key == F.max(sort_key).over(Window.partitionBy(ids)))
    frame = source.frame.withColumn(_IS_LATEST_COLUMN, is_latest).where(_IS_LATEST_COLUMN)
    return replace(source.with_frame(frame.drop(_IS_LATEST_COLUMN)), should_cache=True)


def _decode_snapshots(name: str, cells: pa.Array, options: ReadOptions) -> np.ndarray:
    """Return `cells` as numbers or days. Raise `InputError` if any is neither."""
    column = infer_columns({name: cells}, options)[name].resolve()
    is_ordered = column.kind in ("number", "date")
    values = column.decode(cells, ()).values if is_ordered else np.full(len(cells), np.nan)
    if np.isnan(values).any():
        example = cells[int(np.isnan(values).argmax())].as_py() or ""
        raise InputError(
            f"Column '{name}' must hold a date or a number in every row, but has '{example}'. "
            "Correct the cell."
        )
    return values
