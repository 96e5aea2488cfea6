"""Times, from timestamps, Unix times and text, as microseconds in UTC.

The ways of writing a date are regular expressions over layouts, in which each digit is 0. One match serves all the rows
of a layout, whose digits NumPy then reads at the matched positions.
"""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trodden.connectors.parsing.columns import (
    AmbiguousValue,
    Bytes,
    Conventions,
    Layouts,
    Read,
    any_of,
    as_strings,
    buffers_of,
    end_plainly,
    flags,
    only,
    read_by_cast,
    row_strings,
)
from trodden.core.arrays import Ints, Mask
from trodden.core.times import DAY, HOUR, MINUTE, NO_TIME, SECOND, to_datetime, to_micros

Layout = re.Match[bytes]

_MONTHS = b"january february march april may june july august september october november december".split()
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_YEAR = "(?P<year>0000|00)"
_NAME = r"(?P<name>[a-z]{3,9})\.?"
_DAY = "(?P<day>00?)(?:st|nd|rd|th)?"
_HALF = r"(?P<half>[ap])\.?m\.?"
_FRACTION = "(?:[.,](?P<fraction>0+))?"
_CLOCK = f"(?P<hour>00?)(?:[:.](?P<minute>00)(?:[:.](?P<second>00){_FRACTION})?)?(?:(?: |\u202f)?{_HALF})?"
_ZONE = r"(?: ?(?P<utc>z|utc|gmt))?(?: ?(?P<sign>[+-])(?P<zone_hour>00?)(?::?(?P<zone_minute>00))?)?(?: utc| \(.*\))?"
_DATES = (
    "(?P<year>0000)(?:[-/.:]|年)(?P<month>00?)(?:[-/.:]|月)(?P<day>00?)(?:日)?",
    f"(?P<first>00?)(?P<divider>[-/.]) ?(?P<other>00?)(?P=divider) ?{_YEAR}",
    f"{_DAY}[-/. ]*{_NAME}[-/, ]*{_YEAR}",
    f"{_NAME}[-/ ]+{_DAY}[-/, ]+{_YEAR}",
    f"(?P<year>0000)[-/ ]{_NAME}[-/ ]{_DAY}",
)
_USUAL = (
    *(f"{_WEEKDAY}{date}(?:(?:[t_:]|,? +(?:at )?){_CLOCK}{_ZONE})?" for date in _DATES),
    f"{_WEEKDAY}{_NAME} +{_DAY} {_CLOCK}{_ZONE} (?P<year>0000)",
    f"(?P<year>0000)(?P<month>00)(?P<day>00)[t_ ](?P<hour>00):?(?P<minute>00)(?::?(?P<second>00){_FRACTION})?{_ZONE}",
)
_CODES = {
    "Y": "(?P<year>0000)",
    "y": "(?P<year>00)",
    "m": "(?P<month>00?)",
    "d": "(?P<day>00?)",
    "M": "(?P<minute>00?)",
    "S": "(?P<second>00?)",
    "f": "(?P<fraction>0+)",
    "p": _HALF,
    "z": _ZONE,
    **dict.fromkeys("HI", "(?P<hour>00?)"),
    **dict.fromkeys("bB", _NAME),
    **dict.fromkeys("aA", "[a-z]+"),
}
_EARLIEST = to_micros(datetime(2, 1, 1, tzinfo=UTC))
_END = to_micros(datetime(9999, 1, 1, tzinfo=UTC))
_UNITS = ("s", "ms", "us", "ns")
_UNIT_STARTS = np.array([1e11, 1e14, 1e17])
_MICROS_PER_UNIT = np.array([SECOND, 1000, 1, 1])
_EXCEL_EPOCH = 25569
"""1 January 1970, as a spreadsheet counts days."""
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?P<zone>Z|[+-]\d\d(?::?\d\d)?)?)?")
_NUMBER = re.compile(rb"-?0+([.,]0*)?(e[+-]?0+)?")


@lru_cache(4096)
def match_layout(layout: bytes, pattern: str | None) -> Layout | None:
    """Match a layout to a pattern in the manner of strptime, or else to the usual ways of writing a time."""
    expressions = [re.sub("%(.)|.", _translate, pattern)] if pattern else _USUAL
    return next(filter(None, (re.fullmatch(expression.encode(), layout) for expression in expressions)), None)


def _translate(piece: re.Match[str]) -> str:
    return _CODES[piece[1]] if piece[1] else "0" if piece[0].isdigit() else re.escape(piece[0].lower())


class DateParts:
    """The parts of times that share one layout."""

    def __init__(self, layout: Layout, letters: Bytes) -> None:
        self._layout = layout
        self._letters = letters
        self.words = {name: word for name, word in layout.groupdict().items() if word}
        self.has_zone = "utc" in self.words or "sign" in self.words

    def number(self, name: str, digits: int | None = None) -> Ints:
        """Return the part's value, from its first digits; 0 if the layout lacks it."""
        value = np.zeros(len(self._letters), np.int64)
        if name in self.words:
            for at in range(*self._layout.span(name))[:digits]:
                value *= 10
                value += self._letters[:, at] & 15
        return value

    def month(self) -> Ints:
        if "name" not in self.words:
            return self.number("month")
        numbers = (number for number, name in enumerate(_MONTHS, 1) if name.startswith(self.words["name"]))
        return np.full(len(self._letters), next(numbers, 0))

    def micros(self, month: Ints, day: Ints) -> Ints:
        """Return the times in microseconds, less any offset; NO_TIME where there is no such date or time."""
        year = self.number("year")
        if len(self.words["year"]) == 2:
            year += np.where(year < 69, 2000, 1900)
        days, is_date = days_since_epoch(year, month, day)
        clock, is_clock = self._clock()
        return np.where(is_date & is_clock, days * DAY + clock, NO_TIME)

    def _clock(self) -> tuple[Ints, Mask]:
        hour, minute, second, zone_hour, zone_minute = map(
            self.number, ("hour", "minute", "second", "zone_hour", "zone_minute")
        )
        valid = (hour <= (12 if "half" in self.words else 23)) & (minute < 60) & (second <= 60)
        if "half" in self.words:
            hour = hour % 12 + 12 * (self.words["half"] == b"p")
        fraction = self.number("fraction", 6) * 10 ** max(0, 6 - len(self.words.get("fraction", b"")))
        offset = (zone_hour * HOUR + zone_minute * MINUTE) * (-1 if self.words.get("sign") == b"-" else 1)
        clock = hour * HOUR + minute * MINUTE + second * SECOND + fraction - offset
        return clock, valid & (zone_hour < 24) & (zone_minute < 60)


def days_since_epoch(year: Ints, month: Ints, day: Ints) -> tuple[Ints, Mask]:
    """Return the days, and whether each is a real date."""
    months = (year - 1970) * 12 + month - 1
    least, most = months.min(), months.max()
    if most - least < months.size:  # to look months up is quicker than to convert each
        starts = _first_days(np.arange(least, most + 2))
        first, following = starts[months - least], starts[months - least + 1]
    else:
        first, following = _first_days(months), _first_days(months + 1)
    days = first + day - 1
    return days, (month >= 1) & (month <= 12) & (day >= 1) & (days < following)


def _first_days(months: Ints) -> Ints:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _pattern(conventions: Conventions) -> str | None:
    given = conventions.settings.time_format
    return given if given and "%" in given else None


def iso_type(sample: str, conventions: Conventions) -> pa.DataType | None:
    """Return the type as which Arrow itself can read times like this one, if it can. It keeps no offsets."""
    match = None if _pattern(conventions) else _ISO.fullmatch(sample)
    return match and pa.timestamp("us", "UTC" if match["zone"] else None)


def is_unix_time(sample: str, conventions: Conventions) -> bool:
    return sample.isdigit() and not _pattern(conventions)


def read_times(values: pa.Array, conventions: Conventions) -> Read:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if pa.types.is_timestamp(values.type) or (is_number and not _pattern(conventions)):
        return _read(values, conventions)
    texts = as_strings(values)
    sample = (texts[0].as_py() or "") if len(texts) else ""
    if timestamp := iso_type(sample, conventions):
        return read_by_cast(texts, end_plainly(texts), timestamp, partial(_read, conventions=conventions))
    if is_unix_time(sample, conventions):
        return read_by_cast(
            texts, flags(pc.ascii_is_decimal(texts)), pa.int64(), partial(_read, conventions=conventions)
        )
    return _read(texts, conventions)


def _read(values: pa.Array, conventions: Conventions) -> Read:
    if values.type == pa.string():
        layouts = Layouts(values)
        micros, filled = _from_layouts(values, layouts, conventions), layouts.filled
    elif len(values) and not values.null_count and not pa.types.is_floating(values.type):
        micros, filled = _from_typed(values, conventions), np.ones(len(values), np.bool_)
    else:
        micros, filled = np.full(len(values), NO_TIME), ~flags(values.is_null(nan_is_null=True))
        if filled.any():
            micros[filled] = _from_typed(values.filter(filled), conventions)
    if micros.size and micros.min() >= _EARLIEST and micros.max() < _END:
        return pa.array(micros), None
    valid = (micros >= _EARLIEST) & (micros < _END)
    return only(micros, valid), any_of(filled & ~valid)


def _from_typed(values: pa.Array, conventions: Conventions) -> Ints:
    if not pa.types.is_timestamp(values.type):
        _refuse_dates(values.to_numpy(), conventions)
        return _from_numbers(values.to_numpy(), conventions)
    micros: Ints = values.view(pa.int64()).to_numpy()
    if values.type.unit != "us":
        micros = _scaled(micros, np.array(_UNITS.index(values.type.unit)))
    return micros if values.type.tz else _from_local(micros, conventions)


def _from_numbers(numbers: NDArray[Any], conventions: Conventions) -> Ints:
    unit = conventions.settings.time_format
    sizes = np.abs(numbers.astype(np.float64))
    if unit == "excel":  # its days are floats, and exact to about a millisecond
        millis = np.rint((np.minimum(sizes, 1e9) - _EXCEL_EPOCH) * (DAY / 1000))
        return _from_local(_scaled(millis, np.array(1)), conventions)
    if unit in _UNITS:
        return _scaled(numbers, np.array(_UNITS.index(unit)))
    if sizes.max(initial=0) < _UNIT_STARTS[0]:  # all are seconds, as is usual
        return _scaled(numbers, np.array(0))
    micros = _scaled(numbers, np.searchsorted(_UNIT_STARTS, sizes, "right"))
    # As milliseconds, 20260514080000 would be in the 27th century.
    if (compact := (sizes >= 1.9e13) & (sizes < 2.2e13)).any():
        digits = np.frombuffer(numbers[compact].astype(np.int64).astype("S14"), np.uint8).reshape(-1, 14)
        layout = match_layout(b"0" * 14, "%Y%m%d%H%M%S")
        assert layout
        parts = DateParts(layout, digits)
        micros[compact] = _from_local(parts.micros(parts.month(), parts.number("day")), conventions)
    return micros


def _refuse_dates(numbers: NDArray[Any], conventions: Conventions) -> None:
    """Raise AmbiguousValue if a file's numbers look like dates, which as Unix times would be moments of 1970."""
    if (
        not conventions.learns
        or conventions.has_numeric_times
        or conventions.settings.time_format in ("excel", *_UNITS)
    ):
        return
    if not (filled := numbers[numbers != 0]).size:  # a formula gives 0 for an empty cell
        return
    whole = np.clip(filled, 0, 1e9).astype(np.int64)
    is_date = days_since_epoch((whole // 10_000).clip(1900, 2099), whole // 100 % 100, whole % 100)[1]
    meanings = {
        "a spreadsheet's day number; set time_format to excel": (whole >= 30_000) & (whole < 60_000),
        "a date; set time_format to %Y%m%d": (whole >= 19_000_000) & (whole < 21_000_000) & is_date,
    }
    for meaning, fitting in meanings.items():
        if fitting.mean() >= 0.75:
            raise AmbiguousValue(0, f"the time {filled[fitting.argmax()]:.12g} may be {meaning}, or to s for seconds")
    conventions.has_numeric_times = True


def _scaled(numbers: NDArray[Any], units: NDArray[np.intp]) -> Ints:
    factors = _MICROS_PER_UNIT[units]
    fits = np.abs(numbers.astype(np.float64)) < np.where(units == 3, 2.0**63, 2.0**62 / factors)
    numbers = np.where(fits, numbers, 0)
    whole = numbers.astype(np.int64)
    micros = whole * factors
    if numbers.dtype.kind == "f":
        micros += np.rint((numbers - whole) * factors).astype(np.int64)
    if (units == 3).any():
        micros = np.where(units == 3, micros // 1000, micros)
    return np.where(fits, micros, NO_TIME)


def _from_local(micros: Ints, conventions: Conventions) -> Ints:
    """Convert local times to UTC. An hour that the clocks repeat is read as its first pass."""
    conventions.assumes_utc = not (zone := conventions.settings.input_timezone)
    if not zone or zone.key == "UTC":
        return micros
    quarters = pa.array(micros.clip(_EARLIEST, _END) // (15 * MINUTE)).dictionary_encode()
    starts = (to_datetime(quarter * 15 * MINUTE).replace(tzinfo=zone) for quarter in quarters.dictionary.to_pylist())
    offsets = np.array([(start.utcoffset() or timedelta()).total_seconds() for start in starts], np.int64)
    local: Ints = micros - offsets[quarters.indices.to_numpy()] * SECOND
    return local


def _from_layouts(texts: pa.Array, layouts: Layouts, conventions: Conventions) -> Ints:
    micros = np.full(len(texts), NO_TIME)
    pattern, numbers, dates = _pattern(conventions), [], []
    for layout, rows in layouts:
        if not pattern and _NUMBER.fullmatch(layout):
            numbers.append((_numbers(layouts.letters(rows), layout), rows))
        elif match := match_layout(layout, pattern):
            dates.append((DateParts(match, layouts.letters(rows)), rows))
    if numbers:
        _refuse_dates(np.concatenate([values for values, _ in numbers]), conventions)
    for values, rows in numbers:
        micros[rows] = _from_numbers(values, conventions)
    if conventions.learns:
        conventions.date_orders.update(order for parts, _ in dates for order in _orders_shown(parts))
    for parts, rows in dates:
        if "first" in parts.words:
            month, day, unsure = _month_and_day(parts, conventions)
            if conventions.learns and unsure.any():
                row = int(rows[unsure.argmax()])
                cause = (
                    "is among dates of both orders"
                    if conventions.date_orders
                    else "may have the day or the month first"
                )
                raise AmbiguousValue(row, f"{texts[row].as_py()!r} {cause}; set time_format to dmy or mdy")
            found = np.where(unsure, NO_TIME, parts.micros(month, day))
        else:
            found = parts.micros(parts.month(), parts.number("day"))
        micros[rows] = found if parts.has_zone else _from_local(found, conventions)
    return micros


def _numbers(letters: Bytes, layout: bytes) -> NDArray[Any]:
    texts = row_strings(np.where(letters == ord(","), np.uint8(ord(".")), letters))
    if layout.lstrip(b"-").isdigit():
        numbers = texts.cast(pa.float64()).to_numpy()
        fits = np.abs(numbers) < 2.0**63
        return np.asarray(pc.if_else(fits, texts, str(2**63 - 1)).cast(pa.int64()))
    return np.asarray(texts.cast(pa.float64()))


def _orders_shown(parts: DateParts) -> list[str]:
    if "first" not in parts.words:
        return []
    first, other = parts.number("first"), parts.number("other")
    shown = {"dmy": (first > 12) & (first <= 31) & (other <= 12), "mdy": (other > 12) & (other <= 31) & (first <= 12)}
    return [order for order, rows in shown.items() if rows.any() and (order == "mdy" or not _may_lead_with_year(parts))]


def _may_lead_with_year(parts: DateParts) -> bool:
    """Tell whether the first number may be the year, as in 14/05/26."""
    return len(parts.words["year"]) == 2 and parts.words["divider"] != b"."


def _month_and_day(parts: DateParts, conventions: Conventions) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """Return the months and days, and flags for the dates that can be read in two ways."""
    first, other = parts.number("first"), parts.number("other")
    given = conventions.settings.time_format
    orders = {given} if given in ("dmy", "mdy") else conventions.date_orders
    if not orders and parts.words["divider"] == b".":
        orders = {"dmy"}
        conventions.date_orders |= orders if conventions.learns else set()
    if len(orders) == 1:
        month, day = (other, first) if "dmy" in orders else (first, other)
        return month, day, np.zeros(first.size, np.bool_)
    month, day = np.minimum(first, other), np.maximum(first, other)
    unsure = (other <= 12) & ((first <= 12) & (first != other) | _may_lead_with_year(parts)) | (len(orders) > 1)
    return month, day, unsure & (month >= 1) & (day <= 31)


def utc_offsets(values: pa.Array) -> pa.Array | None:
    """Return the minutes by which each time was written ahead of UTC, with null for 0; or None if all are null."""
    if pa.types.is_timestamp(values.type) and values.type.tz not in (None, "UTC"):
        minutes = np.asarray(
            pc.minutes_between(values.cast(pa.timestamp(values.type.unit)), pc.local_timestamp(values)).fill_null(0)
        )
    elif (
        pa.types.is_string(values.type) or pa.types.is_large_string(values.type) or pa.types.is_dictionary(values.type)
    ):
        minutes = _offsets_at_ends(as_strings(values))
    else:
        return None
    return pa.array(minutes.astype(np.float32), mask=minutes == 0) if minutes.any() else None


def _offsets_at_ends(texts: pa.Array) -> Ints:
    """Read +05:30, +0530 or :00+05 from the last bytes of each text. The year that ends 14-05-2026 is too large."""
    data, bounds = buffers_of(texts)
    minutes = np.zeros(len(texts), np.int64)
    if not data.size or (data.take(bounds[1:] - 1, mode="clip") == ord("Z")).all():
        return minutes
    is_long = np.diff(bounds) > 10
    for length in 6, 5, 3:
        signs = data.take(bounds[1:] - length, mode="clip")
        if not (rows := np.flatnonzero(((signs == ord("+")) | (signs == ord("-"))) & is_long)).size:
            continue
        digits = [data.take(bounds[1:][rows] - back) - ord("0") for back in range(length + 3, 0, -1)]
        hours, rest = digits[4:6], digits[-2:] if length > 3 else []
        marks = {6: digits[-3], 3: digits[0]}
        is_offset = np.logical_and.reduce([digit <= 9 for digit in (*hours, *rest)])
        is_offset &= marks[length] == ord(":") - ord("0") if length in marks else True
        size = sum(
            digit.astype(np.int64) * unit for digit, unit in zip((*hours, *rest), (600, 60, 10, 1), strict=False)
        )
        minutes[rows] += np.where(is_offset & (size <= 14 * 60), np.where(signs[rows] == ord("-"), -size, size), 0)
    return minutes
