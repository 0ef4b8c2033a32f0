"""The sampled baseline for spark-submit. Arguments: the input Delta table, k, the output table."""

import sys

from pyspark.sql import SparkSession

from benchmarks.baselines import run_sampled_kmeans

if __name__ == "__main__":
    input_path, k, output_path = sys.argv[1:]
    frame = SparkSession.builder.getOrCreate().read.format("delta").load(input_path)
    run_sampled_kmeans(frame, int(k), seed=1).write.format("delta").save(output_path)
