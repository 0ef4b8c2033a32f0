"""Inputs that a platform restricts: protected tables, views, archives and databases."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest
import segmill
from pyspark.errors import AnalysisException, UnsupportedOperationException
from segmill.inputs.sources import open_source
from segmill.inputs.tables import sample_table
from segmill.options.inputs import ReadOptions
from segmill.options.jobs.common import TableOptions


@pytest.fixture
def view_name(spark):
    spark.range(10).where("id < 3").createOrReplaceTempView("protected_rows")
    yield "protected_rows"
    spark.catalog.dropTempView("protected_rows")


def test_view_is_read_without_a_version(view_name):
    source = open_source(view_name, ReadOptions())
    assert (source.frame.count(), source.version) == (3, None)


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("VERSION AS OF", AnalysisException("[FGAC_TIME_TRAVEL_NOT_SUPPORTED.PER_TABLE_RLS_CM]")),
        ("DESCRIBE", UnsupportedOperationException("[COLUMN_MASKS_FEATURE_NOT_SUPPORTED]")),
    ],
)
def test_table_that_refuses_time_travel_is_read_unpinned(
    spark, view_name, monkeypatch, statement, error
):
    history = spark.range(7, 8).toDF("version")

    def run_statement(_, text):
        if statement in text:
            raise error
        return history

    monkeypatch.setattr(type(spark), "sql", run_statement)
    source = open_source(view_name, ReadOptions())
    assert (source.frame.count(), source.version, source.should_cache) == (3, None, True)


def test_large_gzip_file_is_decompressed_once_and_spread_over_the_cores(spark, tmp_path):
    path, text = tmp_path / "in.csv.gz", "".join(f"c{n},{n}\n" for n in range(100))
    path.write_bytes(gzip.compress(f"id,x\n{text}".encode()))
    options = TableOptions(id="id", limits={"unsplit_text_bytes": 1})
    table = sample_table(open_source(path, options), options)
    path.unlink()
    assert sorted(map(int, table.get_sample_cells("x").to_pylist())) == list(range(100))
    blocks = table.keyed_frame.build_dataset(["x"], 100, options.limits)
    assert (blocks.aggregate(len), blocks.frame.rdd.getNumPartitions()) == (100, 2)


def test_missing_jdbc_driver_is_named_with_its_remedy(spark):
    database = {"url": "jdbc:absent:crm;password=hunter2", "table": "customers"}
    with pytest.raises(segmill.InputError, match="driver is missing.*SEGMILL_PACKAGES") as raised:
        open_source(database, ReadOptions())
    assert "hunter2" not in str(raised.value)


def test_new_thread_gets_the_running_session_with_its_settings(spark):
    key = "spark.sql.icu.caseMappings.enabled"
    old_value = spark.conf.get(key)
    spark.conf.set(key, "true")
    try:
        with ThreadPoolExecutor(1) as pool:
            session = pool.submit(segmill.spark_session).result()
        assert session.conf.get(key) == spark.conf.get(key) == "true"
    finally:
        spark.conf.set(key, old_value)
