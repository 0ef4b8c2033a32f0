from dataclasses import replace

import numpy as np
import pytest
import segmill
from helpers import build_feature_table, collect_by_id, collect_labels, generate_blobs
from segmill.algorithms.factorization.address_penalty import ADDRESS_SEPARATOR
from segmill.jobs.erase.model_points import find_customer_points, remove_points
from segmill.jobs.erase.plan import find_emptied_address_groups

OUTLIERS = np.array([[900.0, -600.0], [-700.0, 500.0]])
TABLE = build_feature_table(np.vstack([OUTLIERS, generate_blobs(400, 3)[0]]))


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "fuzzy"}, {"method": "multipass", "merge": "density", "cuts": [2]}],
    ids=["kmeans", "fuzzy", "density"],
)
def test_only_the_erased_outliers_point_is_removed(spark, options):
    result = segmill.segment(TABLE, id="id", k=3, **options)
    model, assignments = result.run.model, collect_by_id(result)
    assert assignments["segment"].iloc[:2].tolist() == [0, 0]

    points = find_customer_points(model, [assignments["distance"].iloc[0]])

    expected = model.feature_transform.transform(OUTLIERS[:1].T)
    assert np.array(list(points)) == pytest.approx(expected.T)
    new_model = remove_points(model, points)
    assert find_customer_points(new_model, None) == find_customer_points(model, None) - points
    new_result = segmill.Result(replace(result.run, load_model=lambda: new_model))
    labels = collect_labels(new_result.model.assign(TABLE[1:]))
    assert labels.equals(assignments["segment"].iloc[1:])


def test_an_address_is_deleted_with_its_last_meter_after_earlier_erasures(spark):
    def build_frame(rows):
        return spark.createDataFrame(
            [(run_id, path.replace("/", ADDRESS_SEPARATOR), 5) for run_id, path in rows],
            "run_id string, address string, size long",
        )

    erased_meters = [("a", "ely/mill"), ("a", "ely/high"), ("b", "ely/mill")]
    other_meters = [("a", "ely/high"), ("a", "ely/mill road"), ("c", "ely/mill")]
    paths = ("ely", "ely/mill", "ely/high", "ely/mill road")
    tables = {
        "factors": build_frame(erased_meters + other_meters),
        "address_factors": build_frame((run_id, path) for run_id in "abc" for path in paths),
    }
    groups = find_emptied_address_groups(tables, build_frame(erased_meters).toArrow().to_pylist())
    assert sorted((row["run_id"], row["address"].split(ADDRESS_SEPARATOR)) for row in groups) == [
        ("a", ["ely", "mill"]),
        ("b", ["ely"]),
        ("b", ["ely", "mill"]),
    ]
