"""`PrefixSpan`: the arrays that the growth kernel works in, which are enlarged here since it cannot allocate."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Ints
from trodden.core.errors import Stopped
from trodden.core.jit import StopFlag
from trodden.core.sequences.database import TIMED, EncodedDatabase
from trodden.core.sequences.prefixspan.growth import NEEDS_ROOM, TOO_LONG, grow
from trodden.core.sequences.prefixspan.matching import MatchBuffers
from trodden.core.sequences.prefixspan.params import (
    FRAME,
    PROGRESS,
    GrowthParams,
    SearchState,
)
from trodden.core.sequences.prefixspan.projection import (
    DISCARD,
    IN_CORPUS,
    ROW,
    TIMED_ROW,
    ScanBuffers,
)
from trodden.core.sequences.trie import (
    Nodes,
    backing_array,
    empty_trie,
)

_COST_BETWEEN_PAUSES = 2**22
_LARGEST_ARRAY = 2**31 - 1


class TooLong(Exception):
    """Frequent patterns are too long to be followed within the limits of time and memory."""


class PrefixSpan:
    """A trie, and the stack and arena with which it is grown. `alphabet` is the number of item codes."""

    def __init__(self, alphabet: int, highest_support: int = 0, nodes: Nodes | None = None) -> None:
        self.alphabet = alphabet
        self.buffers = ScanBuffers.blank(alphabet, 2**20)
        histogram = np.zeros(highest_support + 1, np.int64)
        self.state = SearchState(
            np.empty(2**12, FRAME),
            np.zeros(1, PROGRESS),
            histogram,
            MatchBuffers.blank(alphabet),
            np.empty(0, np.int32),
        )
        self.progress = self.state.progress[0]
        nodes = empty_trie(1) if nodes is None else nodes
        self.progress["nodes"] = nodes.size
        self._nodes = _with_room(backing_array(nodes), nodes.size, 2**21)

    @property
    def nodes(self) -> Nodes:
        return self._nodes[: self.progress["nodes"]]

    @property
    def frames(self) -> NDArray[Any]:
        return self.state.frames[: self.progress["frames"]]

    def set_frames(self, frames: NDArray[Any]) -> None:
        self.state = self.state._replace(frames=_with_room(self.state.frames, 0, frames.size))
        self.progress["frames"] = frames.size
        self.frames[:] = frames

    def clear(self) -> None:
        """Go back to an empty trie, and keep the memory."""
        self.state.progress[:] = 0
        self._nodes[:1], self.progress["nodes"] = empty_trie(1), 1

    def expect_change(self, alphabet: int, highest_support: int) -> None:
        """Empty the rescan queue, reset the cost, and make room for new items and higher supports."""
        histogram, self.progress["queued"], self.progress["cost"] = self.state.histogram, 0, 0
        if highest_support >= histogram.size:
            histogram = np.pad(histogram, (0, highest_support + highest_support // 4 + 1 - histogram.size))
        self.state = self.state._replace(
            histogram=histogram, rescan_queue=_with_room(self.state.rescan_queue, 0, 2 * self.nodes.size)
        )
        if alphabet > self.alphabet:
            self.alphabet = alphabet + alphabet // 4
            self.buffers = ScanBuffers.blank(self.alphabet, self.buffers.arena.size)

    def reserve(self, cells: int) -> None:
        self.buffers = self.buffers._replace(arena=_with_room(self.buffers.arena, 0, cells))

    def start_at_root(self, encoded: EncodedDatabase, sessions: Ints | None = None) -> None:
        """Make the empty pattern the only frame, with these sessions or all as its projection."""
        sessions = np.arange(encoded.starts.size - 1) if sessions is None else sessions
        cells = TIMED_ROW if encoded.scanner == TIMED else ROW
        top = DISCARD + sessions.size * cells
        # Cells that are never written cost nothing, while enlarging the arena copies it.
        self.reserve(max(top + 2 * cells * encoded.tokens.size, min(32 * encoded.tokens.size, 2**26)))
        rows = self.buffers.arena[DISCARD:top].reshape(-1, cells)
        rows[:, 0], rows[:, 1:-1], rows[:, -1] = encoded.starts[sessions], encoded.starts[sessions + 1, None], sessions
        self.set_frames(np.array([(0, DISCARD, top, IN_CORPUS, top, 0, 0)], FRAME))

    def advance(
        self, encoded: EncodedDatabase, params: GrowthParams, stop: StopFlag, cost: int = _COST_BETWEEN_PAUSES
    ) -> None:
        """Visit at least one frame, and by default go on for a few milliseconds. The caller then checks its limits."""
        while (status := grow(encoded, params, self._nodes, self.buffers, self.state, cost, stop)) == NEEDS_ROOM:
            self._enlarge(encoded)
        if stop[0]:
            raise Stopped
        if status == TOO_LONG:
            raise TooLong

    def _enlarge(self, encoded: EncodedDatabase) -> None:
        cells = int(self.progress["cells"])
        limit = min((2**26 + 16 * encoded.tokens.size) * (4 if encoded.scanner == TIMED else 1), _LARGEST_ARRAY)
        if cells > self.buffers.arena.size:
            if cells > limit:
                raise TooLong
            self.buffers = self.buffers._replace(
                arena=_with_room(self.buffers.arena, self.frames[-1]["top"], cells, limit)
            )
        steps = self.buffers.touched.size
        self._nodes = _with_room(self._nodes, self.nodes.size, self.nodes.size + 2 * steps)
        self.state = self.state._replace(
            frames=_with_room(self.state.frames, self.frames.size, self.frames.size + steps + 1)
        )


def _with_room(array: NDArray[Any], kept: int, size: int, limit: int = _LARGEST_ARRAY) -> NDArray[Any]:
    """Return an array of at least this size with the first `kept` cells of this one.

    Pages that are never written cost nothing, so it grows eightfold, up to `limit`.
    """
    if size <= array.size:
        return array
    larger = np.empty(max(size, min(8 * array.size, limit)), array.dtype)
    larger[:kept].view(np.uint8)[:] = array[:kept].view(np.uint8)
    return larger
