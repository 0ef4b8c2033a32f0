"""Each job's options. A class's docstring is its job's help text."""

from segmill.options.inputs import ReadOptions
from segmill.options.jobs.assign import AssignOptions
from segmill.options.jobs.churn import ChurnOptions
from segmill.options.jobs.clv import ClvOptions
from segmill.options.jobs.indicators import IndicatorsOptions
from segmill.options.jobs.load import LoadOptions
from segmill.options.jobs.segment import SegmentOptions
from segmill.options.jobs.value import ValueOptions

# Separate from the job registry, so that --help and config validation need no Spark.
OPTIONS_BY_JOB: dict[str, type[ReadOptions]] = {
    "value": ValueOptions,
    "segment": SegmentOptions,
    "load": LoadOptions,
    "churn": ChurnOptions,
    "clv": ClvOptions,
    "indicators": IndicatorsOptions,
    "assign": AssignOptions,
}
