"""Reads the `temperature` table into a mean for each area and each day of the time grid."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from segmill.algorithms.factorization.address_penalty import ADDRESS_SEPARATOR
from segmill.algorithms.meters.weather import MIN_FIT_DAYS
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import build_cell_error
from segmill.inputs.column_names import normalize_column_name
from segmill.inputs.columns import ColumnKind, normalize_categories
from segmill.inputs.date_order import parse_time_cells
from segmill.inputs.inference import infer_columns
from segmill.inputs.meters.addresses import build_address_path
from segmill.inputs.meters.grid import TimeGrid
from segmill.inputs.parsing.timestamps import SECONDS_PER_DAY, to_local_seconds
from segmill.inputs.sources import Input, is_data_frame, open_lookup_source
from segmill.messages.formatting import format_date
from segmill.options.inputs import MeterReadOptions
from segmill.spark.frames import collect_arrow

_CELSIUS_COLUMN, _FAHRENHEIT_COLUMN = "temperature_c", "temperature_f"
_MAX_ROWS = 3_000_000  # they are parsed on the driver
_MIN_DAY_COVERAGE = 0.75  # of an area's usual readings per day; fewer would bias the daily mean
_MAX_REPEATED_SHARE = 0.1  # a clock change repeats one hour, and a second station repeats all
_MIN_C, _MAX_C, _MAX_DAILY_C = -90, 60, 48  # beyond the records on Earth
_MIN_KELVIN = 180
# Where a quarter of the days average over 33 °C, the weather is stable. A winter in °F is not.
_HOT_DAY_C, _MIN_HOT_DAY_SHARE, _MAX_HOT_DAY_CHANGE = 33, 0.25, 2.5


@dataclass(frozen=True)
class DailyTemperatures:
    """Daily means by area. A table without an address column has one area, named ""."""

    celsius: np.ndarray  # (area_count, day_count), NaN where missing
    area_names: tuple[str, ...] = ("",)
    level_indices: tuple[int, ...] = ()  # the address levels that make up an area's name

    def find_areas(self, addresses: pa.Array) -> np.ndarray:
        """Return the row of `celsius` for each of `addresses`, or -1 if it has none."""
        if not self.level_indices:
            return np.zeros(len(addresses), np.int64)
        levels = _select_levels(addresses.cast(pa.string()), self.level_indices)
        area_names = pa.array(self.area_names)
        area_levels = _select_levels(area_names, range(len(levels)))
        # Two tables may spell a name differently, but the closer match goes first.
        areas = pc.coalesce(
            pc.index_in(_join_levels(levels), area_names),
            pc.index_in(
                _join_levels(map(normalize_categories, levels)),
                _join_levels(map(normalize_categories, area_levels)),
                skip_nulls=True,
            ),
        ).fill_null(-1)
        return np.array(areas, np.int64)


def read_temperatures(
    spark: SparkSession, data: Input, options: MeterReadOptions, grid: TimeGrid
) -> DailyTemperatures:
    """Read `time`, `temperature_c` or else `temperature_f`, and any of `options.levels`."""
    source = open_lookup_source(data, options, spark)
    if is_data_frame(data):
        source = replace(source, name=format_option("temperature"))
    keys = set(map(normalize_column_name, source.column_names))
    levels = {
        i: name for i, name in enumerate(options.levels) if normalize_column_name(name) in keys
    }
    # "Temperature (°C)" stands for temperature_c.
    headers = {"_".join(re.findall(r"[^\W_]+", key)): key for key in sorted(keys)}
    is_fahrenheit = _FAHRENHEIT_COLUMN in headers and _CELSIUS_COLUMN not in headers
    value_column = _FAHRENHEIT_COLUMN if is_fahrenheit else _CELSIUS_COLUMN
    components = [build_address_path(source, [name]) for name in levels.values()]
    frame = source.frame.select(
        source.get_column("time").alias("time"),
        source.get_column(headers.get(value_column, value_column)).alias(value_column),
        F.concat_ws(ADDRESS_SEPARATOR, *components).alias("area"),
    )
    rows = collect_arrow(frame.limit(_MAX_ROWS + 1))
    if len(rows) > _MAX_ROWS:
        raise InputError(
            f"{source.name} has over {_MAX_ROWS:,} temperatures. Pass daily means, or only the "
            "period of the readings."
        )
    celsius, area_names = compute_daily_means(rows, source.name, options, grid, source.separator)
    return DailyTemperatures(celsius, area_names, tuple(levels))


def compute_daily_means(
    rows: pa.Table, name: str, options: MeterReadOptions, grid: TimeGrid, separator: str = ""
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the means `(area_count, day_count)` of `rows`, and the sorted names of their areas.

    `rows` has the undecoded `time`, `temperature_c` or `temperature_f`, and `area` of `name`.
    """
    is_fahrenheit = _FAHRENHEIT_COLUMN in rows.column_names
    value_column = _FAHRENHEIT_COLUMN if is_fahrenheit else _CELSIUS_COLUMN
    seconds, degrees = _parse_rows(rows, value_column, name, options, separator)
    celsius = (degrees - 32) / 1.8 if is_fahrenheit else degrees
    table = pa.table({"area": rows["area"], "seconds": seconds, "celsius": celsius})
    table = table.filter(~np.isnan(seconds + celsius))
    if not len(table):
        raise InputError(f"{name} has no row with both a time and a {value_column}.")
    # Sorting fixes the order of each sum.
    readings = table.to_pandas().drop_duplicates().sort_values(["area", "seconds", "celsius"])
    if readings.duplicated(["area", "seconds"]).mean() > _MAX_REPEATED_SHARE:
        raise InputError(
            f"{name} has several temperatures for the same time. Keep one station, or name the "
            f"column of areas after an address level in {format_option('levels')}."
        )
    readings["day"] = (readings["seconds"] // SECONDS_PER_DAY).astype(int)
    days = readings.groupby(["area", "day"])["celsius"].agg(["mean", "size"])
    usual_counts = days.groupby("area")["size"].transform("median")
    means = days.loc[days["size"] >= _MIN_DAY_COVERAGE * usual_counts, "mean"]
    if is_fahrenheit:
        _check_fahrenheit(degrees[~np.isnan(seconds + degrees)], name)
    else:
        _check_celsius(readings["celsius"].to_numpy(), means.to_numpy(), name)
    period = range(grid.first_day, grid.first_day + grid.day_count)
    in_period = means[means.index.isin(period, level="day")].unstack().reindex(columns=period)
    if (day_count := max(in_period.count(axis=1), default=0)) < MIN_FIT_DAYS:
        raise InputError(
            f"{name} covers {day_count} days of the readings' period, {format_date(period[0])} to "
            f"{format_date(period[-1])}; expected at least {MIN_FIT_DAYS}. Its times run from "
            f"{format_date(readings['day'].min())} to {format_date(readings['day'].max())}. "
            f"Pass temperatures for that period, or omit {format_option('temperature')}."
        )
    return np.array(in_period, float, order="C"), tuple(in_period.index)


def _select_levels(addresses: pa.Array, indices: Sequence[int]) -> list[pa.Array]:
    """Return the names of `addresses` at each level in `indices`, null where they have none."""
    paths = pc.split_pattern(addresses, ADDRESS_SEPARATOR)
    paths = pc.list_slice(paths, 0, max(indices) + 1, return_fixed_size_list=True)
    return [pc.list_element(paths, index) for index in indices]


def _join_levels(levels: Iterable[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*levels, ADDRESS_SEPARATOR)


def _parse_rows(
    rows: pa.Table, value_column: str, name: str, options: MeterReadOptions, separator: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's local time in seconds since 1970 and its temperature; NaN if missing."""
    kinds: dict[str, ColumnKind] = {"time": "date", value_column: "number"}
    cells = {column: rows[column].combine_chunks() for column in kinds}
    specs, values = {}, {}
    for column, inferred in infer_columns(cells, options, kinds, separator).items():
        specs[column] = inferred.resolve()
        values[column], invalid_rows = specs[column].decode(cells[column], tuple(options.missing))
        if len(invalid_rows):
            cell = str(cells[column][int(invalid_rows[0])])
            raise build_cell_error(specs[column], cell, f"a row of {name}")
    seconds = np.rint(values["time"] * SECONDS_PER_DAY)
    if options.timezone and (seconds % SECONDS_PER_DAY > 0).any():  # a date needs no conversion
        file_paths = pa.repeat("", len(rows))
        orders = {"": specs["time"].text_format}
        offsets = parse_time_cells(cells["time"], file_paths, orders).utc_offset
        instants = seconds - (np.nan_to_num(offsets) if options.utc else offsets)
        indices = np.flatnonzero(~np.isnan(instants))
        seconds[indices] = to_local_seconds(instants[indices], options.timezone)
    return seconds, values[value_column]


def _check_fahrenheit(readings: np.ndarray, name: str) -> None:
    """Refuse a value outside the records on Earth, such as a code for a missing value."""
    invalid = readings[(readings < _MIN_C * 1.8 + 32) | (readings > _MAX_C * 1.8 + 32)]
    if len(invalid):
        raise InputError(
            f"In {name}, column '{_FAHRENHEIT_COLUMN}' has {invalid.max():g}, which is not an air "
            "temperature in Fahrenheit. Correct it, or pass "
            f"{format_option('missing', f'{invalid.max():g}')} to treat it as missing."
        )


def _check_celsius(readings: np.ndarray, daily_means: np.ndarray, name: str) -> None:
    """Refuse another unit, or a code for a missing value. `daily_means` are in date order."""
    prefix, median = f"In {name}, column 'temperature_c'", np.median(readings)
    if median > _MIN_KELVIN:
        raise InputError(
            f"{prefix} has a median of {median:g}, which looks like Kelvin. "
            "Convert it to Celsius: K - 273.15."
        )
    extreme = readings[np.abs(readings).argmax()]
    if not _MIN_C <= extreme <= _MAX_C * 1.8 + 32:
        raise InputError(
            f"{prefix} has {extreme:g}, which is no air temperature in Celsius. Correct it, or "
            f"pass {format_option('missing', f'{extreme:g}')} to treat it as missing."
        )
    is_hot = daily_means[1:] > _HOT_DAY_C
    if (
        readings.max() > _MAX_C
        or daily_means.max() > _MAX_DAILY_C
        or (
            is_hot.sum() > _MIN_HOT_DAY_SHARE * len(is_hot)
            and np.median(np.abs(np.diff(daily_means))[is_hot]) > _MAX_HOT_DAY_CHANGE
        )
    ):
        raise InputError(
            f"{prefix} runs from {readings.min():g} to {readings.max():g}, which looks like "
            f"Fahrenheit. Rename the column to '{_FAHRENHEIT_COLUMN}'."
        )
