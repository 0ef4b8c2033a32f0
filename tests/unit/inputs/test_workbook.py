import io
import zipfile

import pytest
from openpyxl import Workbook
from segmill.errors import InputError
from segmill.inputs.workbook import build_workbook_table, read_worksheet
from segmill.options.inputs import ReadOptions
from segmill.options.limits import Limits


def build_workbook(*rows):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(stream := io.BytesIO())
    return stream.getvalue()


def read_columns(*contents, **option_values):
    options = ReadOptions(**option_values)
    sheets = [read_worksheet(content, "t.xlsx", options) for content in contents]
    return build_workbook_table(sheets, options).to_pydict()


def test_numeric_cells_stay_numbers_and_ids_stay_text():
    first = build_workbook(["id", "price", "size"], [17850, 1.789, 1], [1.5, 0, 2])
    second = build_workbook(["Price", "id", "size"], [None, "007", 3])
    assert read_columns(first, second, id="id") == {
        "id": ["17850", "1.5", "007"],
        "price": [1.789, 0, None],
        "size": ["1", "2", "3"],
    }


def test_header_row_counts_blank_rows():
    content = build_workbook([], ["Meter", 12345], [], ["id", "x"], ["a", 1])
    with pytest.raises(InputError, match="pass header_row=4"):
        read_columns(content)
    assert read_columns(content, header_row=4) == {"id": ["a"], "x": ["1"]}


def test_cell_limit_is_inclusive():
    content = build_workbook(["id", "x"], ["a", 1], ["b", 2])
    assert read_columns(content, limits=Limits(workbook_cells=6))["id"] == ["a", "b"]
    with pytest.raises(InputError, match=r"exceeds the limit .*\(5 cells"):
        read_columns(content, limits=Limits(workbook_cells=5))


def test_oversized_sheet_is_refused_before_it_is_parsed():
    # The archive has no other part, so any attempt to load it would give another error.
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b"<c />" * 10_001_000)
    with pytest.raises(InputError, match=r"exceeds the limit .*\(10,000,000 cells"):
        read_columns(stream.getvalue())
