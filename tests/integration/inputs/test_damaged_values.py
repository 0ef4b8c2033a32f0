"""Damaged and reordered tables and ledgers give the clean result or a refusal, at any size."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pytest
from segmill.errors import InputError
from segmill.inputs.blocks import BottomKSample, FeatureSchema
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.customers import build_customer_dataset
from segmill.inputs.scoring_input import build_scoring_input
from segmill.inputs.sources import open_source
from segmill.inputs.tables import sample_table
from segmill.jobs.indicators.aggregation import parse_ledger
from segmill.jobs.indicators.job import aggregate_indicators
from segmill.options.jobs.indicators import IndicatorsOptions
from segmill.options.jobs.segment import SegmentOptions
from segmill.options.limits import Limits
from segmill.spark.frames import collect_arrow

pytestmark = pytest.mark.slow

AS_OF, EPOCH = date(2025, 12, 31), date(1970, 1, 1)
LATE_ROW_COUNT = 3
# Each is the separator, then the late rows' spelling of 1250 or 12.5 and of the date.
SPELLINGS = [
    (";", {"1.250": 1250}, "%Y-%m-%d"),
    (";", {"1.250": 1250, "12,5": 12.5}, "%Y-%m-%d"),
    (",", {"12.5": 12.5}, "%m/%d/%Y"),
    (",", {"$12.50": 12.5}, "%y/%m/%d"),
    (";", {"12,5": 12.5}, "%d.%m.%Y"),
    (",", {"12.5": 12.5}, "%b %d, %Y"),
]
# The large input exceeds the sample, the rows that formats are inferred from, and the bytes
# that one task reads.
SIZES = [(40, Limits()), (20_100, Limits(sample_rows=50, unsplit_text_bytes=1))]


@dataclass(frozen=True)
class DamagedFile:
    """`expected` maps each id that survives to its amount and date."""

    text: str
    expected: dict[str, tuple[float, date]]


def generate_file(random, spelling, row_count):
    separator, late_amounts, late_date_format = spelling
    rows = []
    for index in range(row_count):
        amount, day = int(random.integers(1, 999)), AS_OF - timedelta(int(random.integers(300)))
        amount_text, date_text = str(amount), str(day)
        if (late_index := row_count - 1 - index) < LATE_ROW_COUNT:
            amount_text, amount = list(late_amounts.items())[late_index % len(late_amounts)]
            date_text = day.strftime(late_date_format)
        rows.append((f"c{index}", amount_text, f'"{date_text}"', amount, day))
    rows = [rows, rows[::-1], sorted(rows, key=lambda row: row[1])][random.integers(3)]
    lines = [separator.join(row[:3]) for row in [("id", "amount", "date"), *rows]]
    text = "\n".join(lines) + "\n"
    if random.random() < 0.2:  # truncated within the last date
        text, rows = text[: -int(random.integers(3, 8))], rows[:-1]
    return DamagedFile(text, {row[0]: row[3:] for row in rows})


def decode_blocks(blocks, row_count):
    block = blocks.aggregate(lambda block: BottomKSample.from_block(row_count, block)).block
    return {
        customer_id: (amount, EPOCH + timedelta(days))
        for customer_id, amount, days in zip(block.ids.to_pylist(), *block.values, strict=True)
    }


def read_as_table(path, row_count, limits):
    options = SegmentOptions(id="id", as_of=AS_OF, limits=limits)
    table = sample_table(open_source(path, options), options)
    columns = [inferred.resolve() for inferred in table.inferred_columns.values()]
    return decode_blocks(build_customer_dataset(table, columns).blocks, row_count)


def read_for_scoring(path, row_count, limits):
    options = SegmentOptions(as_of=AS_OF, limits=limits)
    schema = FeatureSchema((ColumnSpec("amount", "number", "point"), ColumnSpec("date", "date")), 2)
    scoring_input = build_scoring_input(open_source(path, options), "id", schema, options)
    return decode_blocks(scoring_input.blocks, row_count)


def read_as_ledger(path, row_count, limits):
    options = IndicatorsOptions(id="id", time="date", amount="amount", as_of=AS_OF, limits=limits)
    groups = collect_arrow(
        aggregate_indicators(parse_ledger(open_source(path, options), options), options)
    ).to_pylist()
    return {
        group["customer_id"]: (group["monetary"], AS_OF - timedelta(group["recency_days"]))
        for group in groups
    }


@pytest.mark.parametrize("read_file", [read_as_table, read_for_scoring, read_as_ledger])
def test_last_row_of_a_large_file_decides_the_formats(spark, tmp_path, read_file):
    row_count, limits = SIZES[1]
    lines = [f"c{index};7;2025-01-02\n" for index in range(row_count - 2)]
    path = tmp_path / "t.csv"
    path.write_text("".join(["id;amount;date\n", *lines, "a;1.250;03/04/2025\nb;0,5;03/14/2025\n"]))
    rows = read_file(path, row_count, limits)
    assert (rows["a"], rows["b"]) == ((1250, date(2025, 3, 4)), (0.5, date(2025, 3, 14)))


@pytest.mark.parametrize("seed", [0])
@pytest.mark.parametrize("read_file", [read_as_table, read_for_scoring, read_as_ledger])
def test_outcome_is_the_clean_result_or_a_refusal(spark, tmp_path, read_file, seed):
    random = np.random.default_rng([seed, *read_file.__name__.encode()])
    is_read = []
    for index, spelling_index in enumerate(random.permutation(len(SPELLINGS))):
        row_count, limits = SIZES[index % len(SIZES)]
        file = generate_file(random, SPELLINGS[spelling_index], row_count)
        (path := tmp_path / f"{index}.csv").write_text(file.text)
        try:
            rows = read_file(path, row_count, limits)
        except InputError:
            rows = None
        assert rows is None or rows == file.expected, (index, SPELLINGS[spelling_index])
        is_read.append(rows is not None)
    assert any(is_read) and not all(is_read)
