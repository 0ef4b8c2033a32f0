"""Each job as a Spark expert writes it by hand: aggregate or sample, fit on the driver, and label
every row in `mapInArrow` or SQL. A sample has as many rows as segmill's.

This module imports neither segmill nor MLlib, because `submit_baseline.py` is timed cold.
"""

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F
from sklearn.cluster import KMeans

SAMPLE_ROWS = 150_000
SAMPLE_VALUES = 8_000_000
KMEANS_STARTS = 3
TIER_COUNT = 5


def run_sampled_kmeans(frame, k, seed, log_offset=None):
    """Fit scikit-learn's KMeans to a sample, and return the lazy columns `id` and `segment`."""
    names = frame.columns[1:]

    def build_points(batch):
        points = np.column_stack([batch[name].to_numpy() for name in names])
        return points if log_offset is None else np.log(points + log_offset)

    fraction = min(SAMPLE_ROWS, SAMPLE_VALUES // len(names)) / frame.count()
    sample = frame.select(names).sample(min(1.0, fraction), seed).toArrow()
    model = KMeans(k, n_init=KMEANS_STARTS, random_state=seed).fit(build_points(sample))
    del model.labels_  # not needed on the executors

    def predict_batches(batches):
        for batch in batches:
            segments = model.predict(build_points(batch))
            yield pa.record_batch({"id": batch["id"], "segment": segments})

    id_type = frame.schema["id"].dataType.simpleString()
    return frame.mapInArrow(predict_batches, f"id {id_type}, segment int")


def build_value_scores(frame):
    """Return `id` and `score`, from min-max scaling and entropy weights, and the row count."""
    names = frame.columns[1:]
    row_count, *bounds = frame.agg(
        F.count("*"), *(aggregate(name) for name in names for aggregate in (F.min, F.max))
    ).first()
    scaled_columns = [
        (F.col(name) - minimum) * (100 / (maximum - minimum))
        for name, minimum, maximum in zip(names, bounds[0::2], bounds[1::2], strict=True)
    ]
    terms = (term for y in scaled_columns for term in (y, F.when(y > 0, y * F.log(y))))
    sums = np.array(frame.agg(*map(F.sum, terms)).first())
    y_sums, y_log_y_sums = sums[0::2], sums[1::2]
    divergences = 1 + (y_log_y_sums / y_sums - np.log(y_sums)) / np.log(row_count)
    weights = divergences / divergences.sum()
    score = sum(float(weight) * y for weight, y in zip(weights, scaled_columns, strict=True))
    return frame.select("id", score.alias("score")), row_count


def run_sampled_tiers(frame, seed):
    """Score in SQL, fit the tiers to a sample of scores, and cut all scores in SQL."""
    scores, row_count = build_value_scores(frame)
    sample = scores.select("score").sample(min(1.0, SAMPLE_ROWS / row_count), seed).toArrow()
    model = KMeans(TIER_COUNT, n_init=KMEANS_STARTS, random_state=seed)
    centers = np.sort(model.fit(sample["score"].to_numpy()[:, None]).cluster_centers_[:, 0])
    bounds = ((centers[1:] + centers[:-1]) / 2).tolist()
    return scores.withColumn("segment", sum((F.col("score") > b).cast("int") for b in bounds))


def fit_sampled_boosting(frame, sample_rows, seed):
    """Fit XGBoost to a class-balanced sample, and return a function that scores a DataFrame."""
    from xgboost import XGBClassifier

    names = [name for name in frame.columns if name.startswith("x")]

    def build_points(batch):
        return np.stack([batch[name].to_numpy() for name in names], dtype=np.float32).T.copy()

    class_counts = dict(frame.groupBy("left").count().collect())
    churned_rows = min(class_counts[1], sample_rows / 2)
    rates = {
        0: min(1.0, (sample_rows - churned_rows) / class_counts[0]),
        1: churned_rows / class_counts[1],
    }
    sample = frame.select(*names, "left").sampleBy("left", rates, seed).toArrow()
    classifier = XGBClassifier(n_estimators=100, max_depth=4, random_state=seed)
    booster = classifier.fit(build_points(sample), sample["left"].to_numpy()).get_booster()

    def predict_batches(batches):
        booster.set_param("nthread", 1)
        for batch in batches:
            sampled = booster.inplace_predict(build_points(batch)).astype(float)
            probabilities = sampled / (sampled + (1 - sampled) * rates[1] / rates[0])
            yield pa.record_batch({"customer_id": batch["id"], "churn_probability": probabilities})

    return lambda customers: customers.select("id", *names).mapInArrow(
        predict_batches, "customer_id long, churn_probability double"
    )


def run_mean_day_kmeans(frame, k, seed):
    """Average each meter's days in SQL, and cluster the unit-length mean days on the driver."""
    means = (F.avg(frame[name]).cast("float").alias(name) for name in frame.columns[2:])
    table = frame.groupBy("meter").agg(*means).toArrow()
    mean_days = np.nan_to_num(np.column_stack([column.to_numpy() for column in table.columns[1:]]))
    mean_days /= np.linalg.norm(mean_days, axis=1, keepdims=True)
    segments = KMeans(k, n_init=KMEANS_STARTS, random_state=seed).fit_predict(mean_days)
    return pa.table({"meter": table["meter"], "segment": segments})
