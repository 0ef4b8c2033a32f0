from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from segmill.locations import Location, LocationKind, format_catalog_name

CASES_BY_KIND = {
    LocationKind.CATALOG: [
        *("crm.kinds", "main.crm.kinds", "my-catalog.crm.segments", "main.crm-eu.top-tier"),
        *("`my catalog`.crm.kinds", "main.crm.`csv`", "客户.分群", "my-catalog.crm.2026_q1"),
    ],
    LocationKind.LOCAL: [
        *("out", "./crm.kinds", "out/crm.kinds", "customers.csv", "my-data.csv.gz", "run-v1.2"),
        *(
            "segments-2026.01",
            "2026.01",
            "file:/tmp/out",
            "file:///tmp/out",
            "~/out",
            "C:/out",
            "/tmp/Volumes/x",
        ),
    ],
    LocationKind.URI: [
        "s3a://lake/out",
        "hdfs:/out",
        "abfss://lake@account/out",
        "dbfs:/mnt/out",
        "s3a:lake/out",
        "file://host/out",
        "jdbc:postgresql://host/crm",
    ],
    LocationKind.VOLUME: ["/Volumes/main/crm/files/out", "dbfs:/Volumes/main/crm/files/out"],
}


@pytest.mark.parametrize(
    ("text", "kind"), [(text, kind) for kind, texts in CASES_BY_KIND.items() for text in texts]
)
def test_each_kind_is_recognized(text, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Location.parse(text).kind is kind
    assert (Location.parse(text).local_path is not None) == (kind is LocationKind.LOCAL)


def test_a_file_a_path_object_and_an_existing_directory_are_not_catalog_names(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert Location.parse_path("tariffs.yaml").kind is LocationKind.LOCAL
    assert Location.parse(Path("crm.kinds")).kind is LocationKind.LOCAL
    Path("crm.kinds").mkdir()
    assert Location.parse("crm.kinds").spark_path == f"file:{tmp_path}/crm.kinds"
    assert Location.parse("`crm`.kinds").kind is LocationKind.CATALOG


@given(st.lists(st.text("ab1-_.` é", min_size=1) | st.just("csv"), min_size=2, max_size=3))
def test_any_catalog_name_survives_formatting(parts):
    location = Location.parse(format_catalog_name(parts))
    assert location.is_catalog_name and location.name_parts == parts


def test_a_volume_is_mounted_on_databricks(monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    location = Location.parse("dbfs:/Volumes/main/crm/files").join("list.csv")
    assert location.spark_path == str(location.local_path) == "/Volumes/main/crm/files/list.csv"


def test_a_location_prints_without_secrets():
    assert "abc" not in str(Location.parse("https://store/out?sig=abc"))


def test_a_tilde_that_names_no_user_is_part_of_the_file_name():
    assert str(Location.parse("~no-such-user.csv").local_path) == "~no-such-user.csv"
