from datetime import date

import pandas as pd
import pytest
from openpyxl import Workbook
from segmill.errors import InputError
from segmill.inputs.customers import build_customer_dataset
from segmill.inputs.feature_selection import select_features


def write_csv(directory, text, encoding="utf-8"):
    path = directory / "t.csv"
    path.write_text(text, encoding)
    return path


def test_encoding_decodes_the_file(read_rows, tmp_path):
    path = write_csv(tmp_path, "id,city\na,Zürich\n", "cp1252")
    with pytest.raises(InputError, match="not valid utf-8.*`encoding`"):
        read_rows(path)
    assert read_rows(path, encoding="cp1252") == {"a": {"city": "Zürich"}}


def test_missing_applies_to_numbers_and_categories(read_rows, tmp_path):
    path = write_csv(tmp_path, "id,x,plan,y\na,-999,tbd,1\nb,2,gold,1\n")
    assert read_rows(path)["a"] == {"x": -999, "plan": "tbd", "y": 1}
    assert read_rows(path, missing="-999,TBD")["a"] == {"x": None, "plan": None, "y": 1}


def test_decimal_resolves_an_ambiguous_mark(read_rows, tmp_path):
    path = write_csv(tmp_path, "id;x\na;1,234\nb;2\n")
    with pytest.raises(InputError, match="decimal='point' or decimal='comma'"):
        read_rows(path)
    assert read_rows(path, decimal="comma")["a"] == {"x": 1.234}
    assert read_rows(path, decimal="point")["a"] == {"x": 1234}


def test_dates_resolves_an_ambiguous_order(read_rows, tmp_path):
    path = write_csv(tmp_path, "id,since\na,03/04/2026\n")
    with pytest.raises(InputError, match="dates='dmy' or dates='mdy'"):
        read_rows(path)
    assert read_rows(path, dates="dmy") == {"a": {"since": "2026-04-03"}}
    assert read_rows(path, dates="mdy") == {"a": {"since": "2026-03-04"}}


def test_sheet_selects_among_several(read_rows, tmp_path):
    workbook = Workbook()
    workbook.active.append(["notes"])
    sheet = workbook.create_sheet("客户")
    for row in (["Export"], [], ["id", "x", "day"], ["007", 1.5, date(2026, 3, 4)]):
        sheet.append(row)
    workbook.save(path := tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="'Sheet', '客户'.*`sheet`"):
        read_rows(path)
    assert read_rows(path, sheet="客户") == {"007": {"x": 1.5, "day": "2026-03-04"}}


def test_categorical_reads_numbers_as_categories(read_table, tmp_path):
    path = write_csv(tmp_path, "id,region\na,10\nb,20\nc,20\n")
    table = read_table(path)
    selection = select_features(table, table.options, 12)
    assert (selection.features[0].kind, selection.suspected_codes) == ("number", ("region",))
    table = read_table(path, categorical="Region")
    selection = select_features(table, table.options, 12)
    assert (selection.features[0].categories, selection.suspected_codes) == (("20", "10"), ())


@pytest.mark.parametrize(("profile", "expected"), [([], ["x", "y", "z"]), (["Z"], ["x", "z"])])
def test_profile_restricts_the_profiled_columns(read_table, tmp_path, profile, expected):
    table = read_table(write_csv(tmp_path, "id,x,y,z\na,1,2,3\n"), profile=profile)
    schema = build_customer_dataset(table, [table.resolve_column("x", "number")]).schema
    assert (schema.names, schema.feature_count) == (expected, 1)


def test_constant_number_with_missing_values_is_kept_only_if_informative(read_table, tmp_path):
    table = read_table(write_csv(tmp_path, "id,x,flag\na,1,1\nb,2,\n"))
    assert select_features(table, table.options, 12).left_out == (
        ("flag", "the same for everyone"),
    )
    selection = select_features(table, table.options, 12, missing_is_informative=True)
    assert [column.name for column in selection.features] == ["x", "flag"]


def test_join_adds_columns_and_keeps_the_row_count(read_rows, tmp_path):
    path = write_csv(tmp_path, "id,x\n1,10\n2,20\n")
    right = pd.DataFrame({"customer_id": [1, 3], "x": [5, 6], "segment": [2, 1]})
    join = {"input": right, "columns": {"x": "y", "segment": "tier"}}
    assert read_rows(path, join=[join]) == {
        "1": {"x": 10, "y": 5, "tier": "#2"},
        "2": {"x": 20, "y": None, "tier": None},
    }
    with pytest.raises(InputError, match="have a column 'x'"):
        read_rows(path, join=[{"input": right}])
    with pytest.raises(InputError, match="'customer_id' of the input repeats ids"):
        read_rows(path, join=[join | {"input": right.assign(customer_id=1)}])
    with pytest.raises(InputError, match="join needs `id`"):
        read_rows(path, id=None, join=[join])


def test_join_reads_the_latest_run_up_to_as_of(read_rows, tmp_path):
    run_dates = [date(2026, month, 1) for month in (1, 2, 3)]
    runs = pd.DataFrame({"customer_id": "a", "run_id": "r", "as_of": run_dates, "y": [1, 2, 3]})
    path = write_csv(tmp_path, "id,x\na,10\n")
    assert read_rows(path, as_of="2026-02-15", join=[{"input": runs}]) == {"a": {"x": 10, "y": 2}}
    with pytest.raises(InputError, match="no run as of 2025-12-01"):
        read_rows(path, as_of="2025-12-01", join=[{"input": runs}])
