"""The columns that the rows of every kind's views are made of: ids, times, quantiles and lists.

An id is a letter for the view, and 50 bits of a hash of what the row is, in base 32. It depends on the row alone, and
never on the codes of texts, so it is the same in every process.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Codes, Columns, Floats, Ints, Mask, starts_of
from trodden.core.errors import UsageError
from trodden.core.options.common import Query
from trodden.core.times import MINUTE, SECOND
from trodden.core.window.time_range import clock_times

QUANTILES = {"min": 0.0, "p10": 0.1, "median": 0.5, "p90": 0.9, "max": 1.0}
_DIGITS = np.frombuffer(b"0123456789abcdefghjkmnpqrstvwxyz", np.uint8)
_LENGTH = 10


def id_texts(prefix: str, hashes: Ints) -> pa.Array:
    letters = np.full((hashes.size, 1 + _LENGTH), ord(prefix), np.uint8)
    for digit in range(_LENGTH):
        letters[:, 1 + digit] = _DIGITS[hashes >> 5 * digit & 31]
    return pa.array(letters.view(f"S{1 + _LENGTH}").reshape(-1), pa.binary()).cast(pa.string())


def row_with_id(prefix: str, hashes: Ints, text: str) -> int:
    """Return the first row whose hash makes this id, or -1."""
    if not is_id(prefix, text):
        return -1
    wanted = sum(_DIGITS.tolist().index(letter) << 5 * digit for digit, letter in enumerate(text[1:].encode()))
    rows = np.flatnonzero(hashes & 32**_LENGTH - 1 == wanted)
    return int(rows[0]) if rows.size else -1


def is_id(prefix: str, text: str) -> bool:
    return len(text) == 1 + _LENGTH and text[0] == prefix and set(text[1:].encode()) <= set(_DIGITS.tolist())


def hashed_texts(texts: Iterable[bytes]) -> Ints:
    return np.frombuffer(b"".join(blake2b(text, digest_size=8).digest() for text in texts), "<i8").copy()


def no_such_row(rows: str, query: Query) -> UsageError:
    return UsageError(f"none of the {rows} has the id {query.behind!r:.80}; give the options of the answer it is from")


def nullable(values: Floats) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))


def texts_at(texts: pa.Array, numbers: Ints | Codes) -> pa.Array:
    """Look texts up, with null for -1."""
    return texts.take(pa.array(numbers, mask=numbers < 0))


def lists(lengths: Ints, values: pa.Array, missing: Mask | None = None) -> pa.Array:
    mask = None if missing is None else pa.array(missing)
    return pa.ListArray.from_arrays(starts_of(lengths).astype(np.int32), values, mask=mask)


def quantile_columns(values: Floats, names: Iterable[str] = tuple(QUANTILES)) -> pa.Array:
    return pa.StructArray.from_arrays(list(map(nullable, values.T)), list(names))


def offset_text(minutes: int) -> str:
    """Write an offset from UTC, such as -05:00, or nothing for none."""
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else ""


def clock_texts(events: Columns, query: Query) -> pa.Array:
    """Write times to the second in ISO 8601, as the query's clock shows them."""
    local = clock_times(events, query)
    offsets, numbers = np.unique((local - events["time"]) // MINUTE, return_inverse=True)
    zones = [offset_text(minutes) or "Z" for minutes in offsets.tolist()]
    seconds = pa.array((events["time"] + offsets[numbers] * MINUTE) // SECOND, pa.timestamp("s"))
    texts = pc.binary_replace_slice(seconds.cast(pa.string()), 10, 11, "T")
    return pc.binary_join_element_wise(texts, pa.array(zones, pa.string()).take(numbers), "")
