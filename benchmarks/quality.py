"""Compares the quality of `load` and `churn` with their peers', on public data sets.

Usage: python -m benchmarks.quality DATA_DIRECTORY
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import segmill
import xgboost
from segmill.algorithms.factorization.date_factors import orthonormalize_date_factors
from segmill.datasets.customers import generate_car_owners
from segmill.spark.frames import create_frame
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold

SEGMENT_COUNT = 6
SLOTS_PER_HOUR = 4
SLOTS_PER_DAY = 24 * SLOTS_PER_HOUR
HOLDOUT_HOURS = 4  # the length of each held-out interval
HOLDOUT_FRACTION = 0.15
BOOTSTRAP_SAMPLE_COUNT = 500
# The ISO weeks of the first period and of the second. Most Swiss homes' schedules move one hour
# earlier from week 47, so only the last pair compares weeks on the same schedule.
PERIOD_PAIRS = (
    ((44, 46), (47, 50)),
    ((47, 50), (44, 46)),
    ((44, 47), (48, 50)),
    ((48, 50), (44, 47)),
    ((47, 48), (49, 50)),
)
LEDGER_DATES = ("2011-05-01", "2011-06-01", "2011-07-01", "2011-08-01", "2011-09-01")


class MeanDayClusters(NamedTuple):
    """Both are indexed by home."""

    labels: pd.Series
    centers_kwh: pd.DataFrame  # the home's cluster center, scaled to its mean absolute reading


def convert_to_frame(table):
    """Return the pandas `table` as a Spark DataFrame."""
    return create_frame(segmill.spark_session(), pa.Table.from_pandas(table, preserve_index=False))


def collect_by_id(frame):
    """Return `frame` as a pandas table indexed by customer_id."""
    return frame.drop("as_of").toPandas().set_index("customer_id")


def cluster_mean_days(daily_rows):
    """Run the peer: k-means on each home's mean day, divided by its mean absolute reading."""
    readings = daily_rows.drop(columns="date").set_index("VID")
    mean_abs_kwh = readings.abs().groupby("VID").mean().mean(axis=1)
    mean_days = readings.groupby("VID").mean().div(mean_abs_kwh, axis=0).dropna()
    kmeans = KMeans(SEGMENT_COUNT, n_init=10, random_state=0).fit(mean_days)
    centers = pd.DataFrame(kmeans.cluster_centers_[kmeans.labels_], mean_days.index)
    return MeanDayClusters(
        pd.Series(kmeans.labels_, mean_days.index),
        centers.mul(mean_abs_kwh[mean_days.index], axis=0),
    )


def compute_labels(daily_rows):
    """Return each home's cluster in the columns `segmill` and `peer`."""
    result = segmill.load(convert_to_frame(daily_rows), id="VID", k=SEGMENT_COUNT)
    labels = collect_by_id(result.assignments).segment
    return pd.DataFrame({"segmill": labels, "peer": cluster_mean_days(daily_rows).labels}).dropna()


def compute_holdout_errors(daily_rows):
    """Return each home's RMSE on held-out intervals, relative to the RMS of its readings."""
    readings = daily_rows.iloc[:, 2:].to_numpy()
    draws = np.random.default_rng(1).random((len(daily_rows), 24 // HOLDOUT_HOURS))
    is_held_out = np.repeat(draws < HOLDOUT_FRACTION, HOLDOUT_HOURS * SLOTS_PER_HOUR, axis=1)
    training_rows = daily_rows.copy()
    training_rows.iloc[:, 2:] = np.where(is_held_out, np.nan, readings)
    result = segmill.load(convert_to_frame(training_rows), id="VID", k=SEGMENT_COUNT)
    centers_kwh = cluster_mean_days(training_rows).centers_kwh
    _, date_factors = orthonormalize_date_factors(result.model.date_factors)

    errors = {}
    for home_id, factor_row in collect_by_id(result.tables["factors"]).iterrows():
        is_home = (daily_rows["VID"] == home_id).to_numpy()
        meter_factors = factor_row["factors"].reshape(SLOTS_PER_DAY, -1)
        fitted_kwh = (meter_factors @ date_factors).T * factor_row["level"] / SLOTS_PER_HOUR
        predictions = {"segmill": fitted_kwh, "peer": centers_kwh.loc[home_id].to_numpy()}
        actual, mask = readings[is_home], is_held_out[is_home]
        errors[home_id] = {
            method: np.sqrt(np.mean((actual - predicted)[mask] ** 2) / np.mean(actual**2))
            for method, predicted in predictions.items()
        }
    return pd.DataFrame(errors).T


def print_comparison(label, homes, compute_metric):
    """Print both methods' `compute_metric(homes, method)`, and a bootstrap 95% interval."""
    samples = (
        homes.sample(frac=1, replace=True, random_state=seed)
        for seed in range(BOOTSTRAP_SAMPLE_COUNT)
    )
    differences = [
        compute_metric(sample, "segmill") - compute_metric(sample, "peer") for sample in samples
    ]
    lower, upper = np.quantile(differences, [0.025, 0.975])
    metrics = f"{compute_metric(homes, 'segmill'):.3f} | {compute_metric(homes, 'peer'):.3f}"
    print(f"| {label} | {len(homes)} | {metrics} | {lower:+.3f} to {upper:+.3f} |")


def read_swiss_homes(data_directory):
    """Return one row per home and day, sorted by both."""
    return pd.read_csv(data_directory / "meters/swiss_homes.csv.gz").sort_values(["VID", "date"])


def evaluate_load_reruns(data_directory):
    """Print the share of Swiss homes whose segment differs between two periods."""
    daily_rows = read_swiss_homes(data_directory)
    weeks = pd.to_datetime(daily_rows.date).dt.isocalendar().week
    for periods in PERIOD_PAIRS:
        first_frame, second_frame = (
            convert_to_frame(daily_rows[weeks.between(*period)]) for period in periods
        )
        first = segmill.load(first_frame, id="VID", k=SEGMENT_COUNT)
        rerun = segmill.load(second_frame, id="VID", previous=first, accept_changes=True)
        frames = (first.assignments, first.model.assign(second_frame), rerun.assignments)
        labels = pd.concat([collect_by_id(frame).segment for frame in frames], axis=1).dropna()
        moved_shares = labels.iloc[:, 1:].ne(labels.iloc[:, 0], axis=0).mean()
        cells = [
            *(f"{first_week} to {last_week}" for first_week, last_week in periods),
            str(len(labels)),
            *(f"{share:.1%}" for share in moved_shares),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def evaluate_load(data_directory):
    """Print the Swiss homes' agreement with heating type, stability and held-out error."""
    daily_rows = read_swiss_homes(data_directory)
    heating = pd.read_csv(data_directory / "meters/swiss_heating.csv", index_col="VID").heating_type
    print_comparison(
        "AMI with heating",
        compute_labels(daily_rows).join(heating).dropna(),
        lambda homes, method: adjusted_mutual_info_score(homes.heating_type, homes[method]),
    )
    is_odd_week = (pd.to_datetime(daily_rows.date).dt.isocalendar().week % 2 == 1).to_numpy()
    odd_week_labels = compute_labels(daily_rows[is_odd_week])
    even_week_labels = compute_labels(daily_rows[~is_odd_week])
    print_comparison(
        "alternate weeks, ARI",
        odd_week_labels.join(even_week_labels, rsuffix="_even").dropna(),
        lambda homes, method: adjusted_rand_score(homes[method], homes[f"{method}_even"]),
    )
    print_comparison(
        "held-out error",
        compute_holdout_errors(daily_rows),
        lambda homes, method: homes[method].mean(),
    )


def tune_xgboost(features, y_true):
    """Return a booster whose depth and tree count are selected by inner cross-validation."""
    matrix, trials = xgboost.DMatrix(features, y_true), []
    for depth in (2, 3, 4, 6):
        params = {"objective": "binary:logistic", "eval_metric": "auc", "max_depth": depth}
        params |= {"eta": 0.05, "subsample": 0.8, "colsample_bytree": 0.8}
        aucs = xgboost.cv(params, matrix, 600, nfold=3, early_stopping_rounds=30)["test-auc-mean"]
        trials.append((aucs.max(), len(aucs), params))
    _, tree_count, params = max(trials, key=lambda trial: trial[0])
    return xgboost.train(params, matrix, tree_count)


def cross_validate_churn(dataset_name, table, label_name):
    """Print both AUCs and segmill's mean probability, averaged over 2 x 5 folds of `table`."""
    y_true = table[label_name].astype(str).isin(["1", "True", "Yes", "yes"]).to_numpy()
    table = table.drop(columns=label_name)
    numeric_table = table.apply(
        lambda column: column.astype("int64") if column.dtype.kind == "M" else column
    )
    features = pd.get_dummies(numeric_table).to_numpy(float)
    table = table.assign(row=range(len(table)), left=y_true)

    fold_metrics = []
    for train, test in RepeatedStratifiedKFold(n_repeats=2, random_state=1).split(features, y_true):
        model = segmill.churn(convert_to_frame(table.iloc[train]), id="row", label="left").model
        assignments = collect_by_id(model.assign(convert_to_frame(table.iloc[test])))
        probabilities = assignments.churn_probability[test]
        booster = tune_xgboost(features[train], y_true[train])
        peer_probabilities = booster.predict(xgboost.DMatrix(features[test]))
        auc = roc_auc_score(y_true[test], probabilities)
        peer_auc = roc_auc_score(y_true[test], peer_probabilities)
        fold_metrics.append([auc, peer_auc, probabilities.mean()])
    cells = (f"{metric:.3f}" for metric in [*np.mean(fold_metrics, axis=0), y_true.mean()])
    print(f"| {dataset_name} | {' | '.join(cells)} |", flush=True)


def evaluate_churn(data_directory):
    """Cross-validate on four public tables and a generated one."""
    telco = pd.read_csv(data_directory / "churn/telco.csv", index_col=0, na_values=" ")
    cross_validate_churn("IBM telco", telco, "Churn")
    bigml = pd.concat(map(pd.read_csv, sorted(data_directory.glob("churn/bigml_*.csv"))))
    cross_validate_churn("BigML telecom", bigml, "Churn")
    powerco = pd.read_csv(data_directory / "customers/powerco.csv", index_col=0)
    powerco = powerco.assign(**powerco.filter(like="date_").apply(pd.to_datetime))
    cross_validate_churn("PowerCo", powerco, "churn")
    ifood = pd.read_csv(data_directory / "customers/marketing_campaign.csv", sep="\t", index_col=0)
    ifood["Dt_Customer"] = pd.to_datetime(ifood.Dt_Customer, dayfirst=True)
    cross_validate_churn("iFood campaign response", ifood, "Response")
    car_owners = generate_car_owners(5000, 7).set_index("owner")
    cross_validate_churn("generated car owners", car_owners, "left")


def evaluate_ledger_churn(data_directory):
    """Print the realized AUC on UCI Online Retail, beside that of a ranking by recency."""
    path = data_directory / "ledgers/online_retail.csv.gz"
    ledger = pd.read_csv(path, parse_dates=["InvoiceDate"]).dropna(subset="CustomerID")
    ids = ledger.CustomerID.astype(int).astype(str)
    columns = {"id": "CustomerID", "time": "InvoiceDate", "amount": "UnitPrice"}
    columns |= {"quantity": "Quantity", "invoice": "InvoiceNo"}
    for as_of in LEDGER_DATES:
        result = segmill.churn(path, churn_days=90, as_of=as_of, **columns)
        scores = collect_by_id(result.assignments).query("not already_churned").churn_probability
        ages = (pd.Timestamp(as_of) - ledger.InvoiceDate.dt.normalize()).dt.days
        recency = ages[ages >= 0].groupby(ids).min()[scores.index]
        y_true = ~scores.index.isin(ids[ages.between(-90, -1)])
        metrics = (
            roc_auc_score(y_true, scores),
            roc_auc_score(y_true, recency),
            scores.mean(),
            y_true.mean(),
        )
        print(f"| {as_of} | {' | '.join(f'{metric:.3f}' for metric in metrics)} |", flush=True)


def main():
    data_directory, separator = Path(sys.argv[1]), "|---" * 5 + "|"
    print(f"| measure | homes | segmill | k-means on the mean day | difference |\n{separator}")
    evaluate_load(data_directory)
    print(f"\n| first weeks | second weeks | homes | assign moves | a rerun moves |\n{separator}")
    evaluate_load_reruns(data_directory)
    print(f"\n| table | AUC | XGBoost's | mean probability | churn rate |\n{separator}")
    evaluate_churn(data_directory)
    print(f"\n| as of | AUC | recency's | mean probability | observed rate |\n{separator}")
    evaluate_ledger_churn(data_directory)


if __name__ == "__main__":
    main()
