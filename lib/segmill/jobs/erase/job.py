"""Erases customers from a destination, and says what remains and for how long."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from segmill.errors import InputError, SegmillError
from segmill.jobs.common.run_store import RunStore
from segmill.jobs.erase.findings import build_findings
from segmill.jobs.erase.lookup import build_id_sql, parse_customer_ids
from segmill.jobs.erase.plan import ErasurePlan, plan_erasure
from segmill.progress import log_progress
from segmill.spark.filesystem import format_cause
from segmill.storage.destination import Destination
from segmill.storage.erasure import (
    clean_up_tables,
    compute_expiry_date,
    delete_rows,
    read_retention,
    update_rows,
)

_SEGMENT_UPDATE_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "segment": pa.int32(),
        "typical": pa.list_(pa.string()),
        "profile": pa.string(),
    }
)


def erase_customers(
    store: RunStore, customers: object, purge: bool, dry_run: bool
) -> dict[str, Any]:
    """Erase `customers`, one id or several, and return the summary.

    Every step can be repeated. The old files are handled even if no id is stored any longer, so
    that a rerun completes an interrupted erasure.
    """
    spellings = parse_customer_ids(customers)
    destination, state = store.destination, store.read_state()
    if state.job is None:
        raise InputError(f"There is no segmill run at {destination}. Check the path.")
    if not dry_run:
        destination.check_writable()
    plan = plan_erasure(store, state, set().union(*spellings.values()))
    retention = {name: read_retention(destination, name) for name in plan.tables}
    logged_tables = list(plan.tables)
    if not dry_run:
        with _translate_errors(destination):
            log_progress(f"Erasing from {destination}")
            _update_descriptions(destination, plan)
            if state.committed_runs and "segments" in plan.tables:
                store.update_report(store.read_run())
            _delete_customer_rows(destination, plan)
            logged_tables = clean_up_tables(destination, list(plan.tables), purge)

    file_intervals = [] if purge and not dry_run else [item.files for item in retention.values()]
    log_intervals = [retention[name].log for name in logged_tables]
    summary = {
        "job": "erase",
        "destination": str(destination),
        "dry_run": dry_run,
        **_summarize_plan(plan, spellings),
        **{
            key: compute_expiry_date(destination, intervals).isoformat() if intervals else None
            for key, intervals in (("files_expire", file_intervals), ("log_expires", log_intervals))
        },
    }
    return summary | {"findings": build_findings(summary, purge)}


def _update_descriptions(destination: Destination, plan: ErasurePlan) -> None:
    """These changes come first, since the customers' own rows are what locates them."""
    if plan.segment_updates:
        rows = pa.Table.from_pylist(plan.segment_updates, _SEGMENT_UPDATE_SCHEMA)
        update_rows(destination, "segments", rows, ["run_id", "segment"])
    if plan.run_updates:
        update_rows(destination, "runs", pa.Table.from_pylist(plan.run_updates), ["run_id"])
    if plan.address_keys:
        condition = "stored.run_id = source.run_id AND stored.address = source.address"
        keys = pa.Table.from_pylist(plan.address_keys)
        delete_rows(destination, "address_factors", keys, condition)


def _delete_customer_rows(destination: Destination, plan: ErasurePlan) -> None:
    for table, rows in plan.customer_rows.by_table.items():
        if rows:
            ids = pa.table({"id": sorted({row["id"] for row in rows})})
            condition = f"{build_id_sql(plan.tables[table], 'stored.')} = source.id"
            delete_rows(destination, table, ids, condition)


def _summarize_plan(plan: ErasurePlan, spellings: Mapping[str, set[str]]) -> dict[str, Any]:
    stored_ids = plan.customer_rows.ids | plan.typical_ids
    deleted_rows = plan.customer_rows.by_table | {"address_factors": plan.address_keys}
    updated_rows = {"segments": plan.segment_updates, "runs": plan.run_updates}
    return {
        "erased": [name for name, ids in spellings.items() if ids & stored_ids],
        "unknown": [name for name, ids in spellings.items() if not ids & stored_ids],
        "similar": plan.customer_rows.similar_ids,
        "rows_deleted": {name: len(rows) for name, rows in deleted_rows.items() if rows},
        "rows_updated": {name: len(rows) for name, rows in updated_rows.items() if rows},
        "remaining": list(map(asdict, plan.remainders)),
    }


@contextmanager
def _translate_errors(destination: Destination) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise SegmillError(
            f"The erasure at {destination} is incomplete: {format_cause(error)}. Run it again."
        ) from error
