"""Report sections that compare tariffs with the first: revenue, and who gains and loses."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from segmill.messages.formatting import NO_VALUE, format_percent
from segmill.reporting.charts import render_svg
from segmill.reporting.colors import GRAY, get_segment_color
from segmill.reporting.elements import Chart, Gallery, ReportTable
from segmill.reporting.run_view import RunView, format_segment_label
from segmill.reporting.sections.base import ReportSections
from segmill.storage.format_v1.tables import SegmentRow
from segmill.storage.format_v1.tariffs import LARGE_RISE, TariffImpact, TariffResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_TARIFF_FINDINGS = 3  # the tables hold every tariff
_MIN_NOTABLE_CHANGE = 0.0005  # a smaller relative change is displayed as 0.0%
_IMPACT_KEYS = ("meters", "mean bill", "mean change", "change", "gain", "loss", "large loss")


def _get_alternatives(run: RunView) -> list[TariffResult]:
    return run.summary.get("tariffs", [])[1:]


def _get_segment_impacts(
    run: RunView, result: TariffResult
) -> list[tuple[SegmentRow, TariffImpact]]:
    return [
        (segment, impact)
        for segment in run.described_segments
        if (impact := result["segments"].get(str(segment["segment"])))
    ]


def _format_amount(amount: float, is_signed: bool = False) -> str:
    return f"{amount:{'+' * is_signed}z,.{2 if abs(amount) < 10_000 else 0}f}"


def _format_change(share: float | None) -> str:
    return NO_VALUE if share is None else f"{share:+z.1%}"


def _build_findings(run: RunView) -> Iterator[str]:
    messages = run.messages
    for result in _get_alternatives(run)[:_MAX_TARIFF_FINDINGS]:
        change, relative_change = result["revenue_change"], result["relative_change"]
        direction = "rises" if change > 0 else "falls" if change < 0 else "unchanged"
        sentences = [
            messages.format(
                f"tariff revenue {direction}",
                tariff=result["tariff"],
                baseline=run.summary["tariffs"][0]["tariff"],
                amount=_format_amount(abs(change)),
                change=_format_change(relative_change),
                days=run.summary["days"],
            ),
            messages.format(
                "tariff outcomes",
                gain=format_percent(result["gain_share"]),
                loss=format_percent(result["loss_share"]),
            ),
            *_describe_extreme_segments(run, result),
        ]
        yield messages.format("tariff sentence separator").join(sentences)


def _describe_extreme_segments(run: RunView, result: TariffResult) -> Iterator[str]:
    changes = [
        (impact["relative_change"] or 0.0, segment["name"])
        for segment, impact in _get_segment_impacts(run, result)
    ]
    if len(changes) < 2:
        return
    for key, sign in (("tariff largest fall", -1), ("tariff largest rise", 1)):
        size, name = max((sign * change, name) for change, name in changes)
        if size >= _MIN_NOTABLE_CHANGE:
            yield run.messages.format(key, name=name, change=_format_change(sign * size))


def _build_tables(run: RunView) -> Iterator[ReportTable]:
    if not (results := run.summary.get("tariffs")):
        return
    messages, baseline = run.messages, results[0]
    title = messages.format(
        "tariff table", days=run.summary["days"], meters=f"{baseline['meters']:,}"
    )
    if suspect_count := run.summary["customers"] - baseline["meters"]:
        title += messages.format("tariff suspects", count=f"{suspect_count:,}")
    keys = ("name", "revenue", "mean bill", *_IMPACT_KEYS[3:])
    rows = [[result["tariff"], *_format_cells(result, keys[1:])] for result in results]
    rows[0][3:] = [NO_VALUE] * len(keys[3:])
    yield ReportTable(title, _format_header(run, keys), rows)

    if (alternatives := results[1:]) and (impacts := _get_segment_impacts(run, baseline)):
        yield ReportTable(
            messages.format("tariff segment table", baseline=baseline["tariff"]),
            [
                messages.format("segment"),
                messages.format("tariff baseline bill", baseline=baseline["tariff"]),
                *(result["tariff"] for result in alternatives),
            ],
            [
                [
                    format_segment_label(segment),
                    *_format_cells(impact, ("mean bill",)),
                    *(
                        _format_change(
                            result["segments"][str(segment["segment"])]["relative_change"]
                        )
                        for result in alternatives
                    ),
                ]
                for segment, impact in impacts
            ],
        )


def _build_detail_tables(run: RunView) -> Iterator[ReportTable]:
    for result in _get_alternatives(run):
        rows = [
            [format_segment_label(segment), *_format_cells(impact, _IMPACT_KEYS)]
            for segment, impact in _get_segment_impacts(run, result)
        ]
        yield ReportTable(
            run.messages.format("tariff detail table", tariff=result["tariff"]),
            [run.messages.format("segment"), *_format_header(run, _IMPACT_KEYS)],
            [*rows, [run.messages.format("everyone"), *_format_cells(result, _IMPACT_KEYS)]],
        )


def _format_header(run: RunView, keys: tuple[str, ...]) -> list[str]:
    share = format_percent(LARGE_RISE)
    return [run.messages.format(f"tariff {key}", share=share) for key in keys]


def _format_cells(impact: TariffImpact, keys: tuple[str, ...]) -> list[str]:
    cells = {
        "meters": f"{impact['meters']:,}",
        "revenue": _format_amount(impact["revenue"]),
        "mean bill": _format_amount(impact["revenue"] / impact["meters"]),
        "mean change": _format_amount(impact["revenue_change"] / impact["meters"], is_signed=True),
        "change": _format_change(impact["relative_change"]),
        "gain": format_percent(impact["gain_share"]),
        "loss": format_percent(impact["loss_share"]),
        "large loss": format_percent(impact["large_loss_share"]),
    }
    return [cells[key] for key in keys]


def _build_galleries(run: RunView) -> Iterator[Gallery]:
    charts = [
        Chart(result["tariff"], render_svg(f"tariff{index}", partial(_draw_changes, run, result)))
        for index, result in enumerate(_get_alternatives(run))
        if _get_segment_impacts(run, result)
    ]
    if charts:
        lead = run.messages.format(
            "tariff charts lead", baseline=run.summary["tariffs"][0]["tariff"]
        )
        yield Gallery(run.messages.format("tariff charts"), charts, lead, has_segment_legend=True)


def _draw_changes(run: RunView, result: TariffResult, axes: "Axes") -> None:
    impacts = _get_segment_impacts(run, result)
    axes.bar(
        [str(segment["segment"]) for segment, _ in impacts],
        [100 * (impact["relative_change"] or 0.0) for _, impact in impacts],
        color=[get_segment_color(segment["segment"]) for segment, _ in impacts],
    )
    # Every tariff's chart has the same scale, so that bars can be compared between charts.
    axes.update_datalim(
        [
            (0, 100 * (impact["relative_change"] or 0.0))
            for other in _get_alternatives(run)
            for _, impact in _get_segment_impacts(run, other)
        ]
    )
    axes.autoscale_view()
    axes.axhline(0, color=GRAY, lw=1)
    axes.set(xlabel=run.messages.format("segment"), ylabel=run.messages.format("tariff axis"))


TARIFF_SECTIONS = ReportSections(
    build_findings=_build_findings,
    build_tables=_build_tables,
    build_detail_tables=_build_detail_tables,
    build_galleries=_build_galleries,
)
