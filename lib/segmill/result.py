"""The values that the public functions return."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, cast

from pyspark.sql import DataFrame

from segmill.inputs.sources import Input
from segmill.jobs.campaign.job import CampaignList
from segmill.jobs.common.follow_ups import FollowUpStore
from segmill.jobs.common.model import Model
from segmill.jobs.common.presentation import export_run, render_run_charts, render_run_report
from segmill.jobs.common.run import Run
from segmill.jobs.common.run_store import RunStore
from segmill.jobs.explain.job import explain_customer
from segmill.jobs.registry import JOBS
from segmill.locations import LocationLike
from segmill.reporting.notebook_charts import NotebookChart
from segmill.reporting.profile_table import build_profile_table
from segmill.storage.follow_ups import EvaluationRecord
from segmill.storage.segments_table import build_segments_table

if TYPE_CHECKING:
    import pandas as pd


class Result:
    """One run of a job, just computed or read from a destination.

    In a notebook it displays as its report.
    """

    def __init__(self, run: Run, store: RunStore | None = None) -> None:
        self.run = run
        self.follow_ups = FollowUpStore(run, store)
        self._charts: tuple[list[EvaluationRecord], Mapping[str, NotebookChart]] | None = None

    @property
    def summary(self) -> dict[str, Any]:
        """The run's figures, as `--json` prints them."""
        return cast(dict[str, Any], self.run.record.summary)

    @property
    def tables(self) -> Mapping[str, DataFrame]:
        """Each of the run's tables by name, except `segments` and `runs`."""
        return self.run.tables

    @property
    def assignments(self) -> DataFrame:
        """One row per customer, with `customer_id`, `segment` and the job's own columns."""
        return self.run.get_table("assignments")

    @property
    def indicators(self) -> DataFrame:
        """One row per customer, from the `indicators` job."""
        return self.run.get_table("indicators")

    @property
    def rejects(self) -> DataFrame:
        """One row per customer that was left out, with the `reason`."""
        return self.run.get_table("rejects")

    @cached_property
    def segments(self) -> "pd.DataFrame":
        """One row per segment, with its name, size, profile, rule and action."""
        return build_segments_table(self.run.segments).to_pandas()

    @cached_property
    def profiles(self) -> "pd.DataFrame":
        """One row per segment and column, with its statistics and those of all customers."""
        overall = self.run.record.details.get("everyone", [])
        return build_profile_table(self.run.segments, overall).to_pandas()

    @property
    def charts(self) -> Mapping[str, NotebookChart]:
        """The report's charts by name. Each displays itself in a notebook, and has `save`."""
        evaluations = self.follow_ups.read_evaluations()
        if self._charts is None or self._charts[0] != evaluations:
            self._charts = list(evaluations), render_run_charts(self.run, JOBS, evaluations)
        return self._charts[1]

    @property
    def model(self) -> Model:
        """The fitted model. `model.assign(data)` scores other customers."""
        return self.run.model

    def explain_customer(
        self, customer_id: object, data: Input | None = None, **options: Any
    ) -> "pd.DataFrame":
        """Return why one customer has their segment: a row per feature, most decisive first.

        Its `attrs` hold the customer's segment and scores, and `findings` in words.

        Args:
            customer_id: The customer, who need not have been in the run.
            data: The rows among which to find and rank them; by default, the run's input.
            options: Reading options of `assign`, where they differ from the run's.
        """
        import pandas as pd

        explanation = explain_customer(self.run, JOBS, customer_id, data, options)
        table = pd.DataFrame(explanation.rows)
        table.attrs = explanation.summary
        return table

    def write(self, dest: LocationLike) -> None:
        """Store the run at `dest`: a directory, a URI or a catalog prefix.

        A run with the same `as_of` is replaced; other dates are kept. The run's campaigns and
        evaluations are stored there too, from now on.
        """
        store = RunStore.from_location(self.run.spark, dest, JOBS)
        store.write_run(self.run, store.validate_destination(self.run.record.job))
        self.follow_ups.move_to(store)

    def html(self, language: str | None = None) -> str:
        """Return the report as one self-contained page, in `language`: "en" or "zh"."""
        return render_run_report(self.run, JOBS, language, self.follow_ups.read_evaluations())

    def export(self, file: LocationLike, *, overwrite: bool = False) -> None:
        """Write the assignments with names and actions, or the indicators, as CSV or xlsx.

        An input is never replaced. Another file that segmill did not write needs `overwrite`.
        """
        export_run(self.run, JOBS, file, overwrite)

    def _repr_html_(self) -> str | None:
        if not self.run.segments:
            return None
        # An iframe isolates the report's styles from the notebook's.
        style = "width:100%;height:900px;border:0"
        return f'<iframe srcdoc="{escape(self.html())}" style="{style}"></iframe>'

    def __repr__(self) -> str:
        record, customer_count = self.run.record, self.summary["customers"]
        return f"<segmill {record.job} as of {record.as_of}: {customer_count:,} customers>"


class Campaign:
    """A list of customers in two arms, from `build_campaign`."""

    def __init__(self, campaign_list: CampaignList) -> None:
        self._list = campaign_list

    @property
    def summary(self) -> dict[str, Any]:
        """The list's figures, as `--json` prints them."""
        return dict(self._list.summary)

    @property
    def members(self) -> DataFrame:
        """One row per listed customer, with `rank`, `arm`, the run's scores and any contacts."""
        return self._list.members

    def export(self, file: LocationLike, *, overwrite: bool = False) -> None:
        """Write the treatment arm as CSV or xlsx. `overwrite` is that of `Result.export`."""
        self._list.export(self._list.resolve_export_file(file, overwrite))

    def __repr__(self) -> str:
        return (
            "<segmill campaign {campaign}: {treatment:,} treated, {control:,} control>".format_map(
                self.summary
            )
        )


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What happened after a run, from `evaluate_run`. `summary` is what `--json` prints."""

    summary: dict[str, Any]

    def __repr__(self) -> str:
        return "\n".join(self.summary["findings"])
