"""The quick way for texts that are nearly all plain numbers or times."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.cells.arrays import Read, any_of, buffers_of, scalar
from trodden.connectors.cells.spelling import Undecided
from trodden.core.arrays import Mask

_IS_PLAIN_END = np.isin(np.arange(256), list(b"0123456789Z"))


def end_plainly(texts: pa.Array) -> Mask:
    """Which texts end as a number or an ISO time does, and a word for a missing value does not."""
    data, bounds = buffers_of(texts)
    are_filled: Mask = bounds[1:] > bounds[:-1]
    return are_filled & _IS_PLAIN_END.take(data.take(bounds[1:] - 1)) if data.size else are_filled


def read_by_cast(texts: pa.Array, are_plain: Mask, plain_type: pa.DataType, read: Callable[[pa.Array], Read]) -> Read:
    """Let Arrow convert the plain texts, if it can, so that `read` has only the odd ones to spell out."""
    count = np.count_nonzero(are_plain)
    if count * 2 <= len(texts):  # so few say nothing of the column
        return read(texts)
    are_all = count == len(texts)
    try:
        plain = (texts if are_all else pc.if_else(are_plain, texts, scalar(None))).cast(plain_type)
    except pa.ArrowInvalid:
        return read(texts)
    values, bad = read(plain)
    if are_all:
        return values, bad
    odd = np.flatnonzero(~are_plain)
    try:
        odd_values, odd_bad = read(texts.take(odd))
    except Undecided as doubt:
        raise Undecided(int(odd[doubt.row]), str(doubt)) from None
    bad = np.zeros(len(texts), np.bool_) if bad is None else bad
    bad[odd] = False if odd_bad is None else odd_bad
    return pc.replace_with_mask(values, ~are_plain, odd_values), any_of(bad)
