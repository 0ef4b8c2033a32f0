"""The system peak, the meters that would serve demand response, and the suspect meters."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from segmill.messages.formatting import format_number, format_percent
from segmill.reporting.charts import render_svg
from segmill.reporting.colors import PRIMARY_COLOR
from segmill.reporting.elements import Chart, Gallery, ReportTable
from segmill.reporting.run_view import RunView
from segmill.reporting.sections.base import ReportSections

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ENROLLED_SHARE = 0.1  # a realistic size for a program
_MAX_LISTED_PEAKS = 20


def _build_findings(run: RunView) -> Iterator[str]:
    messages, meter_count = run.messages, run.summary["customers"]
    if run.described_segments:
        segment = max(run.described_segments, key=lambda segment: segment["peak_share"])
        yield messages.format(
            "system peak",
            time=run.summary["system_peak"],
            name=segment["name"],
            share=format_percent(segment["share"]),
            peak_share=format_percent(segment["peak_share"]),
            energy_share=format_percent(segment["energy_share"]),
        )
    if curve := run.details.get("response_curve"):
        point = min(curve, key=lambda point: abs(point["meters"] - _ENROLLED_SHARE * meter_count))
        yield messages.format(
            "response",
            meters=f"{point['meters']:,}",
            share=format_percent(point["meters"] / meter_count),
            kw=format_number(point["kw"]),
            peak_kw=format_number(run.summary["system_peaks"][0]["kw"]),
        )
    if flag_counts := {flag: n for flag, n in run.summary.get("quality_flags", {}).items() if n}:
        flags = messages.join(
            messages.format(f"flag {flag}", count=f"{count:,}")
            for flag, count in flag_counts.items()
        )
        suspect_count = run.summary["suspect_meters"]
        key = "suspects" if suspect_count else "flagged"
        yield messages.format(key, flags=flags, count=f"{suspect_count:,}")


def _build_tables(run: RunView) -> Iterator[ReportTable]:
    if peaks := run.summary.get("system_peaks"):
        yield ReportTable(
            run.messages.format("peaks"),
            [run.messages.format("peak start"), "kW"],
            [[peak["time"], format_number(peak["kw"])] for peak in peaks[:_MAX_LISTED_PEAKS]],
        )


def _build_galleries(run: RunView) -> Iterator[Gallery]:
    if run.details.get("response_curve"):
        chart = Chart("", render_svg("response", partial(_draw_response_curve, run)))
        lead = run.messages.format("response lead", count=len(run.summary["system_peaks"]))
        yield Gallery(run.messages.format("response title"), [chart], lead)


def _draw_response_curve(run: RunView, axes: "Axes") -> None:
    curve = run.details["response_curve"]
    meter_counts, kw = [point["meters"] for point in curve], [point["kw"] for point in curve]
    axes.plot([0, *meter_counts], [0, *kw], color=PRIMARY_COLOR)
    axes.set(xlabel=run.messages.format("enrolled"), ylabel="kW", xlim=(0, None), ylim=(0, None))


PEAK_SECTIONS = ReportSections(
    build_findings=_build_findings,
    build_detail_tables=_build_tables,
    build_galleries=_build_galleries,
)
