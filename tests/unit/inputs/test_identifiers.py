import numpy as np
import pyarrow as pa
import pytest
from segmill.inputs.identifiers import is_identifier
from segmill.inputs.inference import infer_columns
from segmill.options.inputs import ReadOptions

RANDOM = np.random.default_rng(0)
PHONES = RANDOM.integers(447_000_000_000, 448_000_000_000, 300).tolist()
YEARLY_KWH = RANDOM.lognormal(12, 2, 300).astype(int).tolist()


def detect_identifier(name, values, rows_per_customer=1):
    cells = pa.array([value for value in values for _ in range(rows_per_customer)])
    column = infer_columns({name: cells}, ReadOptions())[name].column
    return is_identifier(column, cells, np.arange(len(cells)) // rows_per_customer, ())


IDENTIFIERS = {
    "long digits": ("x", PHONES),
    "with a plus sign": ("x", [f"+{phone}" for phone in PHONES]),
    "mostly gaps": ("x", [*map(float, PHONES[:4]), *[None] * 3000]),
    "mostly zeros": ("x", [*PHONES[:30], *[0] * 300]),
    "some formatted": ("x", [*map(str, PHONES), "(020) 7946-0000"]),
    "leading zeros": ("x", [f"{value:08}" for value in YEARLY_KWH]),
    "fixed width": ("x", [10**7 + phone % 10**7 for phone in PHONES]),
    "shared by name": ("Account No.", [phone % 10**6 for phone in PHONES[:20]] * 15),
    "few by name": ("home_phone", ["555-0101-1", "555-0101-2", None]),
    "few emails": ("x", ["a@example.com", *["none"] * 99]),
    "repeated ibans": ("IBAN", [f"DE{phone}" for phone in PHONES[:9]] * 9),
    "row counter": ("x", range(300)),
    "key": ("customerId", range(5, 900, 7)),
}
QUANTITIES = {
    "whole kWh": ("x", YEARLY_KWH),
    "large whole kWh": ("yearly_kwh", [10**7 + phone % 10**7 for phone in PHONES]),
    "large amounts": ("x", [phone / 100 for phone in PHONES]),
    "account length": ("Account length", YEARLY_KWH),
    "card amount": ("spend_card", YEARLY_KWH),
    "phone count": ("phone", [0, 1, 2, 3] * 50),
    "card brand": ("card", ["Visa", "Amex", "JCB"] * 50),
    "email consent": ("email", ["yes", "no"] * 50),
    "store": ("store_id", [10001, 10005, 10009] * 50),
}


@pytest.mark.parametrize("rows_per_customer", [1, 3])
@pytest.mark.parametrize("case", IDENTIFIERS)
def test_identifier_is_detected(case, rows_per_customer):
    assert detect_identifier(*IDENTIFIERS[case], rows_per_customer)


@pytest.mark.parametrize("case", QUANTITIES)
def test_quantity_or_category_is_kept(case):
    assert not detect_identifier(*QUANTITIES[case])
