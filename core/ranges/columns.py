"""Which columns of an input are intervals, and how every form of one becomes `NAME_min` and `NAME_max`."""

import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Floats, Mask
from trodden.core.errors import UsageError
from trodden.core.events import DEVICE, SEQ, TIME, Field

MAX_ATTRIBUTES = 64
MAX_NAME = 200
MAX_BOUND = 1e100
COMMON_FIELDS = (TIME, DEVICE, SEQ)
_DEPTH = 2
"""How far into nested objects intervals are looked for."""

_BOUNDS, _PAIR, _TOLERANCE = ("_min", "_max"), ("[0]", "[1]"), ("", "_error")
_FORMS = (_BOUNDS, _PAIR, _TOLERANCE)
"""The suffixes of the two fields that give an attribute's interval."""
_SUFFIXES = {"error": "_error"}
_SUFFIXES |= dict.fromkeys(("min", "minimum", "low", "lower"), "_min")
_SUFFIXES |= dict.fromkeys(("max", "maximum", "high", "upper"), "_max")
_ROLE = f"(?P<role>{'|'.join(_SUFFIXES)})"
_SPELLINGS = (
    rf"(?:(?P<name>.+?)[ _.(-]+)?{_ROLE}\)?",
    rf"{_ROLE}[ _.-]+(?P<name>.+)",
    r"(?P<name>.+)(?P<role>min|max|(?-i:Error|Low|High))",
    r"(?P<role>min|max)(?P<name>.+)",
)
"""The first that fits counts: temp_min, min_temp, tempMin, minTemp."""
_TAKEN = {word for field in COMMON_FIELDS for word in (field.name, *field.synonyms)}


def interval_fields(columns: Mapping[str, object], mapped: Mapping[str, str]) -> list[Field]:
    """Two fields for each interval among these columns, or among the fields that the user has `mapped`."""
    columns = dict(_leaves(columns, _DEPTH))
    free = [column for column in columns if column not in mapped.values() and column not in mapped]
    parts: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for column in [*mapped, *free]:
        for name, suffix, path in _meanings_of(column, columns.get(mapped.get(column, column))):
            if suffix in _BOUNDS or name.casefold() not in _TAKEN:
                parts.setdefault((name.casefold(), suffix), []).append((name, mapped.get(column, column) + path))
    fields = []
    for key in dict.fromkeys(key for key, _ in parts):
        for form in _FORMS:
            if all((key, suffix) in parts for suffix in form):
                name = parts[key, form[0]][0][0]
                fields += [_only_field(name + suffix, parts[key, suffix]) for suffix in form]
    if len(fields) > 2 * MAX_ATTRIBUTES:
        raise UsageError(f"the input has {len(fields) // 2:,} intervals, and the limit is {MAX_ATTRIBUTES}")
    return list(dict.fromkeys(fields))


def _leaves(columns: Mapping[str, object], depth: int) -> Iterator[tuple[str, object]]:
    for column, sample in columns.items():
        if isinstance(sample, dict) and depth:
            yield from ((f"{column}.{path}", value) for path, value in _leaves(sample, depth - 1))
        else:
            yield column, sample


def _meanings_of(column: str, sample: object) -> Iterator[tuple[str, str, str]]:
    """What a column may be: an attribute's name, the suffix of a field, and the path from the column to its value."""
    text = column.strip()
    if not text or len(text) > MAX_NAME:
        return
    if isinstance(sample, list | tuple):
        if len(sample) == 2 and all(end is None or isinstance(end, int | float) for end in sample):
            yield from ((text, suffix, f".{index}") for index, suffix in enumerate(_PAIR))
        return
    yield text, "", ""
    for spelling in _SPELLINGS:
        if match := re.fullmatch(spelling, text, re.IGNORECASE | re.ASCII):
            yield match["name"] or "value", _SUFFIXES[match["role"].lower()], ""
            break


def _only_field(name: str, candidates: list[tuple[str, str]]) -> Field:
    sources = [source for _, source in candidates]
    if len(sources) > 1 and name not in sources:
        raise UsageError(f"both {sources[0]!r} and {sources[1]!r} could be {name}; choose one with fields")
    return Field(name, "number", source=name if name in sources else sources[0])


def intervals_among(fields: Collection[str]) -> list[tuple[str, tuple[str, str]]]:
    """The attribute and the form of each interval that these fields give."""
    return [
        (name, form)
        for form in _FORMS
        for name in sorted(field.removesuffix(form[1]) for field in fields if field.endswith(form[1]))
        if name + form[0] in fields
    ]


def common_columns(events: pa.Table) -> dict[str, pa.Array]:
    return {field.name: events[field.name] for field in COMMON_FIELDS if field.name in events.column_names}


def with_bounds(events: pa.Table) -> pa.Table:
    """The events with every interval as two bounds. Of two forms in one reading, the earlier in `_FORMS` counts."""
    columns = common_columns(events)
    for name, ends in bounds_of(events).items():
        columns |= {name + suffix: pa.array(end, mask=np.isnan(end)) for suffix, end in zip(_BOUNDS, ends, strict=True)}
    return pa.table(columns)


def without_letter_case(events: pa.Table) -> pa.Table:
    """One column for those whose names differ only in that; no row has a value in two of them."""
    columns: dict[str, pa.Array] = {}
    for name, column in zip(map(str.casefold, events.column_names), events.columns, strict=True):
        columns[name] = pc.coalesce(columns[name], column) if name in columns else column
    return pa.table(columns)


def bounds_of(events: pa.Table) -> dict[str, tuple[Floats, Floats]]:
    """Each attribute's lows and highs, NaN where missing."""
    bounds: dict[str, tuple[Floats, Floats]] = {}
    for name, form in intervals_among(events.column_names):
        low, high = (events[name + suffix].cast(pa.float64(), safe=False).to_numpy() for suffix in form)
        if form == _TOLERANCE:
            low, high = _around(low, high)
        if name in bounds:
            missing = np.isnan(bounds[name][0] + bounds[name][1])
            low, high = np.where(missing, low, bounds[name][0]), np.where(missing, high, bounds[name][1])
        bounds[name] = low, high
    return bounds


@np.errstate(all="ignore")
def _around(values: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """To 14 digits, so that 0.3 - 0.1 and 0.1 + 0.1 are one bound."""
    decimals = 14 - np.ceil(np.log10(np.abs(values) + np.abs(errors)))
    exact, scale = (decimals >= 0) & (decimals <= 22), 10.0**decimals
    low, high = (np.where(exact, np.rint(end * scale) / scale, end) for end in (values - errors, values + errors))
    return low, high


def faults_of(events: pa.Table) -> dict[str, Mask]:
    huge, reversed_ = np.zeros((2, events.num_rows), np.bool_)
    for low, high in bounds_of(events).values():
        huge |= (np.abs(low) > MAX_BOUND) | (np.abs(high) > MAX_BOUND)
        reversed_ |= low > high
    return {"out_of_range": huge, "low_above_high": reversed_}
