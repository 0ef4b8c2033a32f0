import pytest
import segmill

pytest.register_assert_rewrite("integration.jobs.assertions")


@pytest.fixture(scope="module", autouse=True)
def active_session(spark):
    """A job on a pandas table or a path uses the active session, so start the tests' own first."""
    return spark


@pytest.fixture(scope="session")
def churn_result(spark, car_owners):
    return segmill.churn(car_owners, id="owner", label="left", value="yearly_spend")
