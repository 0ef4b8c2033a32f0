"""Works out what an erasure changes, without changing anything."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.algorithms.factorization.address_penalty import ADDRESS_SEPARATOR, list_group_paths
from segmill.errors import InputError, format_option
from segmill.jobs.common.model import Model
from segmill.jobs.common.run_store import RunStore
from segmill.jobs.erase.lookup import CustomerRows, find_customer_rows
from segmill.jobs.erase.model_points import Point, find_customer_points, remove_points
from segmill.jobs.erase.redaction import clear_small_entries, find_mentioned_ids, redact_options
from segmill.jobs.segment.model import SegmentModel
from segmill.profiling.profiles import get_min_group_size
from segmill.spark.frames import collect_arrow
from segmill.storage.commit import read_stored_tables
from segmill.storage.format_v1.tables import RUN_COLUMNS, RUN_JSON_COLUMNS
from segmill.storage.json_values import dump_json
from segmill.storage.model_codec import decode_model, encode_model
from segmill.storage.runs import DestinationState, RunRecord

type Rows = list[dict[str, Any]]

_TOTALS_TABLES = ("migration", "drift", "evaluations")  # no row of these is about one customer


@dataclass(frozen=True)
class Remainder:
    """A row that still describes or names a customer, which only a rerun of `as_of` replaces."""

    as_of: str
    description: str


@dataclass(frozen=True)
class ErasurePlan:
    """The changes that erase some customers from a destination.

    Attributes:
        tables: Every stored table that can hold a customer, now or in its old files.
        address_keys: `run_id` and `address` of the rows of `address_factors` to delete.
        segment_updates: `run_id`, `segment`, and the new `typical` and `profile`.
        run_updates: `run_id`, and the new `options` and `model`.
        typical_ids: The ids to erase that `segments.typical` lists.
    """

    tables: dict[str, DataFrame]
    customer_rows: CustomerRows
    address_keys: Rows
    segment_updates: Rows
    run_updates: Rows
    typical_ids: set[str]
    remainders: list[Remainder]


def plan_erasure(store: RunStore, state: DestinationState, ids: set[str]) -> ErasurePlan:
    """Return the changes that remove the customers `ids` from every run, committed or not."""
    stored_tables = read_stored_tables(store.destination, [])
    tables = {name: frame for name, frame in stored_tables.items() if name not in _TOTALS_TABLES}
    customer_rows = find_customer_rows(tables, ids)
    assignments = customer_rows.by_table.get("assignments", [])
    segments = []
    if "segments" in tables:
        columns = (*RUN_COLUMNS, "segment", "size", "typical", "profile")
        segments = collect_arrow(tables["segments"].select(*columns)).to_pylist()
    typical_ids = ids & {name for row in segments for name in row["typical"] or ()}

    run_updates, segment_updates, remainders = [], [], []
    points: set[Point] = set()  # of all earlier runs too, since `recut` reuses a first pass
    for record in _read_records(tables["runs"]):
        # Who belongs to an uncommitted run is unknown, so it loses every point and small group.
        is_committed = state.committed_runs.get(record.as_of) == record.run_id
        erased_rows = [row for row in assignments if row["run_id"] == record.run_id]
        redacted = replace(record, options=redact_options(record.options, ids))
        if record.model:
            model = decode_model(record.model, store.registry[record.model_job].model_types)
            _check_ids_identify_customers(store, state, record, model, erased_rows)
            if isinstance(model, SegmentModel):
                distances = [row["distance"] for row in erased_rows if row["segment"] == 0]
                points |= find_customer_points(model, distances)
                run_points = points if is_committed else find_customer_points(model, None)
                if (new_model := remove_points(model, run_points)) is not model:
                    redacted = replace(redacted, model=encode_model(new_model))
        if redacted != record:
            values = {name: dump_json(getattr(redacted, name)) for name in ("options", "model")}
            run_updates.append({"run_id": record.run_id} | values)

        min_group_size = get_min_group_size(record.summary["customers"])
        for row in (row for row in segments if row["run_id"] == record.run_id):
            is_member = any(member["segment"] == row["segment"] for member in erased_rows)
            min_size = min_group_size if is_member or not is_committed else 0
            if update := _redact_segment(row, ids, min_size):
                segment_updates.append(update)
            if is_member and row["segment"] and row["size"] < min_group_size:
                description = (
                    f"segment {row['segment']} has a size of {row['size']}, so its center, name "
                    "and metrics describe its members"
                )
                remainders.append(Remainder(record.as_of.isoformat(), description))
        remainders += _find_mentions(redacted, ids)

    address_keys = find_emptied_address_groups(tables, customer_rows.by_table.get("factors", []))
    return ErasurePlan(
        tables, customer_rows, address_keys, segment_updates, run_updates, typical_ids, remainders
    )


def _read_records(runs: DataFrame) -> Iterator[RunRecord]:
    """Return the records by date. Each is parsed only when it is needed, to limit memory."""
    rows = collect_arrow(runs.drop("created_at")).sort_by("as_of")
    return (RunRecord.from_row(rows.slice(i, 1).to_pylist()[0]) for i in range(len(rows)))


def _check_ids_identify_customers(
    store: RunStore, state: DestinationState, record: RunRecord, model: Model, erased_rows: Rows
) -> None:
    has_row_numbers = not record.options.get("id") and model.uses_row_numbers
    if has_row_numbers and erased_rows and len(state.committed_runs) > 1:
        raise InputError(
            f"The ids of {record.as_of} at {store.destination} are row numbers, which are other "
            "customers on other dates. Nothing was erased. Run that date again with "
            f"{format_option('id')}."
        )


def _redact_segment(
    row: Mapping[str, Any], ids: set[str], min_group_size: int
) -> dict[str, Any] | None:
    """Return the update of one row of `segments`, or None if it needs none."""
    typical = row["typical"] and [name for name in row["typical"] if name not in ids]
    old_profile = json.loads(row["profile"])
    profile = clear_small_entries(old_profile, row["size"], min_group_size)
    if typical == row["typical"] and profile == old_profile:
        return None
    key = {"run_id": row["run_id"], "segment": row["segment"]}
    return key | {"typical": typical, "profile": dump_json(profile)}


def _find_mentions(record: RunRecord, ids: set[str]) -> list[Remainder]:
    return [
        Remainder(record.as_of.isoformat(), f"runs.{name} contains '{customer_id}'")
        for name in ("input", *RUN_JSON_COLUMNS)
        for customer_id in sorted(find_mentioned_ids(getattr(record, name), ids))
    ]


def find_emptied_address_groups(tables: Mapping[str, DataFrame], factor_rows: Rows) -> Rows:
    """Return the address groups that have no meter in `factors` apart from `factor_rows`.

    A group's stored `size` cannot tell, since it still counts the meters erased earlier.
    """
    if "address_factors" not in tables:
        return []
    erased_counts = Counter(
        (row["run_id"], path) for row in factor_rows for path in list_group_paths([row["address"]])
    )
    if not (paths := sorted({path for _, path in erased_counts})):
        return []
    depths = range(1, 2 + max(path.count(ADDRESS_SEPARATOR) for path in paths))
    prefixes = F.array(*(F.substring_index("address", ADDRESS_SEPARATOR, n) for n in depths))
    keys = ["run_id", "address"]
    meter_counts = (
        tables["factors"]
        .select("run_id", F.explode(F.array_distinct(prefixes)).alias("address"))
        .where(F.col("address").isin(paths))
        .groupBy(keys)
        .count()
        .join(tables["address_factors"], keys, "semi")
    )
    return [
        {key: row[key] for key in keys}
        for row in collect_arrow(meter_counts).to_pylist()
        if row["count"] <= erased_counts[row["run_id"], row["address"]]
    ]
