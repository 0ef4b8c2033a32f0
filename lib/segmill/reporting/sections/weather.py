"""Report sections on the response of load to temperature, and on likely solar and EV homes."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from segmill.messages.formatting import NO_VALUE, format_number, format_percent
from segmill.reporting.charts import render_svg
from segmill.reporting.colors import get_segment_color
from segmill.reporting.elements import Chart, Gallery, ReportTable
from segmill.reporting.run_view import RunView, format_segment_label
from segmill.reporting.sections.base import ReportSections
from segmill.storage.format_v1.tables import SegmentRow

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type SlopeKey = Literal["heating_slope", "cooling_slope"]

_SLOPE_KEYS: tuple[SlopeKey, ...] = ("heating_slope", "cooling_slope")
_RESPONSE_KEYS = ("heating_slope", "heating_balance_c", "cooling_slope", "cooling_balance_c")
_DEVICE_KEYS: tuple[Literal["solar", "ev"], ...] = ("solar", "ev")
_MIN_NOTABLE_SLOPE = 0.01  # kWh a day per degree


def _pair_with_segments[Value](
    run: RunView, values: Mapping[str, Value]
) -> list[tuple[SegmentRow, Value]]:
    """Return each described segment that has an entry in `values`, with that entry."""
    keys = [(segment, str(segment["segment"])) for segment in run.described_segments]
    return [(segment, values[key]) for segment, key in keys if key in values]


def _build_weather_findings(run: RunView) -> Iterator[str]:
    if not (weather := run.summary.get("weather")):
        return
    messages, responses = run.messages, _pair_with_segments(run, weather["segments"])
    for key in _SLOPE_KEYS:
        slopes = [(slope, row["name"]) for row, response in responses if (slope := response[key])]
        if slopes and (overall := weather[key] or 0) >= _MIN_NOTABLE_SLOPE:
            slope, name = max(slopes)
            yield messages.format(
                f"weather {key} finding",
                overall=format_number(overall),
                name=name,
                slope=format_number(slope),
            )
    if all(weather[key] is None for key in _SLOPE_KEYS):
        yield messages.format("weather no slope")
    if unmatched_count := weather["meters_without_temperature"]:
        yield messages.format("weather unmatched", count=f"{unmatched_count:,}")


def _build_findings(run: RunView) -> Iterator[str]:
    yield from _build_weather_findings(run)
    if devices := run.summary.get("devices"):
        for key in _DEVICE_KEYS:
            if (count := devices[key] or 0) >= run.min_group_size:
                share = format_percent(count / devices["meters"])
                yield run.messages.format(f"devices {key} finding", count=f"{count:,}", share=share)


def _build_weather_tables(run: RunView) -> Iterator[ReportTable]:
    if not (weather := run.summary.get("weather")):
        return
    responses: list[tuple[SegmentRow, Any]] = _pair_with_segments(run, weather["segments"])
    keys = [
        key for key in _RESPONSE_KEYS if any(response[key] is not None for _, response in responses)
    ]
    rows = [
        [
            format_segment_label(segment),
            *(_format_response(response[key], 2 if key in _SLOPE_KEYS else 1) for key in keys),
        ]
        for segment, response in responses
    ]
    if keys:
        header = list(map(run.messages.format, ["segment", *(f"weather {key}" for key in keys)]))
        yield ReportTable(run.messages.format("weather table"), header, rows)


def _format_response(value: float | None, decimals: int) -> str:
    return NO_VALUE if value is None else f"{value:z,.{decimals}f}"


def _build_device_tables(run: RunView) -> Iterator[ReportTable]:
    devices = run.summary.get("devices")
    if not devices or not any(devices[key] for key in _DEVICE_KEYS):
        return
    rows = [
        [
            format_segment_label(segment),
            *(_format_count(run, counts[key], counts["meters"]) for key in _DEVICE_KEYS),
        ]
        for segment, counts in _pair_with_segments(run, devices["segments"])
    ]
    header = [run.messages.format(key) for key in ("segment", "devices solar", "devices ev")]
    if rows:
        yield ReportTable(run.messages.format("devices table"), header, rows)


def _format_count(run: RunView, count: int | None, meter_count: int) -> str:
    if not count:
        return NO_VALUE if count is None else "0"
    if count < run.min_group_size:
        return f"<{run.min_group_size}"
    return f"{count:,} ({format_percent(count / meter_count)})"


def _build_detail_tables(run: RunView) -> Iterator[ReportTable]:
    yield from _build_weather_tables(run)
    yield from _build_device_tables(run)


def _build_galleries(run: RunView) -> Iterator[Gallery]:
    curves = _pair_with_segments(run, run.details.get("temperature_curves", {}))
    if curves:
        yield Gallery(
            run.messages.format("weather chart"),
            [Chart("", render_svg("temperature", partial(_draw_curves, run, curves)))],
            run.messages.format(
                "weather chart lead", days=run.summary["weather"]["days"], total=run.summary["days"]
            ),
            has_segment_legend=True,
        )


def _draw_curves(
    run: RunView, curves: list[tuple[SegmentRow, list[list[float]]]], axes: "Axes"
) -> None:
    for segment, (celsius, kwh) in curves:
        axes.plot(celsius, kwh, "o-", color=get_segment_color(segment["segment"]), ms=3)
    axes.set(xlabel=run.messages.format("weather x"), ylabel=run.messages.format("weather y"))
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])


WEATHER_SECTIONS = ReportSections(
    build_findings=_build_findings,
    build_detail_tables=_build_detail_tables,
    build_galleries=_build_galleries,
)
