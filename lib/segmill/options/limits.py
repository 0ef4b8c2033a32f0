"""The sizes above which work moves from the driver to the executors."""

from pydantic import PositiveInt

from segmill.options.base import StrictModel, declare_option


class Limits(StrictModel):
    """The keys of the `limits` option.

    The defaults keep the Python driver under 1 GB. A value is one cell of a table, or one reading.
    Another sample size gives another sample, and so may give other segments.
    """

    sample_rows: PositiveInt = declare_option(150_000, "Maximum rows in a table's sample.")
    sample_values: PositiveInt = declare_option(
        8_000_000, "Maximum values in that sample. The rank start collects up to twice as many."
    )
    meter_sample_values: PositiveInt = declare_option(
        3_000_000, "Maximum readings in the sample of meters."
    )
    training_values: PositiveInt = declare_option(8_000_000, "Maximum values that churn trains on.")
    driver_merge_rows: PositiveInt = declare_option(
        6_000_000, "Row count above which executors merge partial aggregates first."
    )
    unsplit_text_bytes: PositiveInt = declare_option(
        32 << 20, "Total size of text files up to which the driver parses them."
    )
    driver_scan_bytes: PositiveInt = declare_option(
        1 << 30, "Total size of local text files up to which the driver validates them."
    )
    whole_file_bytes: PositiveInt = declare_option(
        256 << 20, "Size up to which a text file that cannot be split is sent to a task whole."
    )
    unpacked_bytes: PositiveInt = declare_option(4 << 30, "Maximum unpacked size of a zip archive.")
    workbook_cells: PositiveInt = declare_option(10_000_000, "Maximum cells in a worksheet.")
