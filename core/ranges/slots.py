"""How a window holds readings: each one's intervals fill slots from 0, with their attributes' names as values.

Attribute names come from the data. As column names they could widen a window without end, or clash with its own.
A name is held without its letter case, and its spelling beside it where that differs.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count, takewhile

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Columns, Floats, Ints, Mask
from trodden.core.ranges.columns import bounds_of, common_columns
from trodden.core.runs import changes
from trodden.core.vocabulary import Names

_SPELLING = "spelling"


def into_slots(events: pa.Table) -> pa.Table:
    columns = common_columns(events)
    if bounds := bounds_of(events):
        spellings = sorted(bounds, key=str.casefold)
        names = [spelling.casefold() for spelling in spellings]
        is_plain = np.array([name == spelling for name, spelling in zip(names, spellings, strict=True)])
        for slot, (codes, empty, low, high) in enumerate(_packed([bounds[spelling] for spelling in spellings])):
            columns[f"low{slot}"], columns[f"high{slot}"] = low, high
            columns[f"name{slot}"] = pa.DictionaryArray.from_arrays(pa.array(codes, mask=empty), names)
            if not is_plain.all():
                spelled = pa.array(codes, mask=empty | is_plain[codes])
                columns[f"{_SPELLING}{slot}"] = pa.DictionaryArray.from_arrays(spelled, spellings)
    return pa.table(columns)


def _packed(bounds: list[tuple[Floats, Floats]]) -> Iterator[tuple[Ints, Mask, Floats, Floats]]:
    """For each slot: which of the attributes fills it, where none does, and the lows and highs."""
    lows, highs = (np.array(ends) for ends in zip(*bounds, strict=True))
    missing = np.isnan(lows) & np.isnan(highs)
    if not missing.any():
        return zip(np.indices(missing.shape)[0], missing, lows, highs, strict=True)
    order = np.argsort(missing, axis=0, kind="stable")[: (~missing).sum(axis=0).max()]
    return zip(order, *(np.take_along_axis(part, order, axis=0) for part in (missing, lows, highs)), strict=True)


def without_spellings(events: Columns) -> Columns:
    return {column: values for column, values in events.items() if not column.startswith(_SPELLING)}


def new_readings(events: Columns, owners: Ints) -> Mask:
    """Flag the sorted events that differ from the one before in more than spelling."""
    is_new = changes(owners)
    rows = np.flatnonzero(~is_new)
    for values in without_spellings(events).values():
        own, earlier = values[rows], values[rows - 1]
        is_new[rows] |= (own != earlier) & ~(np.isnan(own) & np.isnan(earlier))
    return is_new


def names_ever_held(vocabularies: Mapping[str, Names]) -> set[str]:
    slots = (names for column, names in vocabularies.items() if column.startswith("name"))
    return {names[code] for names in slots for code in range(len(names))}


class Slots:
    """Some readings of a snapshot, by attribute."""

    def __init__(self, readings: Columns, vocabularies: Mapping[str, Names]) -> None:
        self._readings = readings
        self._places: list[tuple[str, int, int]] = []
        self.count = readings["time"].size
        self.spellings = Counter[str]()
        """How many of the readings have each."""
        for slot in takewhile(lambda slot: f"name{slot}" in readings, count()):
            for code, name, holders in _tallied(readings[f"name{slot}"], vocabularies[f"name{slot}"]):
                self._places.append((name, slot, code))
                self.spellings[name] += holders
            if (column := f"{_SPELLING}{slot}") in readings:
                for _, spelling, holders in _tallied(readings[column], vocabularies[column]):
                    self.spellings.update({spelling: holders, spelling.casefold(): -holders})

    def bounds(self, attribute: str) -> tuple[Floats, Floats]:
        """Its lows and highs, NaN where missing."""
        lows, highs = np.full((2, self.count), np.nan)
        for name, slot, code in self._places:
            if name == attribute:
                here = self._readings[f"name{slot}"] == code
                np.copyto(lows, self._readings[f"low{slot}"], where=here)
                np.copyto(highs, self._readings[f"high{slot}"], where=here)
        return lows, highs


def _tallied(codes: Codes, names: Names) -> Iterator[tuple[int, str, int]]:
    """Each code that occurs, its text, and how often."""
    for code, holders in zip(*(part.tolist() for part in np.unique(codes, return_counts=True)), strict=True):
        if code >= 0:
            yield code, names[code], holders
