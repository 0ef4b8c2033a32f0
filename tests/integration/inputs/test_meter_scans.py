"""The cleaned meters are the same for either scan, and whichever meters are shuffled."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers import DISTRIBUTED_LIMITS
from segmill.datasets.meters import generate_addresses, generate_meters
from segmill.errors import InputError
from segmill.inputs.meters import cleaned_blocks, meter_index
from segmill.inputs.meters.layouts.detection import detect_meter_layout
from segmill.inputs.meters.readings import read_meters
from segmill.options.inputs import MeterReadOptions

METERS = generate_meters(240, 3, 24)
DAILY_ROWS, READING_ROWS = METERS.to_daily_rows(), METERS.to_reading_rows()
SLOT_NAMES = DAILY_ROWS.column_names[2:]


def write_files(directory, *tables):
    for index, table in enumerate(tables):
        pq.write_table(table, directory / f"{index}.parquet", row_group_size=len(table) // 3 + 1)
    return directory


def read_dataset(data, **option_values):
    options = MeterReadOptions(**{"limits": DISTRIBUTED_LIMITS} | option_values)
    return read_meters(detect_meter_layout(data, options), options)


def collect_contents(meters):
    rows = pa.concat_tables(meters.blocks.aggregate(lambda block: [block])).sort_by("id_hash")
    totals = meters.grid, meters.rows_read, meters.status_counts, meters.address_group_count
    return str(rows.schema), repr(rows.to_pylist()), totals  # as text, since NaN != NaN


def convert_columns(table, names, convert):
    return pa.table({n: convert(table[n]) if n in names else table[n] for n in table.column_names})


def to_decimals(column):
    return pa.array([None if x is None else Decimal(f"{x:.3f}") for x in column.to_pylist()])


def build_channel_rows():
    rows = READING_ROWS.to_pandas()
    rows = pd.concat([rows.assign(kind="İmport "), rows.assign(kind="EXPORT", kwh=0.25)])
    times = rows.pop("time")
    ids = " m" + rows["meter"].astype(str)
    return pa.table(rows.assign(meter=ids, date=times.dt.date, hour=times.dt.hour)).drop_columns(
        "__index_level_0__"
    )


SCAN_CASES = {
    "decimals and addresses": (
        convert_columns(DAILY_ROWS, SLOT_NAMES, to_decimals).join(
            generate_addresses(METERS.ids).select(["meter", "street", "community"]), "meter"
        ),
        {"levels": "street,community", "missing": "7.25"},
    ),
    "text": (
        convert_columns(DAILY_ROWS, DAILY_ROWS.column_names, lambda c: c.cast("string")),
        {"missing": "7"},
    ),
    "instants and integers": (
        convert_columns(
            convert_columns(READING_ROWS, ["time"], lambda c: pc.assume_timezone(c, "UTC")),
            ["kwh"],
            lambda column: pc.multiply(column, 1000).cast("int64", safe=False),
        ),
        {"timezone": "Asia/Shanghai", "unit": "Wh"},
    ),
    "channels and a clock": (
        build_channel_rows(),
        {"value": "kwh", "channel": "kind", "export_channels": "export"},
    ),
    "one meter per column": (
        pa.table(
            {"time": pd.date_range("2026-03-02", periods=72, freq="h", unit="us")}
            | {f"home {index}": kwh.ravel() for index, kwh in enumerate(METERS.kwh)}
        ),
        {"meter_columns": True},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("table", "options"), SCAN_CASES.values(), ids=SCAN_CASES)
def test_both_scans_give_the_same_meters(spark, tmp_path, table, options):
    write_files(tmp_path, table[:41], table[41:])
    direct, by_spark = (read_dataset(tmp_path, scan=scan, **options) for scan in ("auto", "spark"))
    assert (direct.blocks.scan, by_spark.blocks.scan) == ("direct", "spark")
    assert direct.meter_count >= 239
    assert collect_contents(direct) == collect_contents(by_spark)


@pytest.mark.slow
def test_address_table_must_match_a_meter(spark, tmp_path):
    addresses = generate_addresses(METERS.ids + 1000).to_pandas()
    with pytest.raises(InputError, match="No meter of .* has an address in `addresses`"):
        read_dataset(write_files(tmp_path, DAILY_ROWS), addresses=addresses, levels="city")


@pytest.mark.slow
def test_large_text_file_has_the_meters_of_parquet_in_a_sized_shuffle(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(cleaned_blocks, "_PARTITION_BYTES", 13 * len(READING_ROWS) // 3)
    rows = convert_columns(READING_ROWS, ["meter"], lambda column: column.cast("string"))
    expected = collect_contents(read_dataset(write_files(tmp_path, rows)))
    rows.to_pandas().to_csv(tmp_path / "t.csv", index=False, date_format="%m/%d/%Y %H:%M")
    limits = DISTRIBUTED_LIMITS.model_copy(update={"unsplit_text_bytes": 1})
    meters = read_dataset(tmp_path / "t.csv", limits=limits, dates="mdy")
    assert (meters.blocks.scan, meters.blocks.frame.rdd.getNumPartitions()) == ("direct", 4)
    assert collect_contents(meters) == expected


def test_only_meters_that_span_tasks_are_shuffled(spark, tmp_path, monkeypatch):
    # Meter 120 is split between the files, and the second file repeats a day of meter 5.
    write_files(tmp_path, DAILY_ROWS[:361], pa.concat_tables([DAILY_ROWS[361:], DAILY_ROWS[15:16]]))
    options = {"addresses": generate_addresses(METERS.ids[3:]).to_pandas(), "levels": "community"}
    meters = read_dataset(tmp_path, **options)
    shuffled_blocks = meters.blocks.open_cached_blocks(meters.caches[1])
    assert sorted(shuffled_blocks.aggregate(lambda block: block["id"].to_pylist())) == [5, 120]

    monkeypatch.setattr(meter_index, "_MAX_SIZES", (100, 1 << 20))
    all_shuffled = read_dataset(tmp_path, **options)
    assert len(all_shuffled.caches) == 1
    assert collect_contents(meters) == collect_contents(all_shuffled)


@pytest.mark.slow
def test_rows_added_after_indexing_do_not_duplicate_a_meter(spark, tmp_path, monkeypatch):
    def build_stale_index(layout, addresses, row_count):
        index = meter_index.build_meter_index(layout, addresses, row_count)
        return meter_index.MeterIndex(index.id_hashes, np.minimum(index.row_counts, 3), None)

    monkeypatch.setattr(cleaned_blocks, "build_meter_index", build_stale_index)
    write_files(tmp_path, DAILY_ROWS[:360], pa.concat_tables([DAILY_ROWS[360:], DAILY_ROWS[:3]]))
    assert read_dataset(tmp_path).meter_count == 240
