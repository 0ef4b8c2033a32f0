import os
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import segmill
from segmill.errors import InputError, SegmillError
from segmill.locations import Location, LocationKind
from segmill.spark import filesystem
from segmill.spark.filesystem import check_shared_path, resolve_table_location, stage_file
from segmill.storage.commit import translate_write_errors


@pytest.mark.parametrize(
    ("text", "expected_path"),
    [
        ("/mnt/lake/out", "dbfs:/mnt/lake/out"),
        ("/dbfs/mnt/lake/out", "dbfs:/mnt/lake/out"),
        ("/Workspace/Shared/in.csv", "file:/Workspace/Shared/in.csv"),
        ("/Volumes/main/crm/files/out", "/Volumes/main/crm/files/out"),
        ("file:/mnt/out", "file:/mnt/out"),
    ],
)
def test_paths_on_databricks(spark, monkeypatch, text, expected_path):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    assert resolve_table_location(spark, text).spark_path == expected_path


def test_a_directory_that_tasks_cannot_see_is_refused(spark, tmp_path, monkeypatch):
    location = Location.parse(tmp_path / "new/out")
    monkeypatch.setattr(filesystem, "is_local_session", lambda _: False)
    check_shared_path(spark, location)
    monkeypatch.setattr(os, "chmod", lambda path, _: os.remove(path))  # hides the probe file
    with pytest.raises(InputError, match="executors do not share"):
        check_shared_path(spark, location)
    assert not os.listdir(tmp_path)


def test_a_workbook_is_built_outside_its_volume(spark, power_customers, tmp_path):
    location = Location(f"{tmp_path}/lists/list.xlsx", LocationKind.VOLUME)
    with stage_file(spark, location) as path:
        path.touch()
        assert not path.is_relative_to(tmp_path)
    segmill.value(power_customers[:100], id="customer", higher="yearly_bill").export(location)
    assert len(pd.read_excel(location.text)) == 100


@pytest.mark.parametrize("kind", [LocationKind.LOCAL, LocationKind.VOLUME])
def test_a_failed_write_keeps_the_old_file(tmp_path, kind):
    Path(tmp_path, "list.csv").write_text("old")
    with pytest.raises(KeyError), stage_file(None, Location(f"{tmp_path}/list.csv", kind)) as path:
        path.write_text("half")
        raise KeyError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_files_are_listed_with_their_sizes_under_a_name_with_glob_characters(spark, tmp_path):
    (directory := tmp_path / "a [b] {c}" / "d").mkdir(parents=True)
    for size in (1, 2):
        (directory / f"{size}.csv").write_text("x" * size)
    pattern = filesystem.escape_glob(f"file:{directory.parent}")
    expected = {f"file:{directory}/{size}.csv": size for size in (1, 2)}
    assert filesystem.read_file_sizes(spark, pattern) == expected
    assert len(filesystem.read_file_sizes(spark, pattern, max_count=1)) == 1
    assert filesystem.read_file_sizes(spark, f"{pattern}/absent") == {}


def test_a_connect_server_is_asked_once_for_its_file_system(monkeypatch):
    session = Mock()
    session.sql.return_value.collect.return_value = [{"value": "hdfs://master:8020/"}]
    monkeypatch.setattr(filesystem, "is_connect_session", lambda _: True)
    for path in ("/absent/in", "/absent/out"):
        assert resolve_table_location(session, path).text == f"hdfs://master:8020{path}"
    assert session.sql.call_count == 1


def test_an_error_without_a_message_is_named_by_its_type():
    with pytest.raises(SegmillError, match="out: MemoryError. "), translate_write_errors("out"):
        raise MemoryError
