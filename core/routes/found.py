"""Frequent routes, as references into the tree."""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.routes.grow import END, LONGEST, START, SUPPORT
from trodden.core.routes.tree import Tree
from trodden.core.runs import spans


class Routes(NamedTuple):
    start: Ints
    end: Ints
    """A route ends at the nodes `ends[start:end]`."""
    support: Ints
    length: Ints
    last_step: Ints
    """Where one of its passes ends in the walks."""

    @staticmethod
    def of(families: Codes, shortest: Codes, tree: Tree, ends: Codes) -> "Routes":
        """Each family's routes from this length up."""
        counts = np.maximum(families[:, LONGEST] - shortest + 1, 0).astype(np.int64)
        node = ends[families[:, START]]
        last_step = tree.trip_start[tree.first_trip[node]] + tree.depth[node]
        start, end, support = (np.repeat(families[:, at].astype(np.int64), counts) for at in (START, END, SUPPORT))
        return Routes(start, end, support, spans(shortest.astype(np.int64), counts), np.repeat(last_step, counts))

    @property
    def size(self) -> int:
        return self.start.size

    @property
    def first_step(self) -> Ints:
        return self.last_step - self.length + 1

    def take(self, chosen: Ints | Mask | slice) -> "Routes":
        return Routes(*(column[chosen] for column in self))

    def best_first(self, top: int = 0) -> "Routes":
        """By support, then length, then places from the last to the first."""
        routes = self
        if 0 < top < self.size:
            routes = self.take(self.support >= np.partition(self.support, -top)[-top])
        return routes.take(np.lexsort((routes.start, -routes.length, -routes.support))[: top or None])
