"""Select the members, keep their earlier arms, assign the others, and add their contacts."""

from dataclasses import dataclass, replace
from datetime import date

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.algorithms.metrics.experiments import compute_detectable_effect
from segmill.errors import InputError, format_option
from segmill.inputs.column_names import normalize_column_name
from segmill.inputs.joins import join_source, select_latest_run
from segmill.inputs.sources import Source, open_source
from segmill.jobs.campaign.arms import CONTROL, TREATMENT, assign_arms
from segmill.jobs.campaign.selection import Selection, select_members
from segmill.jobs.common.follow_ups import FollowUpStore, resolve_id_name, select_active_customers
from segmill.jobs.common.presentation import list_input_locations, resolve_run_output_file
from segmill.jobs.common.run import Run
from segmill.locations import Location, LocationLike
from segmill.options.follow_ups import CampaignOptions
from segmill.options.inputs import JoinOptions
from segmill.options.serialization import serialize_options
from segmill.progress import log_progress
from segmill.reporting.export import check_export_format, export_table
from segmill.reporting.run_view import RunView
from segmill.spark.cache import cache_frame, retain_cache
from segmill.spark.frames import collect_arrow, quote_identifier
from segmill.spark.sums import MILLION, sum_millionths
from segmill.spark.verification import FrameChecksum, check_unchanged, collect_checksum_groups
from segmill.storage.follow_ups import select_listed_rows
from segmill.storage.format_v1 import TABLE_COLUMNS
from segmill.storage.format_v1.follow_ups import CampaignSummary
from segmill.storage.format_v1.tables import RUN_COLUMNS
from segmill.storage.id_types import cast_ids, get_id_type
from segmill.storage.runs import add_run_columns

_EXPORT_NAMES = ("name", "action", *RUN_COLUMNS)  # follow the contact columns in an export
_UNKNOWN_RATE = 0.5  # the rate at which an effect is hardest to detect


@dataclass(frozen=True)
class CampaignList:
    """Both arms of a list. `rows` are for `campaigns`; `members` adds scores and contacts."""

    run: Run
    options: CampaignOptions
    rows: DataFrame
    members: DataFrame
    summary: CampaignSummary

    def resolve_export_file(self, file: LocationLike, overwrite: bool) -> Location:
        """Return the location of `file`, if the treatment arm may be written there."""
        check_export_format(file, self.summary["treatment"])
        other_inputs = list_input_locations(None, serialize_options(self.options))
        return resolve_run_output_file(self.run, file, overwrite, other_inputs)

    def export(self, location: Location) -> None:
        """Write the treatment arm, by rank, to the `location` from `resolve_export_file`."""
        log_progress(f"Exporting to {location}")
        record = self.run.record
        treated = self.members.where(F.col("arm") == TREATMENT).drop("arm")
        export_table(
            treated.withColumn("as_of", F.lit(record.as_of)),
            [F.asc("rank")],
            self.summary["treatment"],
            RunView.from_record(record, self.run.segments),
            location,
        )


def build_campaign_list(store: FollowUpStore, options: CampaignOptions) -> CampaignList:
    """Return the campaign's list for the run of `store`. Nothing is written."""
    run = store.run
    log_progress(f"Listing customers of the run as of {run.record.as_of}")
    selection = select_members(run, options)
    earlier_rows = store.read_campaign(options.name)
    listed, earlier_share = _add_earlier_arms(selection.frame, earlier_rows)
    control_share = _resolve_control_share(options, earlier_share)
    cache = cache_frame(listed)
    counts = collect_arrow(cache.frame.groupBy("segment", "arm").count()).to_pylist()
    new_counts = {row["segment"]: row["count"] for row in counts if row["arm"] is None}
    arms = assign_arms(cache.frame, new_counts, options.name, control_share)
    arms = arms.withColumn("campaign", F.lit(options.name))

    groups = _count_arms(arms)
    summary = _summarize_list(run, options, selection, groups, control_share)
    listed_count = min(selection.eligible_count, options.top or selection.eligible_count)
    check_unchanged(summary["customers"] == sum(row["count"] for row in counts) == listed_count)
    run.check_unchanged()
    arms = FrameChecksum.from_groups(arms.columns, groups).guard(arms)
    if earlier_rows is not None and earlier_share is not None:
        if not options.accept_changes:
            _check_members_retained(cache.frame, earlier_rows, options.name, run.record.as_of)
        summary["kept_arms"] = summary["customers"] - sum(new_counts.values())
    scores = run.add_customer_details(select_active_customers(run)).drop(*RUN_COLUMNS)
    members = Source(
        arms.select("customer_id", "segment", "campaign", "rank", "arm").join(
            scores.drop("segment"), "customer_id"
        ),
        "the list",
    )
    if options.contacts is not None:
        members = _add_contacts(members, run, options)
        summary["contacts_matched"] = members.join_matches[0].matched_rows
    rows = arms.withColumn("control_share", F.lit(control_share)).select(
        *TABLE_COLUMNS["campaigns"]
    )
    rows = add_run_columns(rows, run.record)
    for frame in (rows, members.frame):
        retain_cache(frame, cache)
    return CampaignList(run, options, rows, members.frame, summary)


def _add_earlier_arms(
    members: DataFrame, earlier_rows: DataFrame | None
) -> tuple[DataFrame, float | None]:
    """Add `arm`, null for a new member. Also return the control share that the campaign has."""
    if earlier_rows is None or not (first_row := earlier_rows.select("control_share").head()):
        return members.withColumn("arm", F.lit(None).cast("string")), None
    arms = earlier_rows.select("customer_id", "arm").distinct()
    if get_id_type(arms) != get_id_type(members):
        arms = cast_ids(arms, "string")
    ids = members["customer_id"].cast(arms.schema["customer_id"].dataType)
    arms = arms.toDF("earlier_id", "arm")
    return members.join(arms, ids == arms["earlier_id"], "left").drop("earlier_id"), first_row[0]


def _resolve_control_share(options: CampaignOptions, earlier_share: float | None) -> float:
    """Arms drawn at another ratio would differ in who is in them, and so bias the effect."""
    if earlier_share is None:
        return options.control
    if "control" in options.model_fields_set and options.control != earlier_share:
        raise InputError(
            f"{format_option('control')} is {options.control}, but campaign '{options.name}' has "
            f"the control share {earlier_share}, which cannot change without biasing its effect. "
            f"Omit the option, or choose a new {format_option('name')}."
        )
    return earlier_share


def _check_members_retained(
    members: DataFrame, earlier_rows: DataFrame, name: str, as_of: date
) -> None:
    """Raise `InputError` if `members` lacks a customer whom `earlier_rows` lists for `as_of`."""
    ids = F.col("customer_id").cast("string").alias("id")
    earlier_ids = select_listed_rows(earlier_rows, as_of).select(ids)
    if dropped_count := earlier_ids.join(members.select(ids), "id", "anti").count():
        raise InputError(
            f"This list omits {dropped_count:,} of the customers that campaign '{name}' already "
            f"lists as of {as_of}, so they would not be evaluated. If they have not been "
            f"contacted, pass {format_option('accept_changes')}; otherwise choose a new "
            f"{format_option('name')}."
        )


def _count_arms(arms: DataFrame) -> pa.Table:
    """Return each arm's size and the sum of any probabilities, by segment and checksum bucket."""
    sums = {arm: F.count_if(F.col("arm") == arm) for arm in (TREATMENT, CONTROL)}
    if "churn_probability" in arms.columns:
        sums["millionths"] = sum_millionths(F.col("churn_probability"))
    return collect_checksum_groups(arms, arms.columns, ["segment"], **sums)


def _summarize_list(
    run: Run, options: CampaignOptions, selection: Selection, groups: pa.Table, control_share: float
) -> CampaignSummary:
    table = groups.group_by("segment").aggregate([(TREATMENT, "sum"), (CONTROL, "sum")])
    names = {"segment": "segment", f"{TREATMENT}_sum": TREATMENT, f"{CONTROL}_sum": CONTROL}
    table = table.select(list(names)).rename_columns(names).sort_by("segment")
    treatment_count, control_count = (sum(table[arm].to_pylist()) for arm in (TREATMENT, CONTROL))
    mean_probability = None
    if "millionths" in groups.column_names:
        mean_probability = (
            sum(groups["millionths"].to_pylist()) / MILLION / (treatment_count + control_count)
        )
    rate = _UNKNOWN_RATE if mean_probability is None else mean_probability
    return {
        "job": "campaign",
        "campaign": options.name,
        "run_id": run.record.run_id,
        "as_of": run.record.as_of.isoformat(),
        "rank_by": selection.rank_by,
        "eligible": selection.eligible_count,
        "suppressed": selection.suppressed_count,
        "customers": treatment_count + control_count,
        "treatment": treatment_count,
        "control": control_count,
        "control_share": control_share,
        "segments": table.to_pylist(),
        "mean_probability": mean_probability,
        "detectable_effect": compute_detectable_effect(rate, treatment_count, control_count)
        if treatment_count and control_count
        else None,
    }


def _add_contacts(members: Source, run: Run, options: CampaignOptions) -> Source:
    """Join the contact columns. One whose name the export uses gets the prefix `contact_`."""
    contacts = open_source(options.contacts, options.model_copy(update={"where": None}), run.spark)
    if set(RUN_COLUMNS) <= set(contacts.column_names):
        contacts = select_latest_run(contacts, options)
    id_name = resolve_id_name(contacts, options.id, run)
    names = list(map(contacts.resolve_name, options.contact_columns)) or contacts.column_names
    used_names = {*members.column_names, *_EXPORT_NAMES, *TABLE_COLUMNS["assignments"]}
    aliases = [
        F.col(quote_identifier(name)).alias(
            f"contact_{name}" if normalize_column_name(name) in used_names else name
        )
        for name in names
        if name != id_name
    ]
    frame = contacts.frame.select(contacts.get_column(id_name), *aliases)
    join = JoinOptions(input=options.contacts, id=id_name)
    return join_source(members, F.col("customer_id"), replace(contacts, frame=frame), join)
