"""Verifies on the whole input what was assumed from its first rows."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from segmill.errors import InputError, format_option
from segmill.inputs.column_names import format_names
from segmill.inputs.inference import infer_columns
from segmill.inputs.meters.cleaning import CONFLICTING
from segmill.inputs.meters.cleaning_pass import CleaningStatistics
from segmill.inputs.meters.evidence import RowEvidence
from segmill.inputs.meters.layouts.base import ReadingFormat
from segmill.inputs.meters.units import DEFAULT_UNIT, resolve_unit
from segmill.inputs.meters.vocabulary import (
    is_export_label,
    is_import_label,
    is_other_quantity_label,
)
from segmill.options.inputs import MeterReadOptions


def verify_format(
    assumed: ReadingFormat,
    statistics: CleaningStatistics,
    value_columns: Sequence[str],
    options: MeterReadOptions,
    source_name: str,
) -> ReadingFormat | None:
    """Return the corrected format if some rows were misread with `assumed`, and otherwise None.

    Raise InputError if the rows contradict each other, or remain ambiguous.
    """
    evidence = statistics.evidence
    assert evidence is not None  # every block of rows has some
    has_conflicts = bool(statistics.status_counts[CONFLICTING])
    _check_channels(assumed, evidence, has_conflicts, options, source_name)
    corrected = assumed
    if assumed.label_columns:
        unit = resolve_unit(options.explicit_unit, value_columns, evidence.labels, source_name)
        if (unit or DEFAULT_UNIT) != (assumed.unit or DEFAULT_UNIT):
            corrected = replace(corrected, unit=unit)
    if assumed.stamp is None and evidence.end_of_day_count:
        if evidence.start_of_day_count:
            raise InputError(
                f"{source_name} has times at both 00:00 and 24:00, so a time could mark the start "
                f"or the end of its interval. Set {format_option('stamp')} to start or end."
            )
        if statistics.start_stamped_meter_count:
            corrected = replace(corrected, stamp="end")
    if evidence.decimal_examples:
        name, examples = assumed.value_spec.name, sorted(evidence.decimal_examples.elements())
        spec = infer_columns({name: pa.array(examples)}, options, {name: "number"})[name].resolve()
        if evidence.decimal_marks.keys() != {spec.text_format}:
            corrected = replace(corrected, value_spec=spec, is_decimal_mark_known=True)
    return None if corrected == assumed else corrected


def check_export_channels(
    assumed: ReadingFormat, evidence: RowEvidence, options: MeterReadOptions
) -> None:
    """Raise InputError if one of `options.export_channels` is not a channel of the input."""
    if not assumed.label_columns:
        return
    channels = _list_labels(evidence, assumed.label_columns[0])
    if absent := set(assumed.export_channels).difference(name.lower() for name in channels):
        raise InputError(
            f"{format_option('export_channels')} has '{min(absent)}', but the channels in column "
            f"'{options.channel}' are {format_names(channels)}."
        )


def _check_channels(
    assumed: ReadingFormat,
    evidence: RowEvidence,
    has_conflicts: bool,
    options: MeterReadOptions,
    source_name: str,
) -> None:
    """Raise InputError if exports, or other quantities, would be mixed with consumption.

    Labels such as "gas" and "solar" may describe the meters instead, if no readings conflict.
    """
    for index, column in enumerate(assumed.label_columns):
        labels = _list_labels(evidence, column)
        is_channel = assumed.has_channels and index == 0
        is_mixed = is_channel or has_conflicts
        subject = f"Column '{column}' of {source_name} has the channels {format_names(labels)}"
        if is_mixed and 0 < sum(map(is_other_quantity_label, labels)) < len(labels):
            raise InputError(
                f"{subject}, which are not all active electric energy. Select the rows to use "
                f"with {format_option('where')}."
            )
        if (
            (is_mixed or any(map(is_import_label, labels)))
            and 0 < sum(map(is_export_label, labels)) < len(labels)
            and "export_channels" not in options.model_fields_set
        ):
            raise InputError(
                f"{subject}, of which some measure export. To subtract those, pass "
                f"{format_option('channel', column)} and list them in "
                f"{format_option('export_channels')}, or exclude them with "
                f"{format_option('where')}."
            )


def _list_labels(evidence: RowEvidence, column: str) -> list[str]:
    return sorted(text for name, text in evidence.labels if name == column)
