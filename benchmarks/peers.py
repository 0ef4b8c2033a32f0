"""Each job with a library that fits on all rows: MLlib, xgboost.spark, or faiss without Spark."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.classification import GBTClassifier
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.ml.recommendation import ALS
from pyspark.sql import functions as F

from benchmarks.baselines import TIER_COUNT, build_value_scores


def assemble_features(frame):
    """Add the vector column `features`, from the columns whose names start with x."""
    feature_names = [name for name in frame.columns if name.startswith("x")]
    return VectorAssembler(inputCols=feature_names, outputCol="features").transform(frame)


def run_kmeans(frame, k, seed, log_offset=None, estimator_type=KMeans):
    """Fit MLlib's KMeans or a replacement, and return `frame` with the lazy column `segment`."""
    if log_offset is not None:
        logs = (F.log(F.col(name) + log_offset).alias(name) for name in frame.columns[1:])
        frame = frame.select("id", *logs)
    features = assemble_features(frame)
    return estimator_type(k=k, seed=seed, predictionCol="segment").fit(features).transform(features)


def run_faiss(path, k, seed):
    """Read the table into one process, and return `id` and `segment` by faiss's k-means."""
    import faiss

    table = pq.read_table(path)
    batches = table.drop_columns("id").to_batches()
    points = np.concatenate([batch.to_tensor().to_numpy() for batch in batches], dtype=np.float32)
    kmeans = faiss.Kmeans(points.shape[1], k, seed=seed)
    kmeans.train(points)
    return pa.table({"id": table["id"], "segment": kmeans.assign(points)[1]})


def run_two_pass_kmeans(frame, first_k, k, seed):
    """Fit `first_k` clusters, then `k` without the rows of the smallest, and label every row."""
    features = assemble_features(frame)
    first_model = KMeans(k=first_k, seed=seed).fit(features)
    sizes = np.array(first_model.summary.clusterSizes)
    is_outlier = F.col("prediction").isin(np.flatnonzero(sizes < sizes.mean() / 100).tolist())
    inliers = first_model.transform(features).where(~is_outlier)
    return KMeans(k=k, seed=seed, predictionCol="segment").fit(inliers).transform(features)


def run_value_tiers(frame, seed):
    """Score in SQL, and cluster all scores into tiers with MLlib's KMeans."""
    scores, _ = build_value_scores(frame)
    return run_kmeans(scores.withColumn("x", F.col("score")), TIER_COUNT, seed)


def fit_boosting(frame, library):
    """Fit 100 trees of depth 4 to all rows, and return a function that scores a DataFrame."""
    if library == "xgboost.spark":
        from xgboost.spark import SparkXGBClassifier

        worker_count = frame.sparkSession.sparkContext.defaultParallelism
        classifier = SparkXGBClassifier(
            label_col="left", n_estimators=100, max_depth=4, num_workers=worker_count, verbose=False
        )
    else:
        classifier = GBTClassifier(labelCol="left", maxIter=100, maxDepth=4, seed=1)
    model = classifier.fit(assemble_features(frame))

    def score_customers(customers):
        probability = vector_to_array("probability")[1].alias("churn_probability")
        predictions = model.transform(assemble_features(customers))
        return predictions.select(F.col("id").alias("customer_id"), probability)

    return score_customers


def run_als(frame, rank, seed):
    """Factorize the readings with ALS, in a block per core, without clustering the factors.

    Returns a function that computes the factorization's relative error.
    """
    slot_count = len(frame.columns[2:])
    ratings = _build_ratings(frame)
    block_count = frame.sparkSession.sparkContext.defaultParallelism
    als = ALS(rank=rank, seed=seed, numUserBlocks=block_count, numItemBlocks=block_count)
    model = als.fit(ratings)

    def compute_relative_error():
        # On every 50th meter, since predicting all readings takes longer than the fit.
        predictions = model.transform(ratings.where(F.floor(F.col("user") / slot_count) % 50 == 0))
        squared_error, squared_norm = predictions.agg(
            F.sum((F.col("rating") - F.col("prediction")) ** 2), F.sum(F.col("rating") ** 2)
        ).first()
        return (squared_error / squared_norm) ** 0.5

    return compute_relative_error


def _build_ratings(frame):
    """Return ALS's input: a user is a meter's slot, an item a day, a rating a scaled reading."""
    slot_names = frame.columns[2:]
    readings = frame.select(
        "meter",
        F.unix_date("date").alias("day"),
        F.posexplode(F.array(*(frame[name] for name in slot_names))).alias("slot", "kwh"),
    ).where("kwh is not null")
    meter_means = readings.groupBy("meter").agg(F.avg(F.abs("kwh")).alias("mean_abs_kwh"))
    return readings.join(F.broadcast(meter_means), "meter").select(
        (F.col("meter") * len(slot_names) + F.col("slot")).cast("int").alias("user"),
        F.col("day").alias("item"),
        (F.col("kwh") / F.col("mean_abs_kwh")).alias("rating"),
    )
