import pytest


@pytest.fixture
def spark():
    pytest.fail("A unit test must not start a JVM. Move it to tests/integration.")
