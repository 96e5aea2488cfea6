"""Texts by their layout, which is how those that Arrow cannot convert are read."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.cells.arrays import Bytes, buffers_of, content, strings
from trodden.core.arrays import Ints, Mask

_EMPTY_WORDS = frozenset((b"", b"-", b"--", b"na", b"n/a", b"#n/a", b"nan", b"nat", b"null", b"none", b"\\n"))
"""What spreadsheets and databases write for a missing number or time."""
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_LONGEST_LAYOUT = 80


class Layouts:
    """Texts grouped by their layout: the text in lower case, with each digit as 0.

    A column has few layouts, so a regular expression can look at each, and NumPy does the work for each row.
    """

    def __init__(self, texts: pa.Array) -> None:
        self._texts = pc.utf8_trim_whitespace(texts.fill_null("") if texts.null_count else texts)
        _, offsets = buffers_of(self._texts)
        encoded = strings(content(self._texts).translate(_DIGITS_TO_ZERO).lower(), offsets).dictionary_encode()
        self._layouts: list[bytes] = encoded.dictionary.cast(pa.binary()).to_pylist()
        self._codes = encoded.indices.to_numpy()
        self.filled: Mask = np.array([layout not in _EMPTY_WORDS for layout in self._layouts], np.bool_)[self._codes]

    def __iter__(self) -> Iterator[tuple[bytes, Ints]]:
        """Each layout that might be a number or a time, with its rows."""
        order = np.argsort(self._codes.astype(np.min_scalar_type(len(self._layouts))), kind="stable")
        starts = [0, *np.bincount(self._codes).cumsum().tolist()]
        for code, layout in enumerate(self._layouts):
            if b"0" in layout and len(layout) <= _LONGEST_LAYOUT:
                yield layout, order[starts[code] : starts[code + 1]]

    def letters(self, rows: Ints) -> Bytes:
        """The bytes of rows that share a layout, as a matrix."""
        texts = self._texts if rows.size == len(self._texts) else self._texts.take(rows)
        return np.frombuffer(content(texts), np.uint8).reshape(rows.size, -1)
