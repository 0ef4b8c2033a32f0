"""The tables and charts that a report is composed of. All their text is already formatted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReportTable:
    """A titled table whose first column labels its rows."""

    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Chart:
    """A chart. `svg` is inserted into the page unescaped, so it must come from `render_svg`."""

    title: str
    svg: str
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    """A titled grid of charts."""

    title: str
    charts: list[Chart]
    description: str = ""
    is_compact: bool = False
    has_segment_legend: bool = False
