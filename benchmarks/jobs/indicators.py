"""The `indicators` job."""

import segmill
from pyspark.sql import functions as F

from benchmarks.context import Contender, reset_output_directory
from benchmarks.inputs import prepare_transactions

AS_OF = "2024-09-01"


def query_indicators(frame):
    """Return the default indicators of the transactions in `frame`, as one SQL query."""
    frame.createOrReplaceTempView("transactions")

    def sum_months(first, last):
        return f"sum(if(months_ago BETWEEN {first} AND {last} AND amount > 0, amount, 0))"

    growth_cases = " ".join(
        f"WHEN min(day) <= add_months(trunc(DATE '{AS_OF}' + 1, 'MM'), {-12 - count}) "
        f"THEN try_divide({sum_months(1, count)} - {sum_months(13, 12 + count)}, "
        f"{sum_months(1, count)} + {sum_months(13, 12 + count)})"
        for count in (12, 6, 3)
    )
    return frame.sparkSession.sql(f"""
        WITH dated AS (
          SELECT *, datediff(DATE '{AS_OF}', day) age,
            12 * (year(DATE '{AS_OF}' + 1) - year(day)) + month(DATE '{AS_OF}' + 1) - month(day)
              months_ago
          FROM transactions),
        totals AS (
          SELECT id, min(age) recency_days, count(*) frequency, sum(amount) monetary,
            max(age) tenure_days, avg(amount) average, coalesce(CASE {growth_cases} END, 0) growth,
            sort_array(collect_set(if(age < 768 AND amount >= 0, age, NULL))) ages,
            least(max(age) + 1, 768) day_count
          FROM dated WHERE age >= 0 AND id IS NOT NULL AND amount IS NOT NULL GROUP BY id),
        gaps AS (
          SELECT *, zip_with(concat(ages, array(day_count)), concat(array(-1), ages),
            (older, newer) -> older - newer) gaps
          FROM totals),
        cadences AS (
          SELECT *, if(size(ages) + int(tenure_days >= 768) >= 3,
            sort_array(slice(gaps, 2, size(ages) - 1))[int(size(ages) / 2) - 1], NULL) cadence
          FROM gaps)
        SELECT id, recency_days, frequency, monetary, tenure_days, average, growth,
          if(cadence IS NULL, 0, 1 - aggregate(gaps, 0L, (total, gap) -> total
            + greatest(gap - greatest(floor(1.25D * cadence), cadence + 3), 0)) / day_count)
            regularity
        FROM cadences""")


def benchmark_indicators(context):
    """Against one SQL query for the same indicators. Both write Parquet."""

    def build_contender(name, build_indicators):
        def write_indicators(path, _seed):
            output_directory = reset_output_directory("indicators")
            build_indicators(context.read_input(path)).write.parquet(output_directory)
            return output_directory

        def compute_mean(_path, output_directory):
            indicators = context.read_input(output_directory)
            return (
                indicators.agg(
                    *(
                        F.avg(name).alias(f"mean {name}")
                        for name in ("monetary", "growth", "regularity")
                    )
                )
                .first()
                .asDict()
            )

        return Contender(name, write_indicators, compute_mean)

    def run_indicators(frame):
        return segmill.indicators(frame, id="id", time="day", amount="amount", as_of=AS_OF)

    return context.compare(
        "indicators 50M rows",
        prepare_transactions,
        50_000_000,
        build_contender("segmill", lambda frame: run_indicators(frame).indicators),
        build_contender("SQL", query_indicators),
    )
