"""How `runs.model` is stored, and the objects that several jobs' models contain."""

from dataclasses import dataclass, field
from typing import Any, TypedDict


class StoredArray(TypedDict):
    """A NumPy array, flattened in C order. Non-finite values are strings."""

    dtype: str
    shape: list[int]
    values: list[Any]


class StoredModel(TypedDict, total=False):
    """Empty for a job that has no model."""

    format_version: int
    job: str
    fitted: dict[str, Any]


@dataclass(frozen=True)
class ObjectFormat:
    """How one kind of object is stored inside `StoredModel["fitted"]`.

    Attributes:
        attribute_by_key: For each stored key, the runtime attribute that holds its value.
        constants: Keys that this kind writes with a fixed value, because related kinds use them.
    """

    attribute_by_key: dict[str, str]
    constants: dict[str, Any] = field(default_factory=dict)

    def matches(self, stored: dict[str, Any]) -> bool:
        """Return whether `stored` has every one of this kind's constants."""
        return all(stored[key] == value for key, value in self.constants.items())


MODEL_ATTRIBUTES = {
    "id": "id_name",
    "layout": "schema",
    "numbers": "segment_numbers",
    "names": "segment_names",
    "user_names": "user_names",
    "last_number": "max_segment_number",
    "baseline": "reference",
}


COMMON_FORMATS = {
    "FeatureSchema": ObjectFormat(
        {"columns": "columns", "feature_count": "feature_count", "missing": "missing_tokens"}
    ),
    "ColumnSpec": ObjectFormat(
        {
            "name": "name",
            "kind": "kind",
            "spelling": "text_format",
            "levels": "categories",
            "max_year": "max_year",
        }
    ),
    "ReferenceDistribution": ObjectFormat(
        {
            "edges": "bin_edges",
            "shares": "bin_frequencies",
            "medians": "medians",
            "sizes": "median_magnitudes",
            "rows": "row_count",
        }
    ),
    "FeatureTransform": ObjectFormat(
        {
            "levels": "one_hot_widths",
            "fill": "fill_values",
            "log_unit": "log_units",
            "centre": "offsets",
            "weight": "weights",
            "components": "components",
        }
    ),
    "PrincipalComponents": ObjectFormat(
        {"mean": "mean", "axes": "axes", "explained": "explained_variance_ratio"}
    ),
}
