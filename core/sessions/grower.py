"""The memory that pattern growth works in, and the limits on it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Ints
from trodden.core.errors import Stopped
from trodden.core.jit import StopFlag
from trodden.core.sessions.containment import Notes
from trodden.core.sessions.corpus import TIMED, Corpus
from trodden.core.sessions.goal import PROGRESS, TASK, Desk, Goal
from trodden.core.sessions.growth import NEEDS_ROOM, TOO_LONG, grow
from trodden.core.sessions.scanners.board import IN_CORPUS, SCRAP, Board
from trodden.core.sessions.scanners.narrow import ROW
from trodden.core.sessions.scanners.timed import TIMED_ROW
from trodden.core.sessions.trie import Nodes, sprout, with_its_room

_EFFORT_BETWEEN_PAUSES = 2**22
_LARGEST_ARRAY = 2**31 - 1


class TooLong(Exception):
    """Frequent patterns are too long to be followed within the limits of time and memory."""


class Grower:
    """A trie that grows over one corpus after another."""

    def __init__(self, alphabet: int, highest_support: int = 0, nodes: Nodes | None = None) -> None:
        self.alphabet = alphabet
        self.board = Board.blank(alphabet, 2**20)
        histogram = np.zeros(highest_support + 1, np.int64)
        self.desk = Desk(
            np.empty(2**12, TASK), np.zeros(1, PROGRESS), histogram, Notes.blank(alphabet), np.empty(0, np.int32)
        )
        self.progress = self.desk.progress[0]
        nodes = sprout(1) if nodes is None else nodes
        self.progress["nodes"] = nodes.size
        self._nodes = _with_room(with_its_room(nodes), nodes.size, 2**21)

    @property
    def nodes(self) -> Nodes:
        return self._nodes[: self.progress["nodes"]]

    @property
    def tasks(self) -> NDArray[Any]:
        return self.desk.tasks[: self.progress["tasks"]]

    def set_tasks(self, tasks: NDArray[Any]) -> None:
        self.desk = self.desk._replace(tasks=_with_room(self.desk.tasks, 0, tasks.size))
        self.progress["tasks"] = tasks.size
        self.tasks[:] = tasks

    def expect_change(self, alphabet: int, highest_support: int) -> None:
        histogram, self.progress["doubts"], self.progress["effort"] = self.desk.histogram, 0, 0
        if highest_support >= histogram.size:
            histogram = np.pad(histogram, (0, highest_support + highest_support // 4 + 1 - histogram.size))
        self.desk = self.desk._replace(histogram=histogram, doubts=_with_room(self.desk.doubts, 0, 2 * self.nodes.size))
        if alphabet > self.alphabet:
            self.alphabet = alphabet + alphabet // 4
            self.board = Board.blank(self.alphabet, self.board.arena.size)

    def reserve(self, cells: int) -> None:
        self.board = self.board._replace(arena=_with_room(self.board.arena, 0, cells))

    def start_at_root(self, corpus: Corpus, sessions: Ints | None = None) -> None:
        sessions = np.arange(corpus.starts.size - 1) if sessions is None else sessions
        cells = TIMED_ROW if corpus.scanner == TIMED else ROW
        top = SCRAP + sessions.size * cells
        self.reserve(top + 2 * cells * corpus.tokens.size)
        rows = self.board.arena[SCRAP:top].reshape(-1, cells)
        rows[:, 0], rows[:, 1:-1], rows[:, -1] = corpus.starts[sessions], corpus.starts[sessions + 1, None], sessions
        self.set_tasks(np.array([(0, SCRAP, top, IN_CORPUS, top, 0, 0)], TASK))

    def advance(self, corpus: Corpus, goal: Goal, stop: StopFlag, effort: int = _EFFORT_BETWEEN_PAUSES) -> None:
        """Do at least one task, and by default go on for a few milliseconds. The caller then checks its limits."""
        while (status := grow(corpus, goal, self._nodes, self.board, self.desk, effort, stop)) == NEEDS_ROOM:
            self._make_room(corpus)
        if stop[0]:
            raise Stopped
        if status == TOO_LONG:
            raise TooLong

    def _make_room(self, corpus: Corpus) -> None:
        cells = int(self.progress["cells"])
        most = min((2**26 + 16 * corpus.tokens.size) * (4 if corpus.scanner == TIMED else 1), _LARGEST_ARRAY)
        if cells > self.board.arena.size:
            if cells > most:
                raise TooLong
            self.board = self.board._replace(arena=_with_room(self.board.arena, self.tasks[-1]["top"], cells, most))
        steps = self.board.touched.size
        self._nodes = _with_room(self._nodes, self.nodes.size, self.nodes.size + 2 * steps)
        self.desk = self.desk._replace(tasks=_with_room(self.desk.tasks, self.tasks.size, self.tasks.size + steps + 1))


def _with_room(array: NDArray[Any], kept: int, size: int, most: int = _LARGEST_ARRAY) -> NDArray[Any]:
    """Pages that are never written cost nothing, so room is made generously."""
    if size <= array.size:
        return array
    larger = np.empty(max(size, min(8 * array.size, most)), array.dtype)
    larger[:kept].view(np.uint8)[:] = array[:kept].view(np.uint8)
    return larger
