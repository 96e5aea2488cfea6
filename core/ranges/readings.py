"""The readings in a query's time range, with equal ones held once. A standing query keeps them current."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.crew import Crew
from trodden.core.errors import UsageError
from trodden.core.query import Settings
from trodden.core.ranges.columns import MAX_ATTRIBUTES
from trodden.core.ranges.keys import counted
from trodden.core.ranges.options import RangeQuery
from trodden.core.ranges.slots import Slots
from trodden.core.snapshot import Snapshot
from trodden.core.turnover import in_range

NARROWEST = 1e-150

Spans = NDArray[np.complex128]
"""Intervals, with the low as the real part and the high as the imaginary. 0 stands for none."""


class Attribute(NamedTuple):
    spans: Spans
    """Distinct, in no order."""
    codes: Codes
    """Which of them each row has."""

    @staticmethod
    def of(lows: Floats, highs: Floats) -> Attribute:
        spans = np.empty(lows.size, np.complex128)
        spans.real, spans.imag = lows, highs
        spans[~(highs - lows > NARROWEST)] = 0
        return Attribute._numbering(spans)

    @staticmethod
    def concat(parts: Sequence[Attribute]) -> Attribute:
        spans, codes = Attribute._numbering(np.concatenate([part.spans for part in parts]))
        own_codes = np.split(codes, np.cumsum([part.spans.size for part in parts])[:-1])
        return Attribute(spans, np.concatenate([own.take(p.codes) for own, p in zip(own_codes, parts, strict=True)]))

    @staticmethod
    def _numbering(spans: Spans) -> Attribute:
        encoded = pa.Array.from_buffers(pa.binary(16), spans.size, [None, pa.py_buffer(spans)]).dictionary_encode()
        distinct = np.frombuffer(encoded.dictionary.buffers()[1], np.complex128, len(encoded.dictionary))
        return Attribute(distinct, encoded.indices.to_numpy())

    def with_rows(self, codes: Codes) -> Attribute:
        """Without the intervals that these rows lack, since every interval adds bounds."""
        used = np.bincount(codes, minlength=self.spans.size) > 0
        if used.all():
            return Attribute(self.spans, codes)
        return Attribute(self.spans[used], (np.cumsum(used, dtype=np.int32) - 1).take(codes))


class Readings(NamedTuple):
    attributes: dict[str, Attribute]
    """Those that the query mines, by their names without letter case."""
    repeats: Ints
    """For each row, how many readings it stands for."""
    spellings: Counter[str]
    """Of all attributes, with the readings that have each."""

    @staticmethod
    def none() -> Readings:
        return Readings({}, np.zeros(0, np.int64), Counter())

    @staticmethod
    def of(snapshot: Snapshot[Settings], query: RangeQuery, crew: Crew) -> Readings:
        parts = in_range(snapshot.unit_parts(crew), query)
        came = crew.map(lambda units: Slots(units.columns, snapshot.vocabularies), parts)
        return Readings.none().after([], came, query, crew)

    @property
    def number(self) -> int:
        return int(self.repeats.sum())

    @property
    def names(self) -> dict[str, str]:
        """How each attribute is shown: of several spellings, the last in code point order."""
        return {spelling.casefold(): spelling for spelling in sorted(self.spellings)}

    def column(self, name: str) -> Attribute:
        """Also of an attribute that no reading has."""
        return self.attributes.get(name) or Attribute(np.zeros(1, np.complex128), np.zeros(self.repeats.size, np.int32))

    def after(self, went: Sequence[Slots], came: Sequence[Slots], query: RangeQuery, crew: Crew) -> Readings:
        spellings = self.spellings.copy()
        for slots in went:
            spellings.subtract(slots.spellings)
        for slots in came:
            spellings.update(slots.spellings)
        names = sorted({spelling.casefold() for spelling in +spellings if query.mines(spelling)})
        if len(names) > MAX_ATTRIBUTES:
            raise UsageError(
                f"the readings have {len(names):,} attributes; choose up to {MAX_ATTRIBUTES} with attributes"
            )

        def extended(name: str) -> Attribute:
            parts = [_stepped(*slots.bounds(name), query.step_of(name)) for slots in (*went, *came)]
            return Attribute.concat([self.column(name), *parts])

        columns = crew.map(extended, names)
        signs = np.repeat(np.array([-1, 1], np.int8), [sum(slots.count for slots in side) for side in (went, came)])
        repeats = np.concatenate([self.repeats, signs])
        codes, repeats = counted([part.codes for part in columns], repeats)
        attributes = {name: part.with_rows(own) for name, part, own in zip(names, columns, codes, strict=True)}
        return Readings(attributes, repeats, +spellings)


def _stepped(lows: Floats, highs: Floats, step: Fraction | None) -> Attribute:
    return Attribute.of(*rounded_outward(lows, highs, step)) if step else Attribute.of(lows, highs)


def rounded_outward(low: Floats, high: Floats, step: Fraction) -> tuple[Floats, Floats]:
    def down(values: Floats) -> Floats:
        # Dividing last gives the float nearest to the decimal, so a bound on the grid stays where it is.
        nearest = np.rint(values / float(step))
        nearest -= nearest * float(step.numerator) / float(step.denominator) > values
        return nearest * float(step.numerator) / float(step.denominator)

    return down(low) + 0.0, 0.0 - down(-high)
