"""Instances with an id, as a standing query follows them."""

import numpy as np

from trodden.core.arrays import Columns
from trodden.core.colocations.instances import latest, where
from trodden.core.runs import absent, concat_rows, take_rows
from trodden.core.vocabulary import Names


class Movers:
    """The event that now places each instance with an id, by the id's code.

    Events leave oldest first, so when that one leaves no earlier one takes its place.
    """

    def __init__(self, instances: Columns) -> None:
        self._current = take_rows(instances, np.zeros(0, np.int64))
        self._place(where(instances, instances["instance"] >= 0))

    def resolve(self, went: Columns, came: Columns, features: Names) -> tuple[Columns, Columns]:
        """The instances that went and came with these events."""
        self._make_room(max(went["instance"].max(initial=-1), came["instance"].max(initial=-1)))
        serials = self._current["serial"]
        went = where(went, (went["instance"] < 0) | (serials[went["instance"]] == went["serial"]))
        serials[went["instance"]] = -1
        ids = np.unique(came["instance"])
        challenged = take_rows(self._current, ids[serials[ids] >= 0])
        came = latest(concat_rows([challenged, came]), features)
        self._place(where(came, came["instance"] >= 0))
        return concat_rows([went, challenged]), came

    def _place(self, instances: Columns) -> None:
        self._make_room(instances["instance"].max(initial=-1))
        for name, column in self._current.items():
            column[instances["instance"]] = instances[name]

    def _make_room(self, code: int) -> None:
        """The last row stays empty, for the code -1."""
        if code + 1 >= self._current["serial"].size:
            self._current = {
                name: np.concatenate([column, absent(column.dtype, code + 2)]) for name, column in self._current.items()
            }
