"""The items that a query names, where * stands for any text."""

from collections.abc import Iterable

import numpy as np

from trodden.core.arrays import Mask
from trodden.core.errors import suggest
from trodden.core.executor import SearchExecutor
from trodden.core.matching import like_any
from trodden.core.sequences.options import SessionSettings
from trodden.core.sequences.visitors import left_out_advice
from trodden.core.window.dictionary import Names
from trodden.core.window.snapshot import Snapshot

_MOST_COMPARED = 20_000
"""Among more items, looking for a similar name takes seconds."""
_MOST_LISTED = 10


def items_named(text: str, names: Names) -> Mask:
    """Flag the codes that this name stands for."""
    if "*" in text:
        return like_any(names.texts, [text])
    flags = np.zeros(len(names), np.bool_)
    if (code := names.code_of(text)) >= 0:
        flags[code] = True
    return flags


def unknown_items(
    texts: Iterable[str | None], snapshot: Snapshot[SessionSettings], executor: SearchExecutor
) -> tuple[str, ...]:
    """Return a note for each name that no event has, with the one that may have been meant."""
    if not (given := list(dict.fromkeys(filter(None, texts)))) or not (known := snapshot.values_of("item", executor)):
        return ()
    notes = []
    for text in given:
        if not items_named(text, Names(known)).any():
            hint = f"; {suggest(text, known, _MOST_LISTED)}" if len(known) <= _MOST_COMPARED else ""
            hint += "" if hint.endswith("?") else "."
            notes.append(f"No event has the item {text!r:.80}{hint}{left_out_advice(text, snapshot)}")
    return tuple(notes)
