"""The amounts and dates of a ledger, as `aggregate_indicators` reads them."""

from datetime import UTC, date, datetime

import pytest
from segmill.errors import InputError
from segmill.inputs.sources import open_source
from segmill.jobs.clv.rows import open_ledger_rows
from segmill.jobs.indicators.aggregation import (
    STATUS_COLUMN,
    RowStatus,
    parse_ledger,
)
from segmill.jobs.indicators.job import aggregate_indicators
from segmill.options.jobs.clv import ClvOptions
from segmill.options.jobs.indicators import IndicatorsOptions
from segmill.spark.frames import collect_arrow

pytestmark = pytest.mark.slow

COLUMNS = ["customer", "date", "amount", "due", "paid"]
DEFAULTS = {"id": "customer", "time": "date", "amount": "amount", "as_of": "2025-03-31"}


@pytest.fixture
def read_measure(spark):
    """A function that returns {customer: measure} of a DataFrame, or of rows of `COLUMNS`."""

    def aggregate_rows(rows, measure="monetary", **option_values):
        options = IndicatorsOptions(**DEFAULTS | option_values)
        if isinstance(rows, list):
            rows = spark.createDataFrame(rows, COLUMNS[: len(rows[0])])
        groups = collect_arrow(
            aggregate_indicators(parse_ledger(open_source(rows, options), options), options)
        ).to_pylist()
        return {
            group["customer_id"]: group[measure]
            for group in groups
            if group[STATUS_COLUMN] == RowStatus.USED
        }

    return aggregate_rows


def test_decimal_mark_is_decided_on_all_rows(read_measure, spark):
    def build_ledger(last_amount):
        return spark.sql(
            "select 'A' as customer, '2025-01-05' as date, case id when 200001 then '1.250' "
            f"when 200002 then '{last_amount}' else '1' end as amount from range(0, 200003, 1, 1)"
        )

    with pytest.raises(InputError, match="'1.250' could have a thousands.*decimal='comma'"):
        read_measure(build_ledger("1"))
    assert read_measure(build_ledger("0,5")) == {"A": 200_001 + 1250.5}


def test_large_text_ledger_is_scanned_with_the_rows_of_its_frame(spark, tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "amount;customer;date\n1.250,5;A;30.03.2025\nNA;7.0;30.03.2025\n;;\n2;B;\n3;Total;\n"
    )
    options = ClvOptions(**DEFAULTS, limits={"unsplit_text_bytes": 1, "sample_rows": 1})
    frame, scan = open_ledger_rows(open_source(path, options), options)
    rows = scan.aggregate(lambda block: block.select(["id", "age"]).to_pylist())
    assert rows == collect_arrow(frame.drop("amount")).to_pylist()
    assert [row["id"] for row in rows] == ["A", "7", "B", None]
    assert scan.aggregate(lambda block: block["amount"].to_pylist())[0] == 1250.5


def test_year_first_requires_the_dates_option(read_measure):
    rows = [("A", "25/01/13", 1), ("B", "25/03/30", 1)]
    with pytest.raises(InputError, match="'25/01/13' could have the year first.*dates='ymd'"):
        read_measure(rows)
    assert read_measure(rows, "recency_days", dates="ymd") == {"A": 77, "B": 1}


@pytest.mark.parametrize(
    "paid_cells",
    [
        ["1900-01-01", "NaT", "None", "9999-12-31", "2025-02-01"],
        [date(1900, 1, 1), date(2025, 2, 1)],
    ],
    ids=["text", "typed"],
)
def test_missing_payment_dates_are_unpaid(read_measure, paid_cells):
    rows = [(index, 20250105, 10, "2025-02-05", paid) for index, paid in enumerate(paid_cells)]
    arrears = read_measure(rows, "arrears", due="due", paid="paid", missing="1900-01-01")
    assert [arrears[row[0]] for row in rows] == [10] * (len(rows) - 1) + [0]


def test_timezone_dates_every_instant(read_measure):
    text_rows = [
        ("A", "2025-04-01T02:00:00Z", 10),
        ("A", "2025-03-01T12:00:00Z", 5),
        ("B", "2025-03-31T22:00:00-04:00", 20),
        ("B", "2025-04-01T04:00:00Z", 40),
    ]
    typed_rows = [
        (customer, datetime.fromisoformat(text).astimezone(UTC), amount)
        for customer, text, amount in text_rows
    ]
    for rows in (text_rows, typed_rows):
        assert read_measure(rows, timezone="America/New_York") == {"A": 15, "B": 20}
    with pytest.raises(InputError, match="several UTC offsets.*`timezone`"):
        read_measure(text_rows)
    assert read_measure(text_rows[2:3]) == {"B": 20}


def test_totals_do_not_overflow_beside_an_unused_interval(read_measure, spark):
    frame = spark.sql(
        "select customer, '2025-01-05' as date, amount, interval 1 month as term from values "
        "('A', '999999999999999'), ('B', '9e14'), ('B', '9e14'), ('C', '0.0001') "
        "t(customer, amount)"
    )
    totals = read_measure(frame, aggregates={"largest": "max(amount)"})
    assert totals == {"A": 999_999_999_999_999, "B": 18e14, "C": 0.0001}
