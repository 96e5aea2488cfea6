"""Ids, items and other texts."""

from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.cells.arrays import DAMAGED, Read, any_of, as_strings, content, flags, lengths_of, only
from trodden.connectors.limits import MAX_TEXT_BYTES

_PADDING = pc.TrimOptions(" \t\r\n\0\xa0\u200b\u3000\ufeff")


def read_texts(cells: pa.Array) -> Read:
    """A dictionary of the trimmed texts. The work is done once for each distinct one."""
    if not pa.types.is_dictionary(cells.type):
        cells = (cells if pa.types.is_floating(cells.type) else as_strings(cells)).dictionary_encode()
    trimmed = pc.utf8_trim(as_strings(cells.dictionary), options=_PADDING)
    if is_wide := len(trimmed) and not content(trimmed).isascii():  # é and a space each have two encodings
        composed = [text and normalize("NFC", text).replace("\xa0", " ") for text in trimmed.to_pylist()]
        trimmed = pa.array(composed, pa.string())
    lengths = lengths_of(trimmed)
    bad = lengths > MAX_TEXT_BYTES
    if is_wide:
        bad |= flags(pc.match_substring(trimmed, DAMAGED))
    usable = (lengths > 0) & ~bad
    if usable.all() and trimmed.equals(cells.dictionary) and cells.type.index_type == pa.int32():
        return cells, None
    distinct = trimmed.take(only(np.arange(len(trimmed)), usable)).dictionary_encode()
    values = pa.DictionaryArray.from_arrays(distinct.indices.take(cells.indices), distinct.dictionary)
    return values, any_of(flags(pa.array(bad).take(cells.indices)))


def read_lists(cells: pa.Array) -> Read:
    """Lists of texts without their empty ones; a list that has none left is null."""
    texts, bad = read_texts(cells.flatten())
    owners = pc.list_parent_indices(cells).to_numpy()
    counts = np.bincount(owners[flags(texts.is_valid())], minlength=len(cells))
    offsets = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, texts.drop_null(), mask=pa.array(counts == 0))
    return lists, None if bad is None else any_of(np.bincount(owners[bad], minlength=len(cells)) > 0)


def filled_strings(cells: pa.Array) -> pa.Array:
    """Trimmed strings, with nulls for the empty ones."""
    texts = pc.utf8_trim_whitespace(as_strings(cells))
    filled = lengths_of(texts) > 0
    return texts if filled.all() else texts.take(only(np.arange(len(texts)), filled))
