"""Opens the files that Spark lists with pyarrow, with the session's endpoint and credentials."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow.fs
from pyspark.sql import SparkSession

from segmill.spark.frames import quote_identifier

_CONNECT_TIMEOUT_SECONDS = 3  # bounds the delay where Python workers cannot reach the store
# pyarrow finds the same credentials as these do: the given keys, the environment, or the instance.
_S3_PROVIDERS = {
    *("SimpleAWSCredentialsProvider", "TemporaryAWSCredentialsProvider"),
    *("EnvironmentVariableCredentialsProvider", "IAMInstanceCredentialsProvider"),
}
_S3_ARGUMENTS = {
    "access.key": "access_key",
    "secret.key": "secret_key",
    "session.token": "session_token",
    "endpoint": "endpoint_override",
    "endpoint.region": "region",
}


@dataclass(frozen=True)
class FileStore:
    """The local file system, or an S3 `bucket` with the arguments of `S3FileSystem`."""

    bucket: str = ""
    arguments: dict[str, Any] = field(default_factory=dict, repr=False)

    def connect(self) -> pyarrow.fs.FileSystem:
        """Return the file system in which `get_path` names a file."""
        if not self.bucket:
            return pyarrow.fs.LocalFileSystem()
        arguments = self.arguments
        if not {"region", "endpoint_override"} & set(arguments):
            arguments = arguments | {"region": pyarrow.fs.resolve_s3_region(self.bucket)}
        return pyarrow.fs.S3FileSystem(connect_timeout=_CONNECT_TIMEOUT_SECONDS, **arguments)

    def get_path(self, uri: str) -> str:
        """Return the path of the file at the URL-encoded `uri`."""
        return self.bucket + unquote(urlsplit(uri).path)


def find_store(spark: SparkSession, uris: list[str]) -> FileStore | None:
    """Return the store of all `uris`; None if there are several, or only Spark can open it."""
    (scheme, authority), *others = {urlsplit(uri)[:2] for uri in uris}
    if others:
        return None
    if (scheme, authority) == ("file", ""):
        return FileStore()
    return _find_s3_store(spark, authority) if scheme in ("s3", "s3a") else None


def _find_s3_store(spark: SparkSession, bucket: str) -> FileStore | None:
    def get_setting(name: str) -> str:
        keys = (f"fs.s3a.bucket.{bucket}.{name}", f"fs.s3a.{name}")
        return next(filter(None, (_get_hadoop_setting(spark, key) for key in keys)), "")

    providers = get_setting("aws.credentials.provider").split(",")
    if not {provider.strip().rpartition(".")[2] for provider in providers} <= {"", *_S3_PROVIDERS}:
        return None
    arguments = {
        argument: value for name, argument in _S3_ARGUMENTS.items() if (value := get_setting(name))
    }
    if get_setting("connection.ssl.enabled").lower() == "false":
        arguments["scheme"] = "http"
    return FileStore(bucket, arguments)


def _get_hadoop_setting(spark: SparkSession, key: str) -> str:
    """`SET` also sees core-site.xml. It redacts keys, so the workers then need their own."""
    value = spark.conf.get(key, None) or spark.conf.get(f"spark.hadoop.{key}", None)
    value = value or spark.sql(f"SET {quote_identifier(key)}").collect()[0]["value"]
    return "" if value == "<undefined>" or value.endswith("(redacted)") else str(value)
