"""The errors and the note for a ledger with no row up to `as_of`, or none for `gap_days`."""

from datetime import date, timedelta

from segmill.errors import InputError, format_option
from segmill.storage.format_v1.common import Note


def build_empty_ledger_error(source_name: str, as_of: date, needs_amount: bool) -> InputError:
    """Return the error for a ledger in which no row is usable."""
    return InputError(
        f"{source_name} has no row with {'an id, an amount' if needs_amount else 'an id'} and a "
        f"date up to {as_of}. Check {format_option('as_of')} and the columns named."
    )


def check_ledger_end(source_name: str, as_of: date, gap_days: int, max_gap_days: float) -> None:
    """Raise `InputError` above `max_gap_days`, since the inactivity would be taken for churn."""
    if gap_days > max_gap_days:
        raise InputError(
            f"{source_name} has no row in the {gap_days} days up to {as_of}, so its customers "
            "would seem to have left. Add those rows, or pass "
            f"{format_option('as_of', str(as_of - timedelta(gap_days)))}."
        )


def list_stale_notes(as_of: date, gap_days: int, max_gap_days: int) -> list[Note]:
    """Return a note with the last row's date if `gap_days` exceeds `max_gap_days`."""
    last_date = as_of - timedelta(gap_days)
    return [{"note": "stale", "last": str(last_date)}] if gap_days > max_gap_days else []
