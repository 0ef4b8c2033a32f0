"""The direct scan gives the rows that Spark's scan does, or is not used."""

import datetime
import decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import segmill
from helpers import DISTRIBUTED_LIMITS, collect_by_id, create_frame
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F
from segmill.errors import InputError
from segmill.inputs.id_rules import clean_ids
from segmill.inputs.ids import build_id_column, hash_id
from segmill.inputs.keyed_frame import KeyedFrame
from segmill.inputs.scans.arrow_ids import hash_ids
from segmill.inputs.sources import open_source
from segmill.options.inputs import ReadOptions
from segmill.spark.frames import collect_arrow
from segmill.spark.settings import override_settings
from segmill.spark.tasks import TableChunks

pytestmark = pytest.mark.slow

NUMBERS = pa.table({"id": range(40), "x": np.arange(40.0)})


@pytest.fixture(autouse=True)
def utc_session(spark):
    with override_settings(spark, {"spark.sql.session.timeZone": "UTC"}):
        yield


def open_keyed_frame(data, id_name="id", **options):
    options = ReadOptions(**options)
    source = open_source(data, options)
    names = [name for name in source.usable_column_names if name != id_name]
    return KeyedFrame.from_source(source, id_name, names, options)


def assert_scans_are_equal(keyed):
    assert keyed.scan
    expected = collect_arrow(keyed.frame).sort_by("id")
    blocks = keyed.scan.build_dataset(keyed.column_names)
    from_tasks = blocks.aggregate(lambda rows: TableChunks([rows])).to_table()
    assert len(expected)
    for actual in (from_tasks, keyed.collect_rows()):
        assert actual.schema.types == expected.schema.types
        assert actual.sort_by("id").to_pydict() == expected.to_pydict()


def generate_typed_table(rng, ids, min_day=-25_000):
    """Return a column of each supported type, with nulls."""
    size = len(ids)
    integers, words = rng.integers(0, 100, size), rng.choice(["a", " b ", "", "é", "否"], size)
    microseconds = rng.integers(min_day * 86_400_000_000, 2**56, size)
    columns = {
        **{name: pa.array(integers).cast(name) for name in ("int8", "uint8", "int32", "uint32")},
        "long": pa.array(rng.integers(-(2**63), 2**63, size)),
        "float": pa.array(rng.normal(size=size), pa.float32()),
        "dotted.name": pa.array(rng.normal(size=size)),
        "flag": pa.array(integers < 50),
        "text": pa.array(words),
        "large": pa.array(words).cast(pa.large_string()),
        "dictionary": pa.array(words).dictionary_encode(),
        "date": pa.array(integers.astype(np.int32) * 9000 + min_day).cast(pa.date32()),
        "local": pa.array(microseconds).cast(pa.timestamp("us")),
        "instant": pa.array(microseconds // 1000).cast(pa.timestamp("ms", "Asia/Tokyo")),
        "nested": pa.array([[1]] * size),
    }
    for precision, scale in ((9, 2), (18, 7), (38, 18)):
        unscaled = rng.integers(-(10 ** min(precision, 18)) + 1, 10 ** min(precision, 18), size)
        values = [decimal.Decimal(int(value)).scaleb(-scale) for value in unscaled]
        columns[f"decimal{precision}"] = pa.array(values, pa.decimal128(precision, scale))
    indices = np.arange(size)
    return pa.table(
        {"id": ids}
        | {
            name: column.take(pa.array(indices, mask=rng.random(size) < 0.2))
            for name, column in columns.items()
        }
    )


@settings(max_examples=6, phases=[Phase.generate])
@given(
    seed=st.integers(0, 2**32),
    id_type=st.sampled_from([pa.int64(), pa.int16(), pa.string(), pa.decimal128(38, 0)]),
    partitions=st.sampled_from(
        [
            [""] * 3,
            ["p=1", "p=2", "p=2"],
            ["p=a%2Fb c", "p=2024-01-31", "p=__HIVE_DEFAULT_PARTITION__"],
        ]
    ),
)
def test_scans_are_equal_for_any_types_partitions_and_row_groups(
    tmp_path_factory, seed, id_type, partitions
):
    rng, directory = np.random.default_rng(seed), tmp_path_factory.mktemp("a b")
    for index, partition in enumerate(partitions):
        ids = pa.array(range(index * 100 - 50, index * 100 - 50 + rng.integers(1, 100)))
        table = generate_typed_table(rng, ids.cast(id_type))
        dropped_names = [name for name in table.column_names[1:] if rng.random() < 0.15]
        (directory / partition).mkdir(exist_ok=True)
        pq.write_table(
            table.drop_columns(dropped_names),
            directory / partition / f"{index}.parquet",
            row_group_size=int(rng.integers(1, 60)),
            use_dictionary=bool(rng.integers(2)),
        )
    assert_scans_are_equal(open_keyed_frame(directory))


def test_scans_are_equal_for_files_that_spark_wrote(spark, tmp_path):
    table = generate_typed_table(np.random.default_rng(0), np.arange(50), min_day=-400_000)
    create_frame(spark, NUMBERS.slice(0, 0)).write.parquet(str(tmp_path / "t"))
    pq.write_table(table, tmp_path / "arrow.parquet")
    spark.read.parquet(str(tmp_path / "arrow.parquet")).write.parquet(str(tmp_path / "t"), "append")
    assert_scans_are_equal(open_keyed_frame(tmp_path / "t"))


def test_row_numbers_continue_across_row_groups_and_tasks(tmp_path):
    pq.write_table(NUMBERS, tmp_path / "t.parquet", row_group_size=7)
    assert_scans_are_equal(open_keyed_frame(tmp_path / "t.parquet", id_name=None))


@pytest.mark.parametrize("missing", [[], ["-1", "Ünknown"]])
def test_ids_and_hashes_equal_those_of_spark(spark, missing):
    rng = np.random.default_rng(0)
    parts = ["1", "007", "-1", ".0", "0", " ", "\t", "\n", '="', '"', "NA", "ünKNOWN", "Total", "+"]
    strings = ["".join(rng.choice(parts, rng.integers(5))) for _ in range(3000)]
    strings += [None, "合计：", *("é" + "abcdefg"[length % 7] * length for length in range(100))]
    integers = [None, -(2**63), 2**63 - 1, 0, *(sign * 7**i for i in range(22) for sign in (1, -1))]
    for cells in map(pa.array, (strings, integers)):
        frame = create_frame(spark, pa.table({"id": cells}))
        ids = build_id_column(open_source(frame, ReadOptions(missing=missing)), "id")
        expected = collect_arrow(frame.select(ids, hash_id(ids))).to_pydict().values()
        # Single rows too, since the bytes of a whole block decide which steps run.
        for blocks in ([cells], [pa.array([cell], cells.type) for cell in cells.to_pylist()]):
            actual = pa.concat_arrays([clean_ids(block, tuple(missing)) for block in blocks])
            assert [actual.to_pylist(), hash_ids(actual).tolist()] == list(expected)
    with pytest.raises(InputError, match=r"'1.2E\+11' was rounded"):
        clean_ids(pa.array(["a+b", "1.2E+11"]), ())


def test_data_frame_is_read_directly_only_if_it_is_a_plain_scan(spark, tmp_path):
    pq.write_table(NUMBERS.append_column("y", [np.ones(40)]), tmp_path / "t.parquet")
    frame = spark.read.parquet(path := str(tmp_path))
    for plain in (frame, frame.select("y", "id"), frame.drop("y")):
        assert_scans_are_equal(open_keyed_frame(plain))
    spark.sql(f"CREATE TABLE external_numbers USING parquet LOCATION '{path}'")
    for other in (
        frame.where("x > 3"),
        frame.limit(5),
        frame.union(frame),
        frame.withColumn("x", F.col("x") + 1),
        frame.toDF("id", "y", "x"),
        frame.sample(0.9),
        spark.read.schema("id long, X double").parquet(path),
        spark.table("external_numbers"),
        "external_numbers",
    ):
        assert not open_keyed_frame(other).scan
    spark.sql("DROP TABLE external_numbers")
    assert not open_keyed_frame(path, where="x > 3").scan
    assert not open_keyed_frame(path, scan="spark").scan
    assert not open_keyed_frame(frame.cache()).scan
    frame.unpersist()


@pytest.mark.parametrize("zone", ["Australia/Lord_Howe", "PST", "GMT+05:30"])
def test_instants_get_the_wall_clock_time_of_the_session(spark, tmp_path, zone):
    rng = np.random.default_rng(0)
    half_hours = np.arange("2025-01-01", "2026-01-01", 1800 * 10**6, "M8[us]").astype(np.int64)
    any_year = rng.integers(-2 * 10**15, 25 * 10**16, 2000)  # 1906 to 9892
    instants = [*np.concatenate([half_hours, half_hours - 1, any_year]).tolist(), None]
    table = pa.table(
        {"id": range(len(instants)), "t": pa.array(instants, pa.timestamp("us", "UTC"))}
    )
    pq.write_table(table, tmp_path / "t.parquet")
    with override_settings(spark, {"spark.sql.session.timeZone": zone}):
        assert_scans_are_equal(open_keyed_frame(tmp_path / "t.parquet"))


def test_values_that_spark_converts_are_left_to_spark(spark, tmp_path):
    def write_file(name, table):
        (tmp_path / name).mkdir(parents=True)
        pq.write_table(table, tmp_path / name / "t.parquet")
        return tmp_path / name.partition("/")[0]

    assert not open_keyed_frame(write_file("stored/x=1", NUMBERS)).scan
    assert not open_keyed_frame(write_file("float", NUMBERS), id_name="x").scan
    dates = create_frame(spark, pa.table({"id": [1], "day": [datetime.date(1000, 1, 1)]}))
    with override_settings(spark, {"spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY"}):
        dates.write.parquet(str(tmp_path / "julian"))
    assert not open_keyed_frame(tmp_path / "julian").scan
    unmarked = write_file("unmarked", collect_arrow(dates))
    assert not open_keyed_frame(spark.read.parquet(str(unmarked), datetimeRebaseMode="LEGACY")).scan


def test_file_that_pyarrow_cannot_open_is_left_to_spark(spark, tmp_path):
    """Only Hadoop can resolve a viewfs mount."""
    pq.write_table(NUMBERS, tmp_path / "t.parquet")
    with override_settings(spark, {"fs.viewfs.mounttable.lake.link./data": tmp_path.as_uri()}):
        keyed = open_keyed_frame(spark.read.parquet("viewfs://lake/data"))
        assert not keyed.scan and len(keyed.collect_rows()) == len(NUMBERS)


def test_pages_that_pyarrow_cannot_decode_are_left_to_spark(tmp_path):
    pq.write_table(
        NUMBERS, path := tmp_path / "t.parquet", compression="none", write_page_checksum=True
    )
    path.write_bytes(path.read_bytes().replace(np.float64(17).tobytes(), np.float64(3).tobytes()))
    assert not open_keyed_frame(path).scan


def test_file_that_changes_or_is_corrupt_is_named(spark, tmp_path):
    create_frame(spark, NUMBERS).coalesce(1).write.parquet(str(tmp_path / "t"), compression="none")
    keyed, (path,) = open_keyed_frame(tmp_path / "t"), (tmp_path / "t").glob("*.parquet")
    path.write_bytes(path.read_bytes().replace(np.float64(17).tobytes(), np.float64(3).tobytes()))
    with pytest.raises(InputError, match=f"Cannot read .*{path.name}"):
        keyed.collect_sample(0)
    pq.write_table(NUMBERS.slice(5), path)
    with pytest.raises(InputError, match=f"{path.name} changed while"):
        keyed.collect_sample(0)


def test_delta_snapshot_is_read_directly_unless_a_feature_changes_its_files(spark, tmp_path):
    frame = create_frame(spark, NUMBERS).withColumn("p", F.col("id") % 2).coalesce(1)
    frame.write.save(path := str(tmp_path / "plain"), "delta", partitionBy="p")
    added_rows = frame.withColumns({"id": F.col("id") + 40, "y": F.lit("new")})
    added_rows.write.save(path, "delta", "append", mergeSchema=True)
    pinned = open_keyed_frame(path)
    spark.sql(f"DELETE FROM delta.`{path}` WHERE x = 3")
    for keyed, row_count in ((pinned, 80), (open_keyed_frame(spark.read.load(path, "delta")), 78)):
        assert_scans_are_equal(keyed)
        assert len(keyed.collect_rows()) == row_count
    assert not open_keyed_frame(spark.read.load(path, "delta", versionAsOf=0)).scan
    assert not open_keyed_frame(spark.read.load(path, "delta").where("p = 1")).scan

    for name, value, statement, row_count in (
        ("delta.enableDeletionVectors", "true", "DELETE FROM {} WHERE x = 3", 39),
        ("delta.columnMapping.mode", "name", "ALTER TABLE {} RENAME COLUMN x TO z", 40),
    ):
        frame.write.option(name, value).save(path := str(tmp_path / name), "delta")
        spark.sql(statement.format(f"delta.`{path}`"))
        for data in (path, spark.read.load(path, "delta")):
            keyed = open_keyed_frame(data)
            assert not keyed.scan and len(keyed.collect_rows()["c0"].drop_null()) == row_count


@pytest.mark.parametrize("job", ["segment", "value", "churn", "assign"])
def test_jobs_give_equal_results_with_either_scan(tmp_path, car_owners, job):
    car_owners.to_parquet(
        path := tmp_path / "t.parquet", row_group_size=700, coerce_timestamps="us"
    )
    numeric_names = list(car_owners.drop(columns=["owner", "left"]).select_dtypes("number"))
    options = {
        "segment": lambda: {"k": 3},
        "value": lambda: {"higher": numeric_names},
        "churn": lambda: {"label": "left"},
        "assign": lambda: {"model": segmill.segment(path, id="owner", k=3)},
    }[job]()
    direct, through_spark = (
        getattr(segmill, job)(path, id="owner", limits=DISTRIBUTED_LIMITS, scan=scan, **options)
        for scan in ("auto", "spark")
    )
    assert (direct.summary["scan"], through_spark.summary["scan"]) == ("direct", "spark")
    assert len(assignments := collect_by_id(direct)) == len(car_owners)
    assert assignments.equals(collect_by_id(through_spark))
    masked_keys = {"scan": None, "run_id": None}
    assert direct.summary | masked_keys == through_spark.summary | masked_keys
    if job == "assign":
        on_driver = segmill.assign(path, id="owner", **options)
        assert on_driver.summary["scan"] == "driver"
        assert assignments.equals(collect_by_id(on_driver))
