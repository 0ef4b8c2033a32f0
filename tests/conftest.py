import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest
from helpers import REPOSITORY_ROOT
from hypothesis import HealthCheck, settings
from segmill.datasets.customers import generate_car_owners, generate_power_customers
from segmill.spark.jars import POSTGRESQL_PACKAGE
from segmill.spark.session import spark_session

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Run the unit tests first, since they fail fastest."""
    items.sort(key=lambda item: not item.path.is_relative_to(REPOSITORY_ROOT / "tests/unit"))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    warehouse_directory = tmp_path_factory.mktemp("warehouse")
    os.environ["PYSPARK_SUBMIT_ARGS"] = (
        f"--master local[2] --conf spark.sql.warehouse.dir={warehouse_directory} "
        "--conf spark.sql.shuffle.partitions=3 pyspark-shell"
    )
    session = spark_session((POSTGRESQL_PACKAGE,), disable_c2_compiler=True)
    del os.environ["PYSPARK_SUBMIT_ARGS"]
    return session


@pytest.fixture(scope="session")
def power_customers():
    return generate_power_customers(3000)


@pytest.fixture(scope="session")
def car_owners():
    return generate_car_owners(4000)


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def summary(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)

    def is_refusal(self, *fragments):
        """Return whether the command exited 2 with one message that contains all `fragments`."""
        message = self.stderr.splitlines()[-1] if self.stderr else ""
        has_fragments = all(fragment in message for fragment in fragments)
        return self.exit_code == 2 and "Traceback" not in self.stderr and has_fragments


def invoke_main(*arguments):
    from segmill.cli.main import main

    stdout, stderr, exit_code = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            main(list(map(str, arguments)))
        except SystemExit as system_exit:
            exit_code = system_exit.code
    return CommandResult(exit_code, stdout.getvalue(), stderr.getvalue())


@pytest.fixture(scope="session")
def run_command(spark):
    """Runs `segmill` in this process, on the tests' Spark session."""
    return invoke_main


@pytest.fixture(scope="session")
def run_command_without_spark():
    """For arguments that must be handled before a session starts."""
    return invoke_main
