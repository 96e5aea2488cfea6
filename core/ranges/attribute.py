"""One attribute of some readings: its distinct intervals, and which of them each reading has."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Floats

NARROWEST = 1e-150

Spans = NDArray[np.complex128]
"""Intervals, with the low as the real part and the high as the imaginary. 0 stands for none."""


class Attribute(NamedTuple):
    spans: Spans
    """Distinct, in no order."""
    codes: Codes
    """Which of them each row has."""

    @staticmethod
    def of(lows: Floats, highs: Floats, step: Fraction | None = None) -> Attribute:
        if step:
            lows, highs = rounded_outward(lows, highs, step)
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


def rounded_outward(low: Floats, high: Floats, step: Fraction) -> tuple[Floats, Floats]:
    def down(values: Floats) -> Floats:
        # Dividing last gives the float nearest to the decimal, so a bound on the grid stays where it is.
        nearest = np.rint(values / float(step))
        nearest -= nearest * float(step.numerator) / float(step.denominator) > values
        return nearest * float(step.numerator) / float(step.denominator)

    return down(low) + 0.0, 0.0 - down(-high)
