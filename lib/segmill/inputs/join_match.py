"""The match rate of one join."""

from dataclasses import dataclass


@dataclass(frozen=True)
class JoinMatch:
    """Of `total_rows` rows with an id, `matched_rows` have a row in the table `source_name`."""

    source_name: str
    matched_rows: int
    total_rows: int

    @property
    def rate(self) -> float:
        """The fraction of rows that matched, from 0 to 1."""
        return self.matched_rows / max(self.total_rows, 1)
