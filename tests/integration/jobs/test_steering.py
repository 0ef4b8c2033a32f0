"""`min_size`, `split` and `combine`, in one run and over several months."""

from dataclasses import replace

import numpy as np
import pytest
import segmill
from helpers import DISTRIBUTED_LIMITS, build_feature_table, collect_by_id, collect_labels
from integration.jobs.assertions import assert_declared_format
from segmill import InputError
from segmill.storage.model_codec import decode_model, encode_model
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

pytestmark = pytest.mark.slow

SIZES = [400, 300, 200, 100]
TRUE_LABELS = np.repeat([1, 2, 3, 4], SIZES)
POINTS = np.array([[30, 30], [70, 35], [35, 70], [75, 75]])[TRUE_LABELS - 1]
POINTS = POINTS + np.random.default_rng(0).normal(size=POINTS.shape)
POINTS[400:500, 1] += 9  # segment 2 has parts of 200 and 100
SPLIT_LABELS = np.where((np.arange(1000) // 100) == 4, 5, TRUE_LABELS)
OUTLIERS = np.array([[3000, 0], [3001, 2], [-900, 4000]])


def run_segment(points=POINTS, previous=None, **options):
    month = int(previous.summary["as_of"][5:7]) + 1 if previous else 1
    options = {"id": "id", "scale": "none", "as_of": f"2026-{month:02}-01"} | options
    options = options if previous else {"k": 4} | options
    return segmill.segment(build_feature_table(points), previous=previous, **options)


def predict_labels(result):
    return collect_labels(result).to_numpy()


def restore_model(result):
    return decode_model(encode_model(result.model), [type(result.model)])


@pytest.fixture(scope="module")
def plain_result():
    return run_segment()


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "fuzzy"}, {"method": "som"}, {"limits": DISTRIBUTED_LIMITS}],
    ids=["kmeans", "fuzzy", "som", "distributed"],
)
def test_small_distant_groups_are_set_aside_with_a_reason(options):
    points = np.vstack([POINTS, POINTS + 0.01, OUTLIERS])
    result = run_segment(points, **options)
    rows = collect_by_id(result)
    assert rows.segment.tolist() == [*TRUE_LABELS, *TRUE_LABELS, 0, 0, 0]
    assert rows.reason.notna().equals(rows.segment == 0)
    assert {"note": "small groups", "count": 3, "k": 4} in result.run.record.details["notes"]
    assert result.summary["passes"] == 1 or "limits" in options
    scored = restore_model(result).assign(build_feature_table(points))
    assert collect_labels(scored).equals(rows.segment)
    assert_declared_format(result)


@pytest.mark.parametrize("options", [{"min_size": 1}, {"init": "rank"}], ids=str)
def test_plain_kmeans_keeps_small_segments(options):
    sizes = run_segment(np.vstack([POINTS, OUTLIERS]), **options).segments.set_index("segment")
    assert sizes.index.tolist() == [1, 2, 3, 4] and sizes["size"].min() < 10


def test_a_tiny_table_keeps_segments_of_one():
    assert run_segment(POINTS[[0, 1, 2, 400, 700, 900]]).segments["size"].tolist() == [3, 1, 1, 1]


def test_an_outlier_stays_set_aside_when_absorbing_it_would_cost_little():
    points = np.vstack([POINTS, [[110, 110]]])
    assert predict_labels(run_segment(points, k=4))[-1] == 4
    february = run_segment(points, run_segment(points, k=6), k=4)
    assert predict_labels(february)[-1] == 0 and february.summary["k"] == 4


def test_outliers_do_not_count_toward_a_selected_k():
    labels = predict_labels(run_segment(np.vstack([POINTS[500:], OUTLIERS]), k="auto"))
    assert adjusted_rand_score([*TRUE_LABELS[500:], 0, 0, 0], labels) == 1


@pytest.mark.parametrize(
    "options", [{}, {"method": "multipass"}, {"limits": {"sample_rows": 500}}], ids=str
)
def test_min_size_absorbs_a_group_that_is_not_an_outlier(options):
    january = run_segment(min_size=150, **options)
    sizes = january.segments.set_index("segment")["size"]
    assert sizes.index.tolist() == [1, 2, 3, 4] and sizes.min() >= 150
    february = run_segment(previous=january, min_size=150, **options)
    assert february.summary["migration"]["moved"] < 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_size": 251}, "need 1,004 customers, but the input has 1,000"),
        ({"min_size": 200, "init": "rank"}, "init='rank' does not resize segments"),
        ({"min_size": 60, "split": 4}, "cannot divide segment 4, of 100 customers"),
        ({"split": 0}, "no segment '0'. The segments are 1, 2, 3, 4"),
    ],
)
def test_impossible_steering_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        run_segment(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "fuzzy"},
        {"method": "multipass", "cuts": [4, 5]},
        {"limits": {"sample_rows": 300}},
    ],
    ids=str,
)
def test_split_divides_a_segment_with_every_method(options):
    result = run_segment(split=2, **options)
    assert predict_labels(result).tolist() == SPLIT_LABELS.tolist()
    if options.get("method") == "fuzzy":
        memberships = collect_by_id(result).memberships.map(dict)
        assert memberships.map(lambda row: max(row, key=row.get)).tolist() == SPLIT_LABELS.tolist()
        assert memberships.map(lambda row: sum(row.values())).to_numpy() == pytest.approx(1)
    assert_declared_format(result)


def test_split_divides_a_density_segment():
    labels = predict_labels(
        run_segment(POINTS[:700], k=2, method="multipass", merge="density", split=2)
    )
    assert labels.tolist() == SPLIT_LABELS[:700].clip(max=3).tolist()


def test_split_moves_no_other_customer_where_segments_touch():
    points = np.random.default_rng(1).uniform(size=(1000, 2))
    table, before = build_feature_table(points), predict_labels(run_segment(points))
    result = run_segment(points, split=1)
    after = predict_labels(result)
    assert (np.where(after == 5, 1, after) == before).all()
    expected = KMeans(2, n_init=20, random_state=0).fit_predict(points[before == 1])
    assert adjusted_rand_score(expected, after[before == 1]) > 0.9
    assert (collect_labels(restore_model(result).assign(table)) == after).all()

    metrics = result.explain_customer(int(np.flatnonzero(after == 5)[0]), table).attrs
    assert (metrics["segment"], metrics["runner_up"]) == (5, 1)
    assert metrics["distance"] < metrics["runner_up_distance"]


def test_a_split_keeps_its_numbers_until_it_is_removed(plain_result):
    name = plain_result.model.segment_names[2]
    february = run_segment(previous=plain_result, split=[name])
    assert predict_labels(february).tolist() == SPLIT_LABELS.tolist()
    # Segment 5 becomes the larger half, and another split comes first.
    points = np.vstack([POINTS, POINTS[400:500] + 0.1, POINTS[400:500] - 0.1])
    march = run_segment(points, february, split=["1", name], names={2: "Renamed"})
    labels = predict_labels(march)
    assert set(labels[:400]) == {1, 6} and (labels[400:1000] == SPLIT_LABELS[400:]).all()
    assert (predict_labels(run_segment(previous=march)) == TRUE_LABELS).all()


@pytest.mark.parametrize("combine", ["Rich, old,Over 1,000", ["Rich, old", "Over 1,000"]], ids=str)
def test_a_name_may_contain_commas(combine):
    january = run_segment(names={1: "Rich", 3: "Rich, old", 4: "Over 1,000"})
    result = run_segment(previous=january, combine=combine)
    assert (predict_labels(result) == TRUE_LABELS.clip(max=3)).all()


def test_overlapping_groups_and_a_split_half_can_be_combined():
    result = run_segment(split=2, combine=["4,5", "3,4"])
    assert (predict_labels(result) == SPLIT_LABELS.clip(max=3)).all()


@pytest.mark.parametrize("order_by", [None, "x0"])
def test_combine_follows_the_option_from_month_to_month(order_by):
    january = run_segment(order_by=order_by)
    labels, names = collect_labels(january), january.model.segment_names
    options = {"order_by": order_by, "combine": [[names[2], names[4]]]}
    february = run_segment(previous=january, **options)
    march = run_segment(previous=february, names={1: names[4]}, **options)
    april = run_segment(previous=march, order_by=order_by)
    assert collect_labels(february).equals(labels.replace(4, 2))
    assert collect_labels(march).equals(labels.replace(4, 2))
    assert collect_labels(april).equals(labels)


@pytest.mark.parametrize("combine", [[["2", "4"]], [["Old two", "Old four"]]], ids=str)
def test_merges_of_a_model_without_unmerged_numbers_can_be_kept_or_removed(combine):
    january = run_segment(combine="2,4")
    names = {1: "Old one", 2: "Old two + Old four", 3: "Old three"}
    model = replace(january.model, unmerged_numbers=None, segment_names=names)
    record = replace(january.run.record, options=january.run.record.options | {"combine": combine})
    stored = segmill.Result(replace(january.run, record=record, load_model=lambda: model))
    kept = run_segment(previous=stored, combine=combine)
    assert collect_labels(kept).equals(collect_labels(january))
    assert TRUE_LABELS.tolist() == predict_labels(run_segment(previous=stored)).tolist()
