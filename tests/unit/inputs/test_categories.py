import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.inference import infer_columns
from segmill.options.inputs import ReadOptions

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "Café") for form in ("NFC", "NFD"))


def infer_column(cells, **option_values):
    return infer_columns({"x": pa.array(cells)}, ReadOptions(**option_values))["x"].resolve()


def decode_cells(column, cells, missing_tokens=()):
    return column.decode(pa.array(cells), missing_tokens).values


def test_na_is_a_category_beside_words():
    cells = ["NA", "NA", "EMEA", "N/A"]
    column = infer_column(cells)
    assert column.categories == ("NA", "EMEA")
    np.testing.assert_array_equal(decode_cells(column, cells), [0, 0, 1, np.nan])
    np.testing.assert_array_equal(decode_cells(column, ["NA", "EMEA"], ("NA",)), [np.nan, 1])
    assert infer_column(cells, missing="NA").categories == ("EMEA",)


@pytest.mark.parametrize("cells", [["1", "2", "NA"], ["yes", "no", "NA"], ["2025-01-05", "NA"]])
def test_na_is_missing_beside_numbers_flags_and_dates(cells):
    values = decode_cells(infer_column(cells), cells)
    assert np.isnan(values).tolist() == [cell == "NA" for cell in cells]


def test_na_does_not_turn_free_text_into_categories():
    assert infer_column([f"note {index}" for index in range(30)] + ["NA"] * 99).kind == "text"


def test_unicode_forms_are_one_category():
    cells = [COMPOSED, COMPOSED, DECOMPOSED, "Ｃａｆé", "Bar"]
    column = infer_column(cells)
    assert column.categories == (COMPOSED, "Bar")
    assert decode_cells(column, cells).tolist() == [0, 0, 0, 0, 1]


def test_stored_categories_keep_their_codes():
    column = ColumnSpec("x", "category", categories=(COMPOSED, DECOMPOSED))
    np.testing.assert_array_equal(
        decode_cells(column, [DECOMPOSED, COMPOSED, "NA"]), [1, 0, np.nan]
    )
