"""The report sections of the analyses that accompany a `load` run."""

from segmill.reporting.sections.base import ReportSections
from segmill.reporting.sections.tariffs import TARIFF_SECTIONS
from segmill.reporting.sections.weather import WEATHER_SECTIONS

ANALYSIS_SECTIONS: list[ReportSections] = [WEATHER_SECTIONS, TARIFF_SECTIONS]
