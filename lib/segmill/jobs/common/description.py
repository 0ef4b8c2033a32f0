"""How a plan reads its input, for `--dry-run`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from segmill.inputs.columns import ColumnSpec
from segmill.inputs.customers import CustomerDataset
from segmill.inputs.feature_selection import FeatureSelection
from segmill.inputs.sources import Source

_MAX_DESCRIBED_ROLES = 20  # a meter file may have thousands of columns with one role
_TEXT_FORMAT_SUFFIXES = {
    "comma": ", decimal comma",
    "dmy": ", day first",
    "mdy": ", month first",
    "ymd": ", year first",
}


@dataclass(frozen=True)
class ColumnDescription:
    """One column, the type that it is read as, and its role in the job."""

    name: str
    type_description: str
    role: str


@dataclass(frozen=True)
class InputDescription:
    """The input's format and columns."""

    format_description: str
    columns: Sequence[ColumnDescription] = ()


def describe_source(
    source: Source, roles: Mapping[str, str], format_description: str = ""
) -> InputDescription:
    """Describe the columns of `source` that have one of `roles`, by their Spark types."""
    columns = [
        ColumnDescription(name, source.get_type_name(name), role)
        for name, role in list(roles.items())[:_MAX_DESCRIBED_ROLES]
    ]
    return InputDescription(format_description or source.format_description, columns)


def describe_customers(customers: CustomerDataset, roles: Mapping[str, str]) -> InputDescription:
    """Describe every column of a customer table. Those without a role are profiled or unused."""
    table, schema = customers.table, customers.schema
    specs = {name: inferred.column for name, inferred in table.inferred_columns.items()}
    specs |= {column.name: column for column in schema.columns if column.name in roles}
    columns = [ColumnDescription(table.id_name or "(row number)", "as written", "id")]
    for name, spec in specs.items():
        role = roles.get(name, "profiled" if name in schema.names else "not used")
        columns.append(ColumnDescription(name, _describe_type(spec), role))
    return InputDescription(f"{table.source.format_description}, {table.row_count:,} rows", columns)


def list_feature_roles(selection: FeatureSelection) -> dict[str, str]:
    """Return the role of each column that `selection` uses or leaves out."""
    roles = {column.name: "feature" for column in selection.features}
    return roles | {name: f"left out: {reason}" for name, reason in selection.left_out}


def _describe_type(spec: ColumnSpec) -> str:
    category_count = f" of {len(spec.categories)}" if spec.categories else ""
    return spec.kind + _TEXT_FORMAT_SUFFIXES.get(spec.text_format, "") + category_count
