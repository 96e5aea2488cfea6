"""The quick way for messages that are each an array of objects, all with the same keys: no dict is made for a row."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec

from trodden.connectors.geojson import Record
from trodden.connectors.limits import MIB
from trodden.connectors.records import JSON, are_plain

_MOST_KEYS, _MOST_KEY_LETTERS = 64, 4096
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])


class UniformRows:
    def __init__(self, keys: tuple[str, ...], arrays: list[list[Any]], extras: Sequence[dict[str, str]]) -> None:
        self.counts = list(map(len, arrays))
        self._keys, self._rows, self._extras = keys, list(chain.from_iterable(arrays)), extras

    def record(self, row: int, message: int) -> Record:
        return dict(zip(self._keys, msgspec.structs.astuple(self._rows[row]), strict=True)) | self._extras[message]

    def column(self, name: str) -> list[Any]:
        if name not in self._extras[0]:
            return list(map(attrgetter(f"key{self._keys.index(name)}"), self._rows))
        values: list[str] = []
        for extra, count in zip(self._extras, self.counts, strict=True):
            values += [extra[name]] * count
        return values


def uniform_rows(payloads: Sequence[bytes], extras: Sequence[dict[str, str]]) -> UniformRows | None:
    """`extras` has the fields that each message's topic adds. None if the messages are in any way irregular."""
    if max(map(len, payloads)) > MIB or len(set(map(tuple, extras))) > 1:
        return None
    try:
        first = JSON.decode(_ELEMENTS.decode(payloads[0])[0])
        if not are_plain([first], None) or not 0 < len(first) <= _MOST_KEYS or sum(map(len, first)) > _MOST_KEY_LETTERS:
            return None
        return UniformRows(keys := tuple(first), list(map(_decoder_for(keys).decode, payloads)), extras)
    except (ValueError, IndexError, RecursionError):
        return None


@lru_cache(256)
def _decoder_for(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    names = {f"key{number}": key for number, key in enumerate(keys)}
    row = msgspec.defstruct("Row", list(names), rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(list[row])  # type: ignore[valid-type]
