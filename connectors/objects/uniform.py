"""The quick way for JSON whose objects all have the same keys: no dict is made for a row."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from trodden.connectors.fields.plans import Planner
from trodden.connectors.objects.geojson import Record
from trodden.connectors.objects.records import are_plain
from trodden.core.arrays import Ints

_FIRST_OBJECT_BYTES = 8192
_MOST_KEYS = 128
_START = json.JSONDecoder()
"""Unlike msgspec, it can stop after one value."""
_SCALAR = str | int | float | bool | None


class UniformRecords:
    """Like a list of records, with whole columns at hand."""

    def __init__(self, keys: tuple[str, ...], by_text: list[list[Any]], extras: Sequence[Mapping[str, str]]) -> None:
        self._keys, self._extras = keys, extras
        self._rows = by_text[0] if len(by_text) == 1 else list(chain.from_iterable(by_text))
        self.counts = list(map(len, by_text))
        self.texts: Ints = np.arange(len(by_text)).repeat(self.counts)
        """The number of each record's text."""

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> Record:
        values = msgspec.structs.astuple(self._rows[row])
        return {**dict(zip(self._keys, values, strict=True)), **self._extras[self.texts[row]]}

    def column(self, name: str) -> pa.Array | list[Any]:
        if name in self._extras[0]:
            return pa.array([extra[name] for extra in self._extras], pa.string()).take(self.texts)
        return list(map(attrgetter(f"key{self._keys.index(name)}"), self._rows))


def uniform_records(
    texts: Sequence[bytes], planner: Planner, extras: Sequence[Mapping[str, str]] = ({},)
) -> UniformRecords | None:
    """The records, if the texts are all arrays of such objects, or all one or more of them on their own.

    `extras` has the fields to add to the records of each text.
    """
    if planner.settings.records or len(set(map(tuple, extras))) != 1:
        return None
    try:
        start = texts[0][:_FIRST_OBJECT_BYTES].decode(errors="replace").lstrip()
        first, _ = _START.raw_decode(start.removeprefix("[").lstrip())
        if not are_plain([first], None) or not 0 < len(first) <= _MOST_KEYS:
            return None
        keys = tuple(first)
        # Open fields depend on what lists and objects hold, so with those, equal keys do not mean one plan.
        decode = _decoder_for(keys, _SCALAR if planner.has_open_fields else Any, in_array=start[0] == "[")
        return UniformRecords(keys, list(map(decode, texts)), extras)
    except (ValueError, RecursionError):
        return None


@lru_cache(256)
def _decoder_for(keys: tuple[str, ...], value_type: Any, *, in_array: bool) -> Callable[[bytes], list[Any]]:
    names = {f"key{number}": key for number, key in enumerate(keys)}
    fields = [(name, value_type) for name in names]
    row: Any = msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(list[row]).decode if in_array else msgspec.json.Decoder(row).decode_lines
