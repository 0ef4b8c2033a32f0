"""Options that read another job's destination: `model`, `model_as_of` and `value_run`."""

import numpy as np
import pytest
import segmill
from helpers import collect_by_id
from segmill import InputError

pytestmark = pytest.mark.slow

# Each date scores another indicator, so the scores identify the run that was read.
INDICATOR_BY_DATE = {"2026-01-01": "yearly_spend", "2026-03-01": "mileage_km"}


@pytest.fixture(scope="module")
def owners(car_owners):
    return car_owners[:1000]


@pytest.fixture(scope="module")
def value_destination(owners, tmp_path_factory):
    destination = str(tmp_path_factory.mktemp("value"))
    for as_of, name in INDICATOR_BY_DATE.items():
        result = segmill.value(owners, id="owner", higher=name, textbook=True, as_of=as_of)
        result.write(destination)
    return destination


def compute_expected_scores(owners, as_of):
    values = owners.set_index("owner")[INDICATOR_BY_DATE[as_of]]
    return 100 * (values - values.min()) / (values.max() - values.min())


@pytest.mark.parametrize(
    ("as_of", "model_as_of", "expected_date"),
    [
        ("2026-02-01", None, "2026-01-01"),
        ("2026-04-01", None, "2026-03-01"),
        ("2026-04-01", "2026-01-01", "2026-01-01"),
    ],
)
def test_assign_uses_the_model_of_model_as_of_or_the_latest_by_as_of(
    owners, value_destination, as_of, model_as_of, expected_date
):
    result = segmill.assign(owners, model=value_destination, as_of=as_of, model_as_of=model_as_of)
    assert result.summary["model_as_of"] == expected_date
    expected = compute_expected_scores(owners, expected_date)
    np.testing.assert_allclose(collect_by_id(result).score, expected, atol=1e-9)


def test_assign_refuses_a_later_model_without_model_as_of(owners, value_destination):
    with pytest.raises(InputError, match="pass model_as_of='2026-01-01'"):
        segmill.assign(owners, model=value_destination, as_of="2025-12-01")


def test_value_run_supplies_the_latest_scores_by_as_of(owners, value_destination):
    options = {"id": "owner", "label": "left", "as_of": "2026-02-01"}
    result = segmill.churn(owners, value_run=value_destination, **options)
    retained = collect_by_id(result).query("not already_churned")
    scores = compute_expected_scores(owners, "2026-01-01")[retained.index]
    assert len(retained) == (owners.left == "no").sum()
    np.testing.assert_allclose(retained.value_at_risk, retained.churn_probability * scores)
    assert set(result.summary["features"]) <= set(owners.columns)


def test_value_and_value_run_together_are_refused(owners, tmp_path):
    with pytest.raises(InputError, match="`value` or `value_run`, not both"):
        segmill.churn(owners, label="left", value="yearly_spend", value_run=str(tmp_path))
