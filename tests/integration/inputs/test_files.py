import csv
import gzip
import io
import random
from datetime import date, timedelta

import numpy as np
import pytest
from helpers import DISTRIBUTED_LIMITS
from segmill.errors import InputError
from segmill.inputs.customers import build_customer_dataset
from segmill.inputs.feature_selection import select_features
from segmill.inputs.sources import open_source
from segmill.options.inputs import ReadOptions
from segmill.options.limits import Limits
from segmill.spark.settings import override_settings

pytestmark = pytest.mark.slow

NUMBER_TRANSLATIONS = [
    str.maketrans(mapping)
    for mapping in ({}, {",": ""}, {",": ".", ".": ","}, {",": " ", ".": ","})
]
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"]
VALID_ROWS = b"id,x,y\n" + "".join(f"{i},{i % 7},{i % 5}\n" for i in range(9000)).encode()
INVALID_FILES = {
    "empty": (b"", "is empty"),
    "only a header": (b"id,x,y\n", "has no rows"),
    "no header": (b"1,2,3\n4,5,6\n", "names the columns"),
    "gbk": ("id,x,地区\n1,2,北京\n".encode("gbk"), "`encoding`"),
    "gbk after the head": (VALID_ROWS + "北京,1,2\n".encode("gbk"), "`encoding`"),
    "text among numbers": (VALID_ROWS + b"z,many,2\n", "'x'.*customer z has 'many'"),
    "extra cell": (VALID_ROWS + b"z,1,5,2\n", "'z,1,5,2.*more cells"),
    "unclosed quote": (VALID_ROWS + b'z,"1,2\nw,3,4\n', "quote that does not close"),
    "duplicate id": (b"id,x,y\n1,2,3\n1,4,5\n", "repeats ids.*'1'"),
    "duplicate column": (b"id,id,y\n1,2,3\n2,4,5\n", "Two columns"),
    "no usable column": (b"id,x,y\n1,2,3\n2,2,3\n", "No column"),
    "too many columns": (b",".join(b"c%d" % i for i in range(20_001)) + b"\n", "the limit is"),
}


def generate_rows(rng, id_width, allow_line_breaks):
    regions = ["北京", "a,b", 'say "hi"', "x;y", "two\nlines" if allow_line_breaks else "two"]
    return {
        f"{number:0{id_width}}": {
            "net amount": rng.choice([None, *[round(rng.uniform(-9e4, 9e4), 2)] * 5]),
            "since": str(date(2020, 1, 1) + timedelta(rng.randrange(2000))),
            "地区": rng.choice(regions),
        }
        for number in range(40)
    }


def format_in_random_dialect(rng, rows):
    translation, date_format = rng.choice(NUMBER_TRANSLATIONS), rng.choice(DATE_FORMATS)
    currency, padding = rng.choice(["", "$"]), rng.choice(["", "  "])
    missing_token, id_index = rng.choice(["", "NA", "Null", "--"]), rng.randrange(4)
    stream = io.StringIO()
    writer = csv.writer(
        stream,
        delimiter=rng.choice(",;\t|"),
        quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    writer.writerows(rng.choice([[], [["Customer export"], []]]))
    header = [rng.choice(["id", "ID", " Id "]), "net amount", "since", "地区"]
    writer.writerow(np.roll(header, id_index))
    for customer_id, row in rows.items():
        amount, since, region = row.values()
        cells = [
            customer_id + padding,
            missing_token
            if amount is None
            else padding + currency + f"{amount:,.2f}".translate(translation),
            format(date.fromisoformat(since), date_format),
            region,
        ]
        writer.writerow(np.roll(cells, id_index))
        writer.writerows(rng.choice([[], [], [], [[]], [[""] * 4]]))
    return stream.getvalue()


def select_customers(table):
    return build_customer_dataset(table, select_features(table, table.options, 12).features)


@pytest.mark.parametrize("seed", range(6))
def test_random_table_in_random_dialect_round_trips(read_rows, tmp_path, seed, is_large_csv):
    rng = random.Random(seed)
    rows = generate_rows(rng, id_width=[3, 20][seed % 2], allow_line_breaks=seed % 4 == 0)
    other_encodings = [] if is_large_csv and seed else ["gbk", "utf-16"]
    encoding = rng.choice(["utf-8", "utf-8-sig", *other_encodings])
    content = format_in_random_dialect(rng, rows).encode(encoding)
    path = tmp_path / f"t.{['csv', 'tsv', 'csv.gz'][seed % 3]}"
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    assert read_rows(path, encoding=encoding) == rows


def test_files_in_a_directory_may_differ_in_column_order(read_rows, tmp_path):
    (tmp_path / "a.csv").write_text("id,x,y\n1,10,20\n")
    (tmp_path / "b.csv").write_text("Y;id;x\n40;2;30\n")
    assert read_rows(tmp_path) == {"1": {"x": 10, "y": 20}, "2": {"x": 30, "y": 40}}
    with pytest.raises(InputError, match="no defined order.*`id`"):
        read_rows(tmp_path, id=None)


@pytest.mark.parametrize("is_large_csv", [True], indirect=True)
@pytest.mark.parametrize("scan", ["auto", "spark"])
def test_large_file_is_split_and_numbered_in_order(spark, read_rows, tmp_path, is_large_csv, scan):
    path = tmp_path / "t.csv"
    path.write_text("x,y\n" + "".join(f"{i},0.5\n" for i in range(1, 3001)))
    options = ReadOptions(limits=Limits(unsplit_text_bytes=1), where="x > 10", scan=scan)
    with override_settings(spark, {"spark.sql.files.maxPartitionBytes": "8000"}):
        assert open_source(path, options).frame.select("x").rdd.getNumPartitions() > 1
        rows = read_rows(path, id=None, where=options.where, scan=scan)
    assert {number: row["x"] for number, row in rows.items()} == {i: i for i in range(11, 3001)}


def test_short_rows_trailing_separators_and_padded_quotes(read_rows, tmp_path, is_large_csv):
    (tmp_path / "t.csv").write_text('x,id,y\n1, "a, b", 2\n3,c\n5,d,6,,\n7\n')
    assert read_rows(tmp_path) == {
        "a, b": {"x": 1, "y": 2},
        "c": {"x": 3, "y": None},
        "d": {"x": 5, "y": 6},
    }


@pytest.mark.parametrize("terminators", [("\r\n", "\n", "\r\n"), ("\n", "\r\n", "\n"), "\r\r\r"])
def test_line_terminators(read_rows, tmp_path, terminators, is_large_csv):
    (tmp_path / "t.csv").write_bytes('id,x{}a,"1"{}b,2{}'.format(*terminators).encode())
    assert read_rows(tmp_path) == {"a": {"x": 1}, "b": {"x": 2}}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_is_rejected_with_its_cause(read_table, tmp_path, case, is_large_csv):
    content, expected_message = INVALID_FILES[case]
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=expected_message):
        select_customers(read_table(tmp_path / "t.csv"))


def test_rows_outside_the_sample_are_decoded_on_executors(read_table, tmp_path, is_large_csv):
    (path := tmp_path / "t.csv").write_bytes(VALID_ROWS)
    customers = select_customers(read_table(path, limits=DISTRIBUTED_LIMITS))
    assert 800 < len(customers.sample) < 1200
    assert customers.blocks.aggregate(len) == 9000

    path.write_bytes(VALID_ROWS + b"z,many,2\n")
    customers = select_customers(read_table(path, limits=DISTRIBUTED_LIMITS))
    with pytest.raises(InputError, match="customer z has 'many'.*missing='many'"):
        customers.blocks.aggregate(len)


@pytest.mark.parametrize("extension", ["csv.gz", "parquet"])
def test_truncated_file_is_named(read_table, tmp_path, power_customers, extension):
    write_file = power_customers.to_csv if extension == "csv.gz" else power_customers.to_parquet
    for stem in "ab":
        write_file(tmp_path / f"{stem}.{extension}", index=False)
    truncated_path = tmp_path / f"b.{extension}"
    truncated_path.write_bytes(truncated_path.read_bytes()[:-2000])
    with pytest.raises(InputError, match=f"Cannot read .*{truncated_path.name}"):
        read_table(tmp_path, id="customer")


def test_delta_input_is_pinned_to_its_version(spark, tmp_path):
    spark.range(5).write.format("delta").save(str(tmp_path))
    source = open_source(tmp_path, ReadOptions())
    spark.range(5, 9).write.format("delta").mode("append").save(str(tmp_path))
    assert (source.version, source.frame.count()) == (0, 5)
