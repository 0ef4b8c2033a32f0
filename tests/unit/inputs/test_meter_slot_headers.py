import pytest
from segmill.inputs.meters.layouts.slot_headers import SlotHeaders, detect_slot_headers


def build_headers(first_minute, template="{:02}:{:02}"):
    return [template.format(*divmod(first_minute + 30 * slot, 60)) for slot in range(48)]


STARTS, ENDS = build_headers(0), build_headers(30)
RANGES = [f"{start}-{end}" for start, end in zip(STARTS, ENDS, strict=True)]


@pytest.mark.parametrize(
    "headers",
    [
        STARTS,
        ENDS,
        [*ENDS[:-1], "00:00"],
        RANGES,
        build_headers(0, "T{:02}{:02}"),
        [f"P{slot + 1}" for slot in range(96)],
        [f"hh_{slot}" for slot in range(48)],
    ],
    ids=lambda headers: f"{headers[0]} to {headers[-1]}",
)
def test_headers_of_a_whole_day_start_at_midnight(headers):
    assert detect_slot_headers(["meter", *headers, "total"], None) == SlotHeaders(headers, 0)


@pytest.mark.parametrize("headers", [ENDS, [f"P{slot + 1}" for slot in range(24)]])
def test_columns_are_returned_in_time_order(headers):
    assert detect_slot_headers(headers[::-1], None).columns == headers


@pytest.mark.parametrize(
    ("headers", "stamp", "expected_offset"),
    [(STARTS, "end", -30), (ENDS, "start", 30), (RANGES, "end", 0)],
)
def test_stamp_overrides_detection_except_for_ranges(headers, stamp, expected_offset):
    assert detect_slot_headers(headers, stamp).start_offset_minutes == expected_offset


@pytest.mark.parametrize(
    "headers",
    [
        STARTS[:-1],
        [*STARTS[:-1], "23:45"],
        [f"P{slot + 2}" for slot in range(48)],
        [f"P{2 * slot}" for slot in range(24)],
    ],
    ids=["47 slots", "unequal slots", "numbered from 2", "not consecutive"],
)
def test_headers_that_do_not_divide_a_day_are_not_slots(headers):
    assert detect_slot_headers(headers, None) is None
