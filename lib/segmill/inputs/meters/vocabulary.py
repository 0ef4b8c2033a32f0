"""Recognizes the words that meter exports use in headers and in descriptive cells."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from segmill.inputs.meters.units import UNIT_PATTERN, find_units

type Stamp = Literal["start", "end"]

_SERIAL_SUFFIX = re.compile(r"(\d| [a-z])$")  # "Unit 12" and "Meter B" name one meter


def _compile_words(words: str) -> re.Pattern[str]:
    """Return a pattern that finds any of the space-separated `words`, also in the plural."""
    return re.compile(rf"(?<![a-z])({'|'.join(words.split())})s?(?![a-z])")


_ID = re.compile(
    r"(?<!para)meter|customer|household|account|(?<!gr)(?<!val)(?<!pa)(?<!hybr)id$|户|表号|编号"
    r"|\b(nmi|mpan|mprn|cups|ean|prm|pdl|pod|icp|serial|zahler|zahlpunkt|compteur|contador)\b"
)
_CHANNEL = _compile_words(
    "channel register direction flow type kind category unit(?!.(id|no|number)) uom unite "
    "unidad einheit eenheid suffix fuel commodity obis kanal richtung 单位 类型"
)
_ATTRIBUTE = _compile_words(
    "status quality flag note comment remark event estimated method metodo nature validation "
    "cost price charge currency duration length weekday timezone version unnamed index 备注 状态"
)
_READING = _compile_words(
    "value reading read usage use consumption energy power demand load volume quantity total net "
    "electricity valeur valor wert consumo consommation puissance verbrauch verbruik "
    "电量 用电量 功率"
)
_EXPORT = _compile_words(
    r"export exported injection injectie generation generated production solar pv feed.?in "
    r"einspeisung teruglevering vertido 上网 发电"
)
_IMPORT = _compile_words("import imported offtake afname bezug levering consumption usage 下网")
_OTHER_QUANTITY = _compile_words("gas gaz water reactive voltage volt current frequency")
_PARTIAL_QUANTITY = _compile_words(
    r"tariff tarif tarifa rate peak offpeak import imported offtake afname bezug levering phase "
    r"temperature temp humidity ht nt hp hc total net"
)
_METADATA_DATE = re.compile(
    r"install|creat|updat|modif|insert|ingest|loaded|receiv|\bsent\b|process|extract|contract"
    r"|birth|安装"
)
_TIME = re.compile(r"time|date|epoch|stamp|unix|\bts\b|\bstart\b|\bend\b|\butc\b")
_HOUR = _compile_words("hour hr he hora heure stunde uur ora 小时")
_START = _compile_words(
    "start starting begin beginning from debut von van beginn inicio desde 开始"
)
_END = _compile_words("end ending until ^to to$ stop fin bis tot ende hasta endtime enddate 结束")


def find_stamp(header: str) -> Stamp | None:
    """Return the end of an interval that `header` names, if it names exactly one."""
    words = _split_words(header)
    is_start, is_end = bool(_START.search(words)), bool(_END.search(words))
    return None if is_start == is_end else "start" if is_start else "end"


def is_id_header(header: str) -> bool:
    """Return whether `header` names an identifier, unlike "Meter type" and "Meter reading"."""
    words = _split_words(header)
    return bool(_ID.search(words)) and not (is_attribute_header(header) or _READING.search(words))


def is_channel_header(header: str) -> bool:
    """Return whether the cells under `header` may name a channel or a unit."""
    words = _split_words(header)
    return bool(_CHANNEL.search(words)) and not _SERIAL_SUFFIX.search(words)


def is_attribute_header(header: str) -> bool:
    """Return whether `header` names a property of a reading, such as its status or its cost."""
    words = _split_words(header)
    return is_channel_header(header) or bool(
        _ATTRIBUTE.search(words) and not _SERIAL_SUFFIX.search(words)
    )


def is_quantity_header(header: str) -> bool:
    """Return whether `header` names what is measured, and not the meter that measures it."""
    words = _split_words(header)
    return (
        not _READING.sub("", words).strip()
        or is_attribute_header(header)
        or is_export_label(header)
        or is_other_quantity_label(header)
        or bool(_PARTIAL_QUANTITY.search(words))
    )


def is_export_label(text: str) -> bool:
    """Return whether `text` names exported or generated energy."""
    return bool(_EXPORT.search(_split_words(text)))


def is_import_label(text: str) -> bool:
    """Return whether `text` names imported or consumed energy."""
    return bool(_IMPORT.search(_split_words(text))) and not is_export_label(text)


def is_other_quantity_label(text: str) -> bool:
    """Return whether `text` names something other than active electric energy or power."""
    return bool(_OTHER_QUANTITY.search(_split_words(text)))


def is_metadata_date_header(header: str) -> bool:
    """Return whether `header` names a date other than the reading's, such as an installation."""
    return bool(_METADATA_DATE.search(_split_words(header)))


def is_time_header(header: str) -> bool:
    """Return whether `header` names a time."""
    return bool(_TIME.search(_split_words(header)))


def is_hour_header(header: str) -> bool:
    """Return whether `header` names an hour of the day, unlike "kWh per hour"."""
    return bool(_HOUR.search(_split_words(header))) and not (
        find_units(header) or _READING.search(_split_words(header))
    )


@lru_cache(maxsize=16)  # several predicates are applied to each header in turn
def _split_words(text: str) -> str:
    """Return `text` as lowercase words, without units, accents or punctuation."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text.strip())
    decomposed = unicodedata.normalize("NFKD", UNIT_PATTERN.sub(" ", spaced.lower()))
    letters = "".join(char for char in decomposed if not unicodedata.combining(char))
    return " ".join(re.findall(r"[^\W_]+", letters))
