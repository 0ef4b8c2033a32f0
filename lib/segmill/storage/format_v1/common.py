"""The keys of `runs.summary` and `runs.details` that jobs share."""

from typing import Any, Literal, Required, TypedDict

from segmill.storage.format_v1.tables import DriftRow, MigrationRow, ProfileEntry


class KMetricsRow(TypedDict, total=False):
    """The metrics of one candidate k."""

    k: Required[int]
    """The candidate number of segments."""
    sse: float
    """Sum of squared distances to the nearest center, estimated on the sample."""
    silhouette: float
    """Mean silhouette coefficient, from -1 to 1. Higher is better."""
    davies_bouldin: float
    """Davies-Bouldin index. Lower is better."""
    calinski_harabasz: float
    """Calinski-Harabasz index. Higher is better."""
    contact_gap: float
    """With density merging: how much worse the cut into k + 1 segments is."""
    stability: float
    """Mean adjusted Rand index against refits on resampled rows."""
    smallest_share: float
    """The smallest segment's share of the sample."""
    largest_share: float
    """The largest segment's share of the sample."""
    is_separated: bool
    """Whether this k meets the criterion of separated clusters."""


class MigrationCounts(TypedDict):
    stayed: int
    """Customers in the same segment."""
    moved: int
    """Customers in another segment."""
    joined: int
    """Customers in this run only."""
    left: int
    """Customers in the previous run only."""


class JoinSummary(TypedDict):
    """How many of the main table's `rows` have a match in the joined `input`."""

    input: str
    """The joined table."""
    matched: int
    """Rows of the main input that have a match."""
    rows: int
    """Rows of the main input that have an id."""
    match_rate: float
    """`matched / rows`."""


class CommonSummary(TypedDict, total=False):
    run_id: str
    """The run's id, which every table row also has."""
    job: str
    """The job's name."""
    as_of: str
    """The run's date."""
    rows_read: int
    """Input rows."""
    rows_unused: dict[str, int]
    """For a ledger or snapshots: the rows that were not used, by reason."""
    customers: int
    """Customers or meters in the result."""
    rejected: int
    """Rows in the `rejects` table."""
    mostly_imputed: int
    """Customers who were scored mostly from missing values."""
    rejects: dict[str, int]
    """`rejected`, by reason."""
    k: int
    """The number of segments, without segment 0. It is 0 for `indicators`."""
    id_type: str
    """The Spark type of `customer_id`, or `integer` for any integer type."""
    scan: str
    """What read the rows: `direct`, `spark` or `driver`."""
    features: list[str]
    """The columns that the model uses. For `load`, which uses the readings: the shape metrics."""
    left_out: dict[str, str]
    """The reason for each column that was not used as a feature."""
    filled: dict[str, int]
    """The number of missing values in each of `features` that has any."""
    joins: list[JoinSummary]
    """One entry for each joined table."""
    clustered: bool
    """Whether the data has distinct clusters, as opposed to one continuum."""
    k_evidence: list[KMetricsRow]
    """If k was chosen automatically: one entry for each candidate."""
    k_runners_up: list[int]
    """If no candidate stood out: the next best values of k."""
    weights: dict[str, float]
    """For `segment`: how many times each feature counts in the distance."""
    passes: int
    """Passes over all rows that the fit took."""
    objective: Any
    """The fuzzy c-means objective; for `load`, a list of the objective's values by pass."""
    drifted: list[str]
    """Features that have drifted since the previous run or, for `assign`, since training."""
    previous_as_of: str
    """The date of the run that this one was compared with."""
    migration: MigrationCounts
    """Counts against that run."""
    moved_by_refit: int
    """Of those who moved, how many the previous model would have left in their segment."""
    notes: list[str]
    """The run's remarks and warnings, as English sentences."""


type NoteKey = Literal[
    "codes",
    "collapsed",
    "consecutive growth",
    "drift unmeasured",
    "drifted",
    "first k lowered",
    "fit unconverged",
    "k chosen",
    "k recommended",
    "k separated",
    "left out",
    "long horizon",
    "no backtest",
    "no clusters",
    "no signal",
    "not out of time",
    "option omitted",
    "own amounts",
    "readings",
    "refit moves",
    "repeated columns",
    "sampled",
    "segment changed",
    "segment gone",
    "segment moved",
    "short_growth_history",
    "small groups",
    "stale",
    "tiers merged",
    "unrelated columns",
    "unsettled",
]


class Note(TypedDict, total=False):
    """A message's key and arguments. The items of a list are translated before they are joined."""

    note: Required[NoteKey]
    asked: int
    columns: list[str]
    count: int | str
    fate: list[str]
    k: int
    last: str
    m: float
    months: int
    name: str
    passes: int
    reason: list[str]
    rows: str
    runners_up: list[str]


class NeighborContrast(TypedDict):
    """The most similar `segment`, and the column, with any category, that differs most."""

    segment: int
    column: str
    level: str | None


class CommonDetails(TypedDict, total=False):
    notes: list[Note]
    everyone: list[ProfileEntry]
    profile_rows: int
    drift: list[DriftRow]
    migration: list[MigrationRow]
    neighbors: dict[str, NeighborContrast]
    earlier_names: dict[str, str]
