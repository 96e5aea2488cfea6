"""Reading the plain CSV rows that tracking servers and loggers write, in one pass and three times as fast as Arrow.

Arrow first copies each cell, and then converts the copies; that is most of the time of mining a large file. This
kernel converts while it scans, but knows only the plainest spellings: no quotes, no empty number or time, decimals of
up to 15 digits, and times as Unix numbers or in ISO form with no offset.

Layout: the result has a row of int64 for each column that is read, holding a double's bits, a time, or a text's code.
Texts are coded through an open-addressing hash table, and each distinct one is kept as its span in the data.

Invariant: it gives exactly the values that Arrow would, or gives up on the whole block, which Arrow then reads.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trodden.connectors.parsing.columns import coded, strings
from trodden.core.arrays import Codes, Ints
from trodden.core.jit import inline, kernel, unsigned, widened
from trodden.core.times import DAY, SECOND

Letters = NDArray[np.uint8]

_UNUSED, _TEXT, _DECIMAL, _WHOLE, _LOCAL_TIME, _UTC_TIME = range(6)
_FORMS = {
    pa.dictionary(pa.int32(), pa.string()): _TEXT,
    pa.float64(): _DECIMAL,
    pa.int64(): _WHOLE,
    pa.timestamp("us"): _LOCAL_TIME,
    pa.timestamp("us", "UTC"): _UTC_TIME,
}
_LINE_FEED, _RETURN, _QUOTE, _MINUS, _POINT, _ZERO, _COLON, _SPACE, _T, _Z = b'\n\r"-.0: TZ'
_POWERS = 10.0 ** np.arange(16)
_DAYS_BEFORE_MONTH = np.array([0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365])
_LONGEST_PROBE = 64  # texts that were made to collide must not cost quadratic time


def read_plain_rows(
    data: bytes, rows: int, separator: str, names: Sequence[str], types: Mapping[str, pa.DataType]
) -> pa.Table | None:
    """Read lines that each end in a line feed, keeping the columns in `types`. Return None if any is not plain."""
    if not (types.keys() <= set(names) and all(type in _FORMS for type in types.values()) and data.endswith(b"\n")):
        return None
    used = [name for name in names if name in types]
    forms = np.array([_FORMS[types[name]] if name in types else _UNUSED for name in names])
    values, counts = np.empty((len(used), rows), np.int64), np.zeros(len(used), np.int64)
    spans = np.empty((len(used), 2 * rows), np.int32)
    slots = np.zeros((len(used), 2 ** (2 * rows).bit_length()), np.int32)
    if not _scan(np.frombuffer(data, np.uint8), ord(separator), forms, values, slots, spans, counts):
        return None
    columns = {}
    for name, own, ends, count in zip(used, values, spans, counts, strict=True):
        if _FORMS[types[name]] == _TEXT:  # every second string lies between two texts
            columns[name] = coded(own.astype(np.int32), strings(data, ends[: 2 * count]).take(2 * np.arange(count)))
        else:
            columns[name] = pa.array(own).view(types[name])
    return pa.table(columns)


@kernel
def _scan(data: Letters, separator: int, forms: Ints, values: Ints, slots: Codes, spans: Codes, counts: Ints) -> bool:
    """Each reader of a cell returns where it ends, or -1. The data's last line feed stops them all."""
    at, doubles = widened(0), values.view(np.float64)
    for row in range(values.shape[1]):
        out = widened(0)
        for column in range(forms.size):
            form, start = forms[column], at
            if form <= _TEXT:
                at, digest = _text(data, at, separator)
                if form == _TEXT and at >= 0:
                    values[out, row] = _code(data, start, at, digest, slots, spans, counts, out)
                    at = at if values[out, row] >= 0 else -1
            elif form == _DECIMAL:
                at, doubles[out, row] = _decimal(data, at)
            elif form == _WHOLE:
                at, values[out, row] = _digits(data, at, widened(0))
                at = at if 0 < at - start <= 18 else -1
            else:
                at, values[out, row] = _time(data, at, form == _UTC_TIME)
            if at < 0:
                return False
            if column < forms.size - 1:
                if data[unsigned(at)] != separator:
                    return False
            else:
                at += data[unsigned(at)] == _RETURN
                if data[unsigned(at)] != _LINE_FEED:
                    return False
            at, out = at + 1, out + (form != _UNUSED)
    return at == data.size


@inline
def _text(data: Letters, at: int, separator: int) -> tuple[int, int]:
    """Also return the text's FNV-1a hash."""
    digest, letter = 2166136261, widened(data[unsigned(at)])
    while letter != separator and (letter > _QUOTE or letter not in (_LINE_FEED, _RETURN, _QUOTE)):
        digest = (digest ^ letter) * 16777619 & 0xFFFFFFFF
        at += 1
        letter = widened(data[unsigned(at)])
    return at, digest


@inline
def _code(data: Letters, start: int, end: int, digest: int, slots: Codes, spans: Codes, counts: Ints, out: int) -> int:
    """Return the code of a text, a new one if need be. A slot holds a code plus 1, or 0 while it is free."""
    for probe in range(_LONGEST_PROBE):
        slot = unsigned((digest + (digest >> 16) + probe) & slots.shape[1] - 1)
        code = slots[out, slot] - 1
        if code < 0:
            code = counts[out]
            slots[out, slot], counts[out] = code + 1, code + 1
            spans[out, 2 * code], spans[out, 2 * code + 1] = start, end
            return widened(code)
        known, at = widened(spans[out, unsigned(2 * code)]), start
        if spans[out, unsigned(2 * code + 1)] - known == end - start:
            while at < end and data[unsigned(at)] == data[unsigned(known + at - start)]:
                at += 1
            if at == end:
                return widened(code)
    return -1


@inline
def _digits(data: Letters, at: int, value: int) -> tuple[int, int]:
    """Append the digits from here on to a value, which is garbage if they are too many."""
    digit = widened(data[unsigned(at)]) - _ZERO
    while digit & 255 <= 9:
        value, at = value * 10 + digit, at + 1
        digit = widened(data[unsigned(at)]) - _ZERO
    return at, value


@inline
def _decimal(data: Letters, at: int) -> tuple[int, float]:
    """Up to 15 digits are exact in a double, and so is their power of ten; one division then rounds correctly."""
    is_negative = data[unsigned(at)] == _MINUS
    start = at + is_negative
    point, value = _digits(data, start, widened(0))
    end, decimals = point, 0
    if data[unsigned(point)] == _POINT:
        end, value = _digits(data, point + 1, value)
        decimals = end - point - 1
    if point == start or point - start + decimals > 15:
        return -1, 0.0
    return end, (-1.0 if is_negative else 1.0) * (value / _POWERS[unsigned(decimals)])


@inline
def _time(data: Letters, at: int, is_utc: bool) -> tuple[int, int]:
    """Read 2026-05-14T08:00:00, with up to six decimals, as microseconds."""
    if at + 19 >= data.size:
        return -1, 0
    century, year, month, day = _pair(data, at), _pair(data, at + 2), _pair(data, at + 5), _pair(data, at + 8)
    hour, minute, second = _pair(data, at + 11), _pair(data, at + 14), _pair(data, at + 17)
    are_marks_right = (data[unsigned(at + 4)] == _MINUS) & (data[unsigned(at + 7)] == _MINUS)
    are_marks_right &= (data[unsigned(at + 13)] == _COLON) & (data[unsigned(at + 16)] == _COLON)
    are_marks_right &= (data[unsigned(at + 10)] == _T) | (data[unsigned(at + 10)] == _SPACE)
    is_clock = (year < 100) & (hour < 24) & (minute < 60) & (second < 60)
    year += 100 * century
    # In these years, every fourth is a leap year.
    if not (are_marks_right and is_clock and 1901 <= year <= 2099 and 1 <= month <= 12):
        return -1, 0
    is_leap, before = year & 3 == 0, _DAYS_BEFORE_MONTH[unsigned(month - 1)]
    if not 1 <= day <= _DAYS_BEFORE_MONTH[unsigned(month)] - before + (is_leap & (month == 2)):
        return -1, 0
    days = (year - 1970) * 365 + (year - 1969 >> 2) + before + (is_leap & (month > 2)) + day - 1
    end, micros = at + 19, days * DAY + ((hour * 60 + minute) * 60 + second) * SECOND
    if data[unsigned(end)] == _POINT:
        end, fraction = _digits(data, at + 20, widened(0))
        if not 0 < end - at - 20 <= 6:
            return -1, 0
        micros += fraction * int(_POWERS[at + 26 - end])
    if is_utc and data[unsigned(end)] != _Z:
        return -1, 0
    return end + is_utc, micros


@inline
def _pair(data: Letters, at: int) -> int:
    """Read two digits, or return 100 if they are none."""
    tens, ones = widened(data[unsigned(at)]) - _ZERO & 255, widened(data[unsigned(at + 1)]) - _ZERO & 255
    return 10 * tens + ones if (tens <= 9) & (ones <= 9) else 100
