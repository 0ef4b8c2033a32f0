"""Every case by its command-line name, in the order in which they run."""

from functools import partial

from benchmarks import matrix, session
from benchmarks.jobs import (
    assign,
    churn,
    clv,
    commands,
    indicators,
    load,
    retention,
    segment,
    segment_methods,
    segment_overhead,
    stored_runs,
    value,
)

# Both sides do the same job, at comparable quality.
HEADLINE_CASES = {
    "segment": segment.benchmark_parquet,
    "segment_delta": segment.benchmark_delta,
    "segment_spark_scan": segment.benchmark_spark_scan,
    **{name: partial(segment.benchmark_shape, shape) for name, shape in segment.SHAPES.items()},
    "rank": segment.benchmark_rank_start,
    "estimator": segment.benchmark_estimator,
    "value": value.benchmark_value,
    "value_pca": value.benchmark_pca_tiers,
    "churn": churn.benchmark_churn,
    "clv": clv.benchmark_against_lifetimes,
    "load": load.benchmark_load,
    "cold_submit": commands.benchmark_spark_submit,
    "small_file": commands.benchmark_small_file,
    "segment_50m": commands.benchmark_fifty_million_rows,
    "load_million": commands.benchmark_million_meters,
}
# What an option or an input layout costs.
FEATURE_CASES = {
    "distant_cluster": segment.benchmark_distant_cluster,
    "auto": segment.benchmark_k_selection,
    "load_layouts": load.benchmark_layouts,
    "assign": assign.benchmark_assign,
    "indicators": indicators.benchmark_indicators,
    "clv_ledger": clv.benchmark_against_indicators,
    "ledger_churn": retention.benchmark_ledger_churn,
    "follow_ups": retention.benchmark_follow_ups,
    "stored_runs": stored_runs.benchmark_commands,
    "writing": segment_overhead.benchmark_writing,
    "csv": segment_overhead.benchmark_csv_input,
}
# The peer runs another algorithm or reaches another quality, so the ratio is not a speedup.
UNEQUAL_CASES = {
    "multipass": segment_methods.benchmark_multipass,
    "som": segment_methods.benchmark_som,
    "fuzzy": segment_methods.benchmark_fuzzy,
    "churn_mllib": churn.benchmark_against_mllib,
}
# Checks that take too long for the tests. They raise if they fail.
ENDURANCE_CASES = {"session": session.benchmark_session}
# Realistic inputs, against a bare scan.
MATRIX_CASES = {
    "matrix_formats": matrix.benchmark_formats,
    "matrix_sizes": matrix.benchmark_sizes,
    "matrix_options": matrix.benchmark_options,
    "matrix_commands": matrix.benchmark_commands,
}
CASES = HEADLINE_CASES | MATRIX_CASES | FEATURE_CASES | UNEQUAL_CASES | ENDURANCE_CASES
CASE_SETS = {
    "headline": HEADLINE_CASES,
    "matrix": MATRIX_CASES,
    "features": FEATURE_CASES,
    "unequal": UNEQUAL_CASES,
    "all": CASES,
}
