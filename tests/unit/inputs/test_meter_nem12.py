import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from segmill.errors import InputError
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.meters import cleaning
from segmill.inputs.meters.cleaning_pass import BlockCleaner
from segmill.inputs.meters.layouts.base import Nem12Slots, ReadingFormat
from segmill.inputs.meters.nem12 import parse_nem12, parse_nem12_files
from segmill.inputs.meters.packing import ChunkPacker

READING_FORMAT = ReadingFormat(
    row_format=Nem12Slots(),
    value_spec=ColumnSpec("readings", "number"),
    unit="kWh",
    stamp="start",
    has_channels=True,
)


def format_channel(channel="E1", unit="kWh", interval=30, meter_id="NMI1"):
    return f"200,{meter_id},E1B1,1,{channel},N1,1,{unit},{interval},"


def format_day(value, slot_count=48, quality="A", updated="", day="20260313"):
    return f"300,{day},{f'{value},' * slot_count}{quality},,,{updated},"


def build_file(*records):
    return "\n".join(["100,NEM12,202603200000,A,B", *records, "900"]).encode()


def read_files(*contents, timezone=None):
    """Return the rows of the cleaned meters, and the counts of their readings by status."""
    packer = ChunkPacker(READING_FORMAT, (), {}, assume_utc=False, is_cumulative=False)
    batches = [parse_nem12(content, "a.csv") for content in contents]
    batches = [batch.set_column(2, "file", pa.repeat("", len(batch))) for batch in batches]
    chunks = pa.Table.from_batches(packer(batches))
    chunks = chunks.append_column("id_hash", [np.zeros(len(chunks), np.int64)])
    meters, statistics = BlockCleaner(READING_FORMAT, timezone, False, False)(
        chunks.sort_by([("id", "ascending"), ("channel", "ascending")])
    )
    return meters.to_pylist(), statistics.status_counts


def read_kwh(*contents, timezone=None):
    """Return the only meter's kWh per half hour."""
    (meter,), _ = read_files(*contents, timezone=timezone)
    assert meter["interval_minutes"] == 30
    return np.array(meter["power_kw"]) / 2


def build_zip(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "compress"), [("a.csv", bytes), ("a.csv.gz", gzip.compress), ("a.zip", build_zip)]
)
def test_a_file_may_be_compressed(name, compress):
    content = compress(build_file(format_channel(), format_day(3)))
    (batch,) = parse_nem12_files([pa.record_batch({"file": [name], "content": [content]})], 10**6)
    assert batch["values"].to_pylist() == [[3] * 48]


def test_the_100_record_is_optional():
    assert_array_equal(read_kwh(f"{format_channel()}\r\n{format_day(3)}".encode()), [3] * 48)


def test_export_in_another_file_is_subtracted_and_reactive_channels_are_ignored():
    imported = build_file(
        format_channel(), format_day(3), format_channel("Q1", "kVArh"), format_day(7)
    )
    exported = build_file(format_channel("B1", "Wh"), format_day(500))
    assert_array_equal(read_kwh(imported, exported), [2.5] * 48)


def test_channels_are_summed_at_their_common_interval():
    quarter_hourly = format_channel("E2", interval=15), format_day(1, 96)
    content = build_file(format_channel(), format_day(3), *quarter_hourly)
    assert_array_equal(read_kwh(content), [5] * 48)


def test_a_later_record_replaces_an_earlier_one_with_the_same_update_time():
    assert_array_equal(
        read_kwh(build_file(format_channel(), format_day(1), format_day(2))), [2] * 48
    )


@pytest.mark.parametrize("step", [1, -1])
def test_the_greatest_update_time_wins_in_any_order(step):
    days = [format_day(9, 48, "S14", "20260314000000"), format_day(1, 48, "A", "20260401000000")]
    (meter,), counts = read_files(*(build_file(format_channel(), day) for day in days[::step]))
    assert meter["power_kw"] == [2] * 48
    assert counts[[cleaning.SUPERSEDED, cleaning.SUBSTITUTED]].tolist() == [48, 0]
    assert_array_equal(read_kwh(build_file(format_channel(), *days[::step])), [1] * 48)


def test_null_and_estimated_readings_are_gaps_and_substituted_ones_are_counted():
    qualities = "400,1,1,A,,", "400,2,3,N,,", "400,4,4,E52,,", "400,5,9,S14,,", "400,10,48,A,,"
    other_channel = format_channel("E2"), format_day(1)
    content = build_file(format_channel(), format_day(1, quality="V"), *qualities, *other_channel)
    (meter,), counts = read_files(content)
    assert_array_equal(meter["power_kw"], [4] + [np.nan] * 3 + [4] * 44)
    assert counts[[cleaning.ESTIMATED, cleaning.SUBSTITUTED]].tolist() == [1, 5]


@pytest.mark.parametrize(("day", "first_slot"), [("20260113", 2), ("20260713", 0)])
def test_market_time_is_converted_to_daylight_saving_time(day, first_slot):
    kwh = read_kwh(
        build_file(format_channel(), format_day(1, day=day)), timezone="Australia/Sydney"
    )
    assert np.flatnonzero(kwh == 1).tolist() == list(range(first_slot, first_slot + 48))


def test_a_meter_without_an_energy_channel_is_rejected():
    reactive = [format_channel("Q1", "kVArh", meter_id=meter_id) for meter_id in ("NMI1", "NMI2")]
    files = [build_file(channel, format_day(1)) for channel in (format_channel(), *reactive)]
    meters, _ = read_files(*files)
    assert [meter["reject_reason"] for meter in meters] == [None, "no import or export channel"]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([format_channel(), "300,20260313,1,2"], "a.csv, line 3.*truncated"),
        ([format_channel(interval=15), format_day(1, 288)], "288 values.*requires 96"),
        ([format_channel(interval=15), format_day(1)], "48 values.*requires 96"),
        ([format_channel(), format_day(1, quality="V"), "400,1,9,A,,"], "every interval"),
        ([format_channel(), format_day("1_0")], "not a number"),
        ([format_day(1)], "no preceding 200 record"),
        ([format_channel(), format_day(1), "400,1,49,N,,"], "expected 1 to 48"),
        ([format_channel(), '"' + format_day(1), format_day(1)], "line 3"),
        ([format_channel(), format_day(1)[1:]], "record type is '00'"),
    ],
)
def test_a_damaged_record_is_reported(records, message):
    with pytest.raises(InputError, match=message):
        parse_nem12(build_file(*records), "a.csv")


def test_a_file_without_its_end_record_is_refused():
    with pytest.raises(InputError, match="truncated.*900"):
        parse_nem12(build_file(format_channel(), format_day(1))[:-4], "a.csv")
