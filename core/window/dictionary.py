"""Dictionary encoding: each text of a column is held once, and rows hold its int32 code, or -1 for no text.

Codes depend on the order of arrival, so only `Names.ranks` may be used to sort.

Invariant: a code keeps its text for as long as any snapshot uses it. A sweep frees unused codes in a new list, and
earlier snapshots keep the earlier one.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, count, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.jit import kernel
from trodden.core.matching import as_numbers


def encoded(column: pa.Array) -> tuple[Codes, pa.Array]:
    """Encode one string or dictionary column on its own. Returns the rows' codes, and the text of each code."""
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    indices = column.indices.cast(pa.int32())
    return (indices.fill_null(-1) if indices.null_count else indices).to_numpy(), column.dictionary


def recoded(codes: Codes, new: Codes) -> Codes:
    """Replace each code by its entry in `new`. -1 stays."""
    return np.append(new, np.int32(-1)).take(codes)


class Names:
    """What the codes of one column mean in one snapshot. A code that it doesn't use may get a new text later."""

    def __init__(self, texts: Sequence[str | None] = (), codes: Mapping[str | None, int] | None = None) -> None:
        self._codes = codes
        self._texts = texts
        self._size = len(texts)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, code: int) -> str:
        return self._texts[code] or ""

    def as_list(self) -> list[str | None]:
        return list(self._texts[: self._size])

    @cached_property
    def texts(self) -> pa.Array:
        return pa.array(self._texts[: self._size], pa.string())

    @cached_property
    def ranks(self) -> Codes:
        """Each code's rank among the texts in code point order."""
        ranks = np.empty(self._size, np.int32)
        ranks[pc.sort_indices(self.texts).to_numpy()] = np.arange(self._size)
        return ranks

    @cached_property
    def natural_order(self) -> Ints:
        """The codes in the order that people expect: numbers first and by value, and then other texts."""
        return np.lexsort((self.ranks, as_numbers(self.texts)))

    def code_of(self, text: str) -> int:
        """Return the text's code, or -1."""
        if self._codes is not None:  # the dictionary's own, which may have grown since
            return code if (code := self._codes.get(text, -1)) < self._size else -1
        return int(pc.index(self.texts, text).as_py())


class Dictionary:
    """The codes of one column, kept the same from batch to batch."""

    def __init__(self, texts: Sequence[str | None] = ()) -> None:
        """Start with the text of each code, and None for a free one."""
        self._start_with(list(texts))

    def _start_with(self, texts: list[str | None]) -> None:
        self._texts = texts
        # An unknown text takes the next code as it is looked up, so that a batch needs one pass over the hash table.
        unused = chain([code for code, text in enumerate(texts) if text is None], count(len(texts)))
        self._codes = defaultdict(unused.__next__, zip(texts, count()))
        self._codes[None] = -1
        self._swept_size = len(self._codes)
        self.names = Names(self._texts, self._codes)

    def encode(self, column: pa.Array) -> Codes:
        """Return the codes of a string or dictionary column, with -1 for nulls."""
        (rows, meanings), known = encoded(column), len(self._codes)
        texts = meanings.to_numpy(zero_copy_only=False).tolist()  # several times as fast as to_pylist
        codes = np.fromiter(map(self._codes.__getitem__, texts), np.int32, len(texts))
        if new := list(islice(reversed(self._codes), len(self._codes) - known)):  # the newest first
            while new and (code := self._codes[new[-1]]) < len(self._texts):
                self._texts[code] = new.pop()
            self._texts.extend(reversed(new))
            self.names = Names(self._texts, self._codes)
        return recoded(rows, codes)

    @property
    def needs_sweep(self) -> bool:
        return len(self._codes) > 2 * self._swept_size + 1000

    def sweep(self, used: Mask) -> None:
        """Free the unused codes. Earlier snapshots keep the earlier list."""
        self._start_with([text if keep else None for text, keep in zip(self._texts, used.tolist(), strict=True)])


class Dictionaries(dict[str, Dictionary]):
    """A dictionary for each text column, made on first use."""

    def __missing__(self, column: str) -> Dictionary:
        return self.setdefault(column, Dictionary())

    def encode(self, column: str, texts: pa.Array) -> Codes:
        return self[column].encode(texts)

    def names(self) -> dict[str, Names]:
        return {column: dictionary.names for column, dictionary in self.items()}


def supports_in(codes: Codes, starts: Ints, alphabet: int) -> Ints:
    """Return the support of each code below `alphabet`: how many of the runs, such as trips or sessions, hold it."""
    supports = np.zeros(alphabet, np.int64)
    _count_runs(codes, starts, np.full(alphabet, -1), supports)
    return supports


@kernel
def _count_runs(codes: Codes, starts: Ints, latest: Ints, supports: Ints) -> None:
    for run in range(starts.size - 1):
        for code in codes[starts[run] : starts[run + 1]]:
            supports[code] += latest[code] != run
            latest[code] = run
