import random
import zipfile
from datetime import datetime, time

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from csv_tables import DAMAGES, generate_damaged_file
from openpyxl import Workbook
from segmill.errors import InputError
from segmill.inputs.column_names import FILE_COLUMN
from segmill.inputs.keyed_frame import KeyedFrame
from segmill.inputs.sources import open_lookup_source, open_source
from segmill.options.inputs import ReadOptions
from segmill.options.limits import Limits
from segmill.spark.frames import collect_arrow
from segmill.spark.settings import override_settings

pytestmark = [pytest.mark.usefixtures("spark"), pytest.mark.slow]

LIMITS_BY_MODE = {
    "driver": Limits(),
    "driver scan": Limits(unsplit_text_bytes=1),
    "executor scan": Limits(unsplit_text_bytes=1, driver_scan_bytes=1, whole_file_bytes=1),
}


def collect_rows(source, *names):
    table = collect_arrow(source.frame).select(names or source.column_names)
    return [tuple(row.values()) for row in table.to_pylist()]


def read_outcome(path, limits):
    """Return the rows in file order, or the error message."""
    try:
        source = open_source(path, ReadOptions(limits=limits))
        table = collect_arrow(source.frame.select(source.row_number, *source.column_names))
        return [row[1:] for row in sorted(tuple(row.values()) for row in table.to_pylist())]
    except InputError as error:
        return str(error)


def write_parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_file_has_one_outcome_on_both_sides_of_every_limit(spark, tmp_path, damage):
    file = generate_damaged_file(random.Random(damage), damage, row_count=400)
    (path := tmp_path / "t.csv").write_bytes(file.content)
    with override_settings(spark, {"spark.sql.files.maxPartitionBytes": "8000"}):
        outcomes = [read_outcome(path, limits) for limits in LIMITS_BY_MODE.values()]
    assert outcomes == [outcomes[0]] * len(LIMITS_BY_MODE)
    assert outcomes[0] == file.rows or (file.may_be_refused and ", line " in outcomes[0])


@pytest.mark.parametrize("scan", ["auto", "spark"])
def test_csv_scan_has_the_rows_and_ids_of_the_frame(tmp_path, scan):
    lines = [
        "Title",
        "note,id",
        '"a,b", "c,""d""" ',
        ",",
        "note,id",
        'x,="007"',
        '5" pipe,\te',
        "y",
    ]
    (path := tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
    options = ReadOptions(limits=LIMITS_BY_MODE["driver scan"], scan=scan)
    keyed = KeyedFrame.from_source(open_source(path, options), "id", ["note"], options)
    blocks = keyed.build_dataset(["note"], 0, options.limits)
    rows = pa.concat_tables(blocks.aggregate(lambda block: [block]))
    assert rows == collect_arrow(keyed.frame).cast(rows.schema) == keyed.collect_rows()
    assert rows["c0"].to_pylist() == ["a,b", "x", '5" pipe', "y"]
    assert (blocks.row_count, blocks.scan) == (4, "direct" if scan == "auto" else "spark")


@pytest.mark.parametrize("mode", ["driver", "driver scan"])
def test_file_paths_are_decoded_and_name_archive_members(tmp_path, mode):
    options = ReadOptions(limits=LIMITS_BY_MODE[mode])
    with zipfile.ZipFile(tmp_path / "a b.zip", "w") as archive:
        for number, name in enumerate(["meter 1.csv", "50%20.csv"]):
            (tmp_path / name).write_text(f"id,x\n{number},2\n")
            archive.write(tmp_path / name, name)
    for location, directory in [("*.csv", tmp_path), ("a b.zip", tmp_path / "a b.zip")]:
        source = open_source(tmp_path / location, options)
        assert source.row_number is None
        assert dict(collect_rows(source, "id", FILE_COLUMN)) == {
            "0": f"{directory}/meter 1.csv",
            "1": f"{directory}/50%20.csv",
        }


def test_name_with_a_number_in_brackets_is_not_a_duplicate(tmp_path):
    (path := tmp_path / "t.csv").write_text("phone,phone (2),x,X,x (2)\n1,2,3,4,5\n")
    source = open_source(path, ReadOptions())
    assert source.column_names == ["phone", "phone (2)", "x", "X (3)", "x (2)"]
    assert source.resolve_name("Phone") == "phone"
    with pytest.raises(InputError, match="Two columns .* 'x'"):
        source.resolve_name("x")


@pytest.fixture
def ledger_path(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "id,net amount,day,local day\n"
        "a,5.5,2025-01-02,02/01/2025\nb,NA,2025-02-01,01/02/2025\nc,4,2025-03-01,01/03/2025\n"
    )
    return path


@pytest.mark.parametrize(
    ("condition", "expected_ids"),
    [
        ("`net amount` > 5", "a"),
        ("5 >= `NET AMOUNT` or id = 'id > 1'", "c"),
        ("`net amount` * 2 between 1 and 11 and day >= '2025-01-15'", "c"),
    ],
)
def test_where_compares_text_cells_by_value(ledger_path, condition, expected_ids):
    source = open_source(ledger_path, ReadOptions(where=condition))
    assert collect_rows(source, "id") == [(customer_id,) for customer_id in expected_ids]


@pytest.mark.parametrize(
    ("condition", "expected_message"),
    [
        ("id = 'z'", "No row of .* satisfies where="),
        ("amount > 1", "is invalid.*amount"),
        ("id >", "is invalid"),
        ("id > 1", "Column 'id' has 'a'.*a number"),
        ("`local day` > '2025-01-15'", "has '02/01/2025'.*to_date"),
        ("day > `local day`", "alphabetically"),
        ("int(`net amount`) > 1", "cannot convert a cell.*'5.5'"),
    ],
)
def test_unusable_condition_is_refused(ledger_path, condition, expected_message):
    with pytest.raises(InputError, match=expected_message):
        open_source(ledger_path, ReadOptions(where=condition))


def test_where_does_not_guess_the_decimal_mark(tmp_path):
    (path := tmp_path / "t.csv").write_text("id;x\na;1.250\n")
    with pytest.raises(InputError, match="has '1.250'.*`decimal`"):
        open_source(path, ReadOptions(where="x < 5"))
    source = open_source(path, ReadOptions(where="x < 5", decimal="point"))
    assert collect_rows(source) == [("a", "1.250")]


def test_lookup_table_ignores_where_and_header_row(spark, ledger_path):
    options = ReadOptions(where="id = 'a'", header_row=2)
    assert len(collect_rows(open_lookup_source(ledger_path, options, spark), "id")) == 3


def test_where_keeps_the_row_numbers(tmp_path):
    write_parquet(path := tmp_path / "t.parquet", x=[1, 5, 9])
    for data in (path, pd.read_parquet(path)):
        source = open_source(data, ReadOptions(where="x > 4"))
        assert collect_arrow(source.frame.select(source.row_number))[0].to_pylist() == [2, 3]


def test_numeric_workbook_cells_ignore_the_decimal_mark(read_rows, tmp_path):
    workbook = Workbook()
    for row in (["id", "price", "mixed"], [7, 1.789, 1.659], [1.5, 2, "2,5"]):
        workbook.active.append(row)
    workbook.save(path := tmp_path / "t.xlsx")
    assert read_rows(path, decimal="comma") == {
        "7": {"price": 1.789, "mixed": 1.659},
        "1.5": {"price": 2, "mixed": 2.5},
    }


def test_every_listed_parquet_file_is_read(tmp_path):
    for number, name in enumerate(["data[1]", "data1", "south/south"]):
        write_parquet(tmp_path / f"{name}.parquet", id=[number])
    for location, expected in [("", [0, 1, 2]), ("data[1].parquet", [0]), ("**", [0, 1, 2])]:
        rows = collect_rows(open_source(tmp_path / location, ReadOptions()))
        assert sorted(rows) == [(number,) for number in expected]
    (tmp_path / "north.csv").write_text("id\n3\n")
    with pytest.raises(InputError, match="both Parquet files and others.*north.csv"):
        open_source(tmp_path, ReadOptions())


def test_partition_directories_become_columns(tmp_path):
    for number in (1, 2):
        write_parquet(tmp_path / f"month=m{number}/part.parquet", id=[number])
    assert sorted(collect_rows(open_source(tmp_path, ReadOptions()))) == [(1, "m1"), (2, "m2")]
    write_parquet(tmp_path / "late.parquet", id=[3])
    with pytest.raises(InputError, match="not every Parquet file"):
        open_source(tmp_path, ReadOptions())
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="files of the Delta table.*`where`"):
        open_source(tmp_path / "month=m1", ReadOptions())


def test_nanosecond_timestamps_are_usable(tmp_path):
    instant = datetime(2025, 1, 2, 3, 4, 5)
    write_parquet(
        tmp_path / "month=m1/t.parquet", id=[1], at=pa.array([instant], pa.timestamp("ns"))
    )
    assert collect_rows(open_source(tmp_path, ReadOptions())) == [(1, instant, "m1")]


@pytest.mark.parametrize("time_type", [pa.time32("ms"), pa.time64("us"), pa.time64("ns")], ids=str)
def test_time_of_day_column_does_not_fail_a_run(read_rows, tmp_path, time_type):
    write_parquet(tmp_path / "t.parquet", x=[4, 6], clock=pa.array([time(7), time(8)], time_type))
    rows = read_rows(tmp_path / "t.parquet", id=None)
    assert {number: row["x"] for number, row in rows.items()} == {1: 4, 2: 6}
