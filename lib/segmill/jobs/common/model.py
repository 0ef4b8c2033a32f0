"""The base class of every job's fitted model.

The `segment`, `value` and `churn` models also score where pyspark is not installed. So their
modules import it, and whatever needs it, only inside the methods that handle Spark DataFrames.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from segmill.algorithms.metrics.drift import ReferenceDistribution
from segmill.inputs.blocks import Block, FeatureSchema
from segmill.options.jobs.assign import ScoringOptions
from segmill.options.parsing import parse_options

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

    from segmill.inputs.scoring_input import ScoringInput
    from segmill.inputs.sources import Input, Source
    from segmill.jobs.common.description import InputDescription

type OutputColumns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Prediction:
    """A model's output for one block.

    `clusters`, shape `(row_count,)`, indexes `Model.segment_numbers`; 0 means set aside.
    """

    clusters: np.ndarray

    def to_columns(self) -> dict[str, np.ndarray]:
        """Return the output columns by name, each `(row_count,)` or `(row_count, width)`."""
        return {"segment": self.clusters}


@dataclass(frozen=True)
class ScoringPlan:
    """An input opened for a fitted model. `read` returns it with the model adapted to it."""

    description: "InputDescription"
    read: Callable[[], tuple["Model", "ScoringInput"]]


@dataclass(frozen=True, kw_only=True, repr=False)
class Model(ABC):
    """A fitted model, which assigns blocks of customers to segments.

    Attributes:
        segment_numbers: Each cluster's segment number, shape `(k + 1,)`. The first is 0.
        user_names: Those of `segment_names` that the user gave; None if that was not recorded.
        max_segment_number: The highest number ever used, so that none is used twice.
        reference: The features' distribution in the training data, for drift.
    """

    job: ClassVar[str]
    scores_joined_columns: ClassVar[bool] = True

    id_name: str | None
    schema: FeatureSchema
    segment_numbers: np.ndarray
    segment_names: dict[int, str] = field(default_factory=dict)
    user_names: dict[int, str] | None = None
    max_segment_number: int = 0
    reference: ReferenceDistribution | None = None

    def __repr__(self) -> str:
        return f"<segmill {self.job} model of {self.k} segments>"

    @property
    def k(self) -> int:
        """The number of clusters, before any are combined."""
        return len(self.segment_numbers) - 1

    @property
    def nameable_numbers(self) -> set[int]:
        """The segment numbers that a user's name may refer to."""
        return set(self.segment_numbers.tolist())

    @property
    def uses_row_numbers(self) -> bool:
        """Whether row numbers stand in for ids, unless an id column is given."""
        return self.id_name is None

    @property
    def has_comparable_reference(self) -> bool:
        """Whether `reference` describes the features as they are defined now."""
        return True

    @property
    def target_names(self) -> list[str]:
        """Columns that decide a segment without being features. Profiles leave them out."""
        return []

    def select_rule_rows(self, segments: np.ndarray) -> np.ndarray | slice:
        """Return the index of the rows whose `segments`, shape `(row_count,)`, features decide."""
        return slice(None)

    @abstractmethod
    def predict(self, block: Block) -> Prediction:
        """Return the cluster and the job's scores for each row of `block`."""

    def flag_imputed_rows(self, block: Block) -> np.ndarray:
        """Return a mask, shape `(row_count,)`, of the rows scored mostly from missing values."""
        return 2 * np.isnan(block.features).sum(axis=0, dtype=np.int16) > block.feature_count

    def build_output_columns(self, block: Block, prediction: Prediction) -> OutputColumns:
        """Return the unformatted columns of `assignments` for `block`."""
        return prediction.to_columns() | {"mostly_imputed": self.flag_imputed_rows(block)}

    def assign(self, data: "Input", **options: Any) -> "DataFrame":
        """Return each row's segment, lazily. `options` are the reading options of `assign`.

        A row that cannot be scored has a null `segment`, and the reason in `rejected`.
        """
        model, scoring_input = self.plan_scoring(
            data, parse_options(ScoringOptions, options)
        ).read()

        def score_block(block: Block) -> pa.Table:
            scored = build_output_table(
                block.ids, model.build_output_columns(block, model.predict(block))
            )
            rejects = block.rejects.rename_columns(["customer_id", "rejected"])
            return pa.concat_tables([scored, rejects], promote_options="default")

        return model.format_output_columns(map_to_frame(scoring_input, score_block))

    def plan_scoring(self, data: "Input", options: ScoringOptions) -> ScoringPlan:
        """Open `data`, and check that it has the model's features."""
        from segmill.inputs.scoring_input import build_scoring_input
        from segmill.jobs.common.description import describe_source

        source, id_name = self.open_source(data, options), options.id or self.id_name
        roles = {source.resolve_name(id_name): "id"} if id_name else {}
        for column in self.schema.features:
            roles[source.resolve_name(column.name)] = f"feature of the {self.job} model"

        def read_input() -> tuple[Model, "ScoringInput"]:
            scoring_input = build_scoring_input(source, id_name, self.schema, options)
            return replace(self, schema=scoring_input.schema), scoring_input

        return ScoringPlan(describe_source(source, roles), read_input)

    def open_source(self, data: "Input", options: ScoringOptions) -> "Source":
        """Return `data` with one row per customer."""
        from segmill.inputs.tables import open_table

        return open_table(
            data, options.model_copy(update={"id": options.id or self.id_name}), options.join
        )

    def format_output_columns(self, frame: "DataFrame") -> "DataFrame":
        """Convert the columns of `Prediction.to_columns` to those that users see."""
        return frame.withColumn("segment", self.get_segment_number(frame["segment"]))

    def flatten_output_columns(self, columns: OutputColumns) -> OutputColumns:
        """As `format_output_columns`, but in NumPy, with a column for each nested value."""
        return columns | {"segment": self.segment_numbers[columns["segment"]]}

    def get_segment_number(self, cluster: "Column") -> "Column":
        """Return the segment number of a `cluster` index."""
        from pyspark.sql import functions as F

        return F.get(F.lit(self.segment_numbers.tolist()), cluster)

    def build_side_tables(self) -> "dict[str, pa.Table | DataFrame]":
        """Return the parts of the model that are too large for its JSON, by table name."""
        return {}

    def with_side_tables(self, tables: Mapping[str, "DataFrame"]) -> Self:
        """Return the model with the parts that its run stored in `tables`."""
        return self


def build_output_table(ids: pa.Array, columns: Mapping[str, np.ndarray]) -> pa.Table:
    """Return `customer_id` and `columns` as a table. NaN becomes null, and a matrix row a list."""
    arrays = {"customer_id": ids}
    for name, values in columns.items():
        flat = values.ravel()
        may_have_nan = flat.dtype.kind != "f" or bool(np.isnan(flat).any())
        array = pa.array(
            flat.astype(np.int32) if flat.dtype.kind == "i" else flat, from_pandas=may_have_nan
        )
        arrays[name] = to_list_array(array, *values.shape) if values.ndim == 2 else array
    return pa.table(arrays)


def to_list_array(values: pa.Array | np.ndarray, row_count: int, width: int) -> pa.Array:
    """Return flat `values` as `row_count` lists of `width` items."""
    return pa.ListArray.from_arrays(np.arange(row_count + 1, dtype=np.int32) * width, values)


def map_to_frame(
    scoring_input: "ScoringInput", function: Callable[[Block], pa.Table]
) -> "DataFrame":
    """Return `function` of every block, as a lazy DataFrame."""
    return scoring_input.blocks.map(function).to_frame(function(scoring_input.empty_block).schema)
