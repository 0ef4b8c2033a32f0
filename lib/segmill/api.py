"""The public functions. `expose_options` adds each job's options to its signature and help."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from pyspark.sql import SparkSession

from segmill.errors import InputError, format_option
from segmill.inputs.sources import Input
from segmill.jobs.campaign.job import build_campaign_list
from segmill.jobs.common.run_store import RunStore
from segmill.jobs.erase.job import erase_customers
from segmill.jobs.evaluate.job import evaluate_outcomes
from segmill.jobs.registry import JOBS
from segmill.jobs.segment.compare import compare_methods
from segmill.locations import LocationLike
from segmill.options.follow_ups import (
    RUN_SELECTORS,
    CampaignOptions,
    EvaluateOptions,
    FollowUpOptions,
)
from segmill.options.jobs.assign import AssignOptions
from segmill.options.jobs.churn import ChurnOptions
from segmill.options.jobs.clv import ClvOptions
from segmill.options.jobs.indicators import IndicatorsOptions
from segmill.options.jobs.load import LoadOptions
from segmill.options.jobs.segment import CompareOptions, SegmentOptions
from segmill.options.jobs.value import ValueOptions
from segmill.options.parsing import parse_options
from segmill.options.signatures import expose_options
from segmill.result import Campaign, Evaluation, Result
from segmill.spark.session import spark_session
from segmill.warning_filters import ignore_pandas_version_warning

if TYPE_CHECKING:
    import pandas as pd

ignore_pandas_version_warning()


@expose_options(ValueOptions)
def value(data: Input, *, previous: Result | None = None, **options: Any) -> Result:
    """Score customers by entropy-weighted indicators, and rank them into tiers.

    Args:
        data: One row per customer: a Spark or pandas DataFrame, a path or a table name.
        previous: The run to compare with, from `segmill.previous`.
    """
    return _run_job("value", data, previous, options)


@expose_options(SegmentOptions)
def segment(data: Input, *, previous: Result | None = None, **options: Any) -> Result:
    """Group customers who behave alike.

    Args:
        data: One row per customer: a Spark or pandas DataFrame, a path or a table name.
        previous: The run to start from and compare with, from `segmill.previous`.
    """
    return _run_job("segment", data, previous, options)


@expose_options(LoadOptions)
def load(data: Input, *, previous: Result | None = None, **options: Any) -> Result:
    """Group meters that draw power alike.

    Args:
        data: Meter readings: a Spark or pandas DataFrame, a path or a table name.
        previous: The run to start from and compare with, from `segmill.previous`.
    """
    return _run_job("load", data, previous, options)


@expose_options(ChurnOptions)
def churn(data: Input, *, previous: Result | None = None, **options: Any) -> Result:
    """Learn who will leave, how likely, and why.

    Args:
        data: One row per customer, or a ledger: a DataFrame, a path or a table name.
        previous: The run to compare with, from `segmill.previous`.
    """
    return _run_job("churn", data, previous, options)


@expose_options(ClvOptions)
def estimate_clv(data: Input, *, previous: Result | None = None, **options: Any) -> Result:
    """Estimate each customer's future purchases and lifetime value, and rank them into tiers.

    Args:
        data: Purchases or bills: a Spark or pandas DataFrame, a path or a table name.
        previous: The run to compare with, from `segmill.previous`.
    """
    return _run_job("clv", data, previous, options)


@expose_options(IndicatorsOptions)
def indicators(data: Input, *, previous: Result | None = None, **options: Any) -> Result:
    """Aggregate a ledger into a table with one row per customer, `result.indicators`.

    Args:
        data: Invoices, payments or bills: a Spark or pandas DataFrame, a path or a table name.
        previous: The run to check the ledger against, from `segmill.previous`.
    """
    return _run_job("indicators", data, previous, options)


@expose_options(AssignOptions)
def assign(data: Input, *, previous: Result | None = None, **options: Any) -> Result:
    """Score customers or meters with a fitted model. `model` is a destination or a `Result`.

    Args:
        data: The rows to score: a Spark or pandas DataFrame, a path or a table name.
        previous: The `assign` run to compare with, from `segmill.previous`.
    """
    return _run_job("assign", data, previous, options)


@expose_options(CompareOptions)
def compare(data: Input, **options: Any) -> "pd.DataFrame":
    """Run every method of `segment` at one k, and return one row of metrics per method.

    `stability` is the adjusted Rand index between the fit and refits on each half of the sample.
    `seconds` covers fitting and assigning.

    Args:
        data: One row per customer: a Spark or pandas DataFrame, a path or a table name.
    """
    import pandas as pd

    return pd.DataFrame(compare_methods(data, parse_options(CompareOptions, options)))


@expose_options(CampaignOptions, hidden_names=RUN_SELECTORS)
def build_campaign(result: Result, **options: Any) -> Campaign:
    """List the customers to contact, and hold out a control group.

    Both arms are stored at the result's destination; if it has none yet, by `result.write`.

    Args:
        result: A run of any job that assigns segments.
    """
    parsed_options = _parse_follow_up_options(CampaignOptions, result, options)
    campaign_list = build_campaign_list(result.follow_ups, parsed_options)
    result.follow_ups.write_campaign(parsed_options.name, campaign_list.rows)
    return Campaign(campaign_list)


@expose_options(EvaluateOptions, hidden_names=RUN_SELECTORS)
def evaluate_run(result: Result, outcomes: Input, **options: Any) -> Evaluation:
    """Compare a run's scores, and a campaign's arms, with what happened later.

    The figures join the result's report. They are stored at its destination; if it has none yet,
    by `result.write`.

    Args:
        result: A run of any job that assigns segments.
        outcomes: A label for each customer, or a ledger: a DataFrame, a path or a table name.
    """
    if isinstance(campaign := options.get("campaign"), Campaign):
        options["campaign"] = campaign.summary["campaign"]
    parsed_options = _parse_follow_up_options(
        EvaluateOptions, result, options | {"outcomes": outcomes}
    )
    evaluation = evaluate_outcomes(result.follow_ups, parsed_options)
    result.follow_ups.write_evaluation(evaluation.record)
    return Evaluation(evaluation.summary)


def read(
    dest: LocationLike, as_of: date | str | None = None, *, spark: SparkSession | None = None
) -> Result:
    """Return a stored run.

    Args:
        dest: The destination that the run was written to.
        as_of: The run's date; by default, the latest.
        spark: The session to read with; by default, `segmill.spark_session()`.
    """
    store = RunStore.from_location(spark or spark_session(), dest, JOBS)
    return Result(store.read_run(_parse_date(as_of)), store)


def previous(
    dest: LocationLike, as_of: date | str | None = None, *, spark: SparkSession | None = None
) -> Result | None:
    """Return the latest stored run strictly before a date, or None if there is none.

    Args:
        dest: The destination of the job's runs.
        as_of: The new run's date; by default, today.
        spark: The session to read with; by default, `segmill.spark_session()`.
    """
    store = RunStore.from_location(spark or spark_session(), dest, JOBS)
    max_date = (_parse_date(as_of) or date.today()) - timedelta(days=1)
    run = store.read_latest_run(store.read_state(), max_date)
    return Result(run, store) if run else None


def erase(
    dest: LocationLike,
    customers: str | int | Iterable[str | int],
    *,
    purge: bool = False,
    dry_run: bool = False,
    spark: SparkSession | None = None,
) -> dict[str, Any]:
    """Remove customers from every table and date of a destination, and from its report.

    Returns the summary, whose `findings` say what was erased and when the old files will be gone.

    Args:
        dest: The destination of a job's runs.
        customers: One id, or several. An id that is not stored is listed under `unknown`.
        purge: Also delete the old files now, which ends time travel. No job may be using `dest`.
        dry_run: Change nothing, and return what would be erased.
        spark: The session to use; by default, `segmill.spark_session()`.
    """
    store = RunStore.from_location(spark or spark_session(), dest, JOBS)
    return erase_customers(store, customers, purge, dry_run)


def _run_job(
    job_name: str, data: Input, previous: Result | None, keywords: Mapping[str, Any]
) -> Result:
    job = JOBS[job_name]
    options = parse_options(job.options_type, keywords)
    if not isinstance(previous, Result | None):
        raise InputError(
            f"{format_option('previous')} is a {type(previous).__name__}, expected a Result or "
            "None. Pass segmill.previous(dest, as_of)."
        )
    plan = job.build_plan(data, options, previous.run if previous else None, JOBS)
    return Result(job.execute_plan(plan))


def _parse_follow_up_options[Options: FollowUpOptions](
    options_type: type[Options], result: Result, keywords: Mapping[str, Any]
) -> Options:
    if not isinstance(result, Result):
        raise InputError(
            f"The run is a {type(result).__name__}, expected a Result. Pass segmill.read(dest)."
        )
    if names := [name for name in RUN_SELECTORS if keywords.get(name)]:
        raise InputError(
            f"{format_option(names[0])} does not apply to a Result. "
            "Select the run with segmill.read(dest, as_of)."
        )
    return parse_options(options_type, keywords)


def _parse_date(as_of: date | str | None) -> date | None:
    try:
        return date.fromisoformat(str(as_of)[:10]) if as_of else None
    except ValueError:
        raise InputError(
            f"Invalid {format_option('as_of', str(as_of))}: expected a date as YYYY-MM-DD."
        ) from None
