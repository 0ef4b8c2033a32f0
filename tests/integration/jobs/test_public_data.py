"""Published results. These tests run if SEGMILL_TEST_DATA is a directory with the data sets."""

import numpy as np
import pandas as pd
import pytest
import segmill
from helpers import (
    build_feature_table,
    collect_by_id,
    collect_labels,
    get_public_data_path,
    has_zero_centroid_index,
)
from sklearn.metrics import adjusted_rand_score, roc_auc_score

DATASETS_WITHIN_AUTO_K_RANGE = ["s1", "s2", "s3", "a1", "r15", "unbalance"]


def segment_dataset(name, **options):
    """Return the result, the points and the true labels of a clustering benchmark."""
    table = pd.read_csv(get_public_data_path(f"clustering/{name}.csv.gz"))
    true_labels = table.pop("label").to_numpy()
    points = table.iloc[:, -2:].to_numpy(float)
    options = {"k": true_labels.max(), "scale": "none"} | options
    return segmill.segment(build_feature_table(points), id="id", **options), points, true_labels


def test_hospital_weights_equal_the_published_weights():
    path = get_public_data_path("reference/hospital_departments.csv")
    result = segmill.value(path, higher=list(pd.read_csv(path).columns[1:]), k=3, textbook=True)
    expected = [0.0758, 0.2192, 0.2714, 0.0656, 0.1052, 0.0656, 0.0661, 0.0656, 0.0656]
    assert np.round(list(result.summary["weights"].values()), 4).tolist() == expected


def test_powerco_weights_are_balanced_and_high_margins_score_high():
    table = pd.read_csv(get_public_data_path("customers/powerco.csv"))
    higher = "cons_12m,cons_gas_12m,net_margin,margin_net_pow_ele,num_years_antig,nb_prod_act"
    result = segmill.value(
        table, id="id", higher=f"{higher},pow_max", lower="forecast_discount_energy"
    )
    percentiles = collect_by_id(result).score.rank(pct=True)
    assert max(result.summary["weights"].values()) <= 0.25
    assert (percentiles[table.nlargest(100, "net_margin")["id"]] < 0.8).sum() <= 15
    assert result.segments["share"].max() < 0.7


def test_one_extreme_value_changes_under_one_percent_of_powerco_tiers():
    table = pd.read_csv(get_public_data_path("customers/powerco.csv"))
    options = {"higher": "cons_12m,net_margin,num_years_antig", "lower": "forecast_discount_energy"}
    before = collect_labels(segmill.value(table, id="id", **options))
    table.loc[5, "net_margin"] = 1e9
    after = collect_labels(segmill.value(table, id="id", **options))
    assert (before != after).mean() < 0.01
    assert before.value_counts(normalize=True).max() < 0.7


@pytest.mark.parametrize("method", ["kmeans", "multipass"])
@pytest.mark.parametrize("name", [*DATASETS_WITHIN_AUTO_K_RANGE, "a2", "birch1"])
def test_every_true_cluster_is_found(name, method):
    result, points, true_labels = segment_dataset(name, method=method)
    assert has_zero_centroid_index(result.model.centers, points, true_labels)


@pytest.mark.parametrize(
    ("name", "method"),
    [*((name, "kmeans") for name in DATASETS_WITHIN_AUTO_K_RANGE), ("s1", "som"), ("r15", "som")],
)
def test_auto_selects_the_true_k(name, method):
    result, _, true_labels = segment_dataset(name, method=method, k="auto")
    assert result.summary["k"] == true_labels.max()


@pytest.mark.parametrize(
    ("name", "min_rand_index"),
    [("jain", 0.95), ("spiral", 0.95), ("aggregation", 0.95), ("chameleon_t4_8k", 0.9)],
)
def test_density_merging_finds_nonconvex_clusters(name, min_rand_index):
    result, _, true_labels = segment_dataset(name, method="multipass", merge="density")
    is_clustered = true_labels > 0
    assert is_clustered.mean() > 0.8
    labels = collect_labels(result)[is_clustered]
    assert adjusted_rand_score(true_labels[is_clustered], labels) >= min_rand_index


@pytest.mark.parametrize("name", [*DATASETS_WITHIN_AUTO_K_RANGE, "a2", "birch1"])
def test_real_clusters_are_not_denied_at_a_wrong_k(name):
    assert segment_dataset(name, k=4, scale="auto")[0].summary["clustered"]


def test_rare_flags_take_no_segment_of_shoppers():
    result = segmill.segment(get_public_data_path("customers/marketing_campaign.csv"), id="ID", k=6)
    assert result.segments.query("segment > 0")["share"].min() > 0.05


def test_fuzzy_centers_stay_distinct_on_card_holders():
    path = get_public_data_path("customers/CC GENERAL.csv")
    kmeans, fuzzy = (
        segmill.segment(path, id="CUST_ID", k=8, method=method) for method in ("kmeans", "fuzzy")
    )
    assert fuzzy.summary["separation"] > 0.5 * kmeans.summary["separation"]


@pytest.mark.parametrize("as_of", ["2011-07-01", "2011-08-01", "2011-09-01"])
def test_churn_from_the_retail_ledger_beats_recency(as_of):
    path = get_public_data_path("ledgers/online_retail.csv.gz")
    columns = {"id": "CustomerID", "time": "InvoiceDate"}
    amounts = {"amount": "UnitPrice", "quantity": "Quantity", "invoice": "InvoiceNo"}
    result = segmill.churn(path, **columns, **amounts, churn_days=90, as_of=as_of)
    ledger = pd.read_csv(path, parse_dates=["InvoiceDate"])
    ages = (pd.Timestamp(as_of) - ledger.InvoiceDate.dt.normalize()).dt.days
    recency = ages[ages.between(0, 89)].groupby(ledger.CustomerID).min()
    has_left = ~recency.index.isin(ledger.CustomerID[ages.between(-90, -1)])
    summary = segmill.evaluate_run(result, path, **columns).summary
    assert summary["observed_rate"] == pytest.approx(has_left.mean())
    assert summary["auc"] > roc_auc_score(has_left, recency) + 0.05


def test_the_top_band_holds_one_in_twenty_of_bigml_customers():
    result = segmill.churn(get_public_data_path("churn/bigml_train.csv"), label="Churn")
    new_customers = pd.read_csv(get_public_data_path("churn/bigml_test.csv"))
    for scored in (
        result,
        *map(result.model.assign, (new_customers, new_customers.drop(columns="Churn"))),
    ):
        segments = collect_labels(scored)
        assert (segments[segments > 0] == 1).mean() == pytest.approx(0.05, abs=0.02)
