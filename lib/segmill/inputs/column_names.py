"""Matches and deduplicates column names, ignoring letter case and extra whitespace."""

from collections import Counter
from collections.abc import Iterable, Sequence

from segmill.errors import InputError, format_did_you_mean

MAX_COLUMNS = 2000
MAX_METER_COLUMNS = 20_000

FILE_COLUMN = "__file"
"""An internal column with the decoded path of each row's file."""
POSITION_COLUMN = "__position"
"""An internal column with each row's number in its file, or the byte offset of its split."""

_MAX_LISTED_NAMES = 12


def normalize_column_name(name: str) -> str:
    """Return the comparison key of `name`: case-folded, with whitespace collapsed."""
    return " ".join(name.split()).casefold()


def format_names(names: Iterable[str]) -> str:
    """Return the first of `names`, quoted, for an error message."""
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:_MAX_LISTED_NAMES] + ["..."] * (len(quoted) > _MAX_LISTED_NAMES))


def resolve_column_name(name: str, names: Sequence[str], source_name: str = "the input") -> str:
    """Return the item of `names` that `name` matches. Raise `InputError` if none does."""
    key = normalize_column_name(name)
    matches = [candidate for candidate in names if normalize_column_name(candidate) == key]
    if not matches:
        hint = (
            format_did_you_mean(name.strip(), names) or f" Its columns are {format_names(names)}."
        )
        raise InputError(f"There is no column '{name}' in {source_name}.{hint}")
    return matches[0]


def deduplicate_column_names(header: Iterable[str]) -> list[str]:
    """Trim the names in `header`, name blank ones by position, and number duplicates: "x (2)"."""
    names = [" ".join(cell.split()) or f"column {number}" for number, cell in enumerate(header, 1)]
    reserved_keys = set(map(normalize_column_name, names))
    key_counts: Counter[str] = Counter()
    for index, name in enumerate(names):
        key = normalize_column_name(name)
        key_counts[key] += 1
        if key_counts[key] > 1:
            while f"{key} ({key_counts[key]})" in reserved_keys:
                key_counts[key] += 1
            names[index] = f"{name} ({key_counts[key]})"
    return names


def find_duplicate_keys(header: Iterable[str]) -> frozenset[str]:
    """Return the normalized names that occur more than once in `header`."""
    key_counts = Counter(map(normalize_column_name, header))
    return frozenset(key for key, count in key_counts.items() if key and count > 1)


def match_columns(
    expected_header: Sequence[str], expected_file: str, header: Sequence[str], file: str
) -> list[int]:
    """Return the index in `header` of each column of `expected_header`, which must be the same."""
    expected_keys, keys = (
        list(map(normalize_column_name, deduplicate_column_names(names)))
        for names in (expected_header, header)
    )
    if unmatched_keys := set(expected_keys) ^ set(keys):
        raise InputError(
            f"{expected_file} and {file} have different columns: only one has "
            f"'{min(unmatched_keys)}'. Give them the same header, or select the files to read "
            "with a glob."
        )
    indices = {key: index for index, key in enumerate(keys)}
    return [indices[key] for key in expected_keys]
