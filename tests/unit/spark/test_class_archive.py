import os

import pytest
from segmill import SegmillError
from segmill.spark.class_archive import ClassArchive

DAY_SECONDS = 24 * 3600


@pytest.fixture
def jars(tmp_path, monkeypatch):
    """One jar, with an empty cache and a `java` that only prints its version."""
    for name in ("SEGMILL_CLASS_ARCHIVE", "SPARK_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setenv("FAKE_JAVA_VERSION", "25.0.1")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/java").write_text("#!/bin/sh\necho $FAKE_JAVA_VERSION >&2")
    (tmp_path / "bin/java").chmod(0o755)
    (tmp_path / "a.jar").write_text("1")
    return [tmp_path / "a.jar"]


def set_age(path, days):
    mtime = path.stat().st_mtime - days * DAY_SECONDS
    os.utime(path, (mtime, mtime))


def test_path_changes_with_java_and_the_jars(jars, monkeypatch):
    paths = [ClassArchive.from_jars(jars).path]
    assert ClassArchive.from_jars(jars).path == paths[0]
    monkeypatch.setenv("FAKE_JAVA_VERSION", "25.0.2")
    paths.append(ClassArchive.from_jars(jars).path)
    jars[0].write_text("12")
    paths += [ClassArchive.from_jars(jars).path, ClassArchive.from_jars([]).path]
    assert len(set(paths)) == 4


@pytest.mark.parametrize("name", ["SEGMILL_CLASS_ARCHIVE", "SPARK_CONF_DIR"])
def test_no_archive_if_disabled_or_spark_has_conf_files(jars, monkeypatch, tmp_path, name):
    monkeypatch.setenv(name, str(tmp_path) if name == "SPARK_CONF_DIR" else "off")
    assert ClassArchive.from_jars(jars) is None


def test_build_is_claimed_once_a_day(jars):
    archive = ClassArchive.from_jars(jars)
    log_path = archive.claim_build()
    assert log_path.exists() and archive.claim_build() is None
    set_age(log_path, days=2)
    assert archive.claim_build() == log_path
    set_age(log_path, days=2)
    archive.path.touch()
    assert archive.claim_build() is None


def test_only_a_complete_build_is_published(jars):
    archive = ClassArchive.from_jars(jars)
    with pytest.raises(KeyboardInterrupt), archive.stage_build() as staging_path:
        staging_path.write_text("partial")
        raise KeyboardInterrupt
    assert list(archive.path.parent.iterdir()) == []
    with archive.stage_build() as first_path:
        first_path.write_text("first")
        assert archive.acquire_jvm_flags() == []
        with archive.stage_build() as second_path:
            second_path.write_text("second")
    assert archive.path.read_text() == "first"
    assert f"-XX:SharedArchiveFile={archive.path}" in archive.acquire_jvm_flags()


def test_build_deletes_only_unused_files(jars):
    archive = ClassArchive.from_jars(jars)
    directory = archive.path.parent
    (directory / "staging-killed").mkdir(parents=True)
    for name in ("unused.jsa", "used.jsa", "staging-killed"):
        (directory / name).touch()
        set_age(directory / name, days=40)
    ClassArchive(directory / "used.jsa").acquire_jvm_flags()
    with archive.stage_build() as staging_path:
        staging_path.touch()
    assert {path.name for path in directory.iterdir()} == {"used.jsa", archive.path.name}


def test_unwritable_cache_fails_only_an_explicit_build(jars, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", f"{os.devnull}/cache")
    archive = ClassArchive.from_jars(jars)
    assert (archive.acquire_jvm_flags(), archive.claim_build()) == ([], None)
    with pytest.raises(SegmillError, match="XDG_CACHE_HOME"), archive.stage_build():
        pass
