"""Sessions as trails. A symbol is an item's code."""

from typing import Any

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Ints
from trodden.core.prediction.trails import Trails
from trodden.core.runs import Runs
from trodden.core.sessions.database import Database
from trodden.core.sessions.kind import SessionKind
from trodden.core.sessions.options import SessionSettings
from trodden.core.sessions.renaming import renamed
from trodden.core.snapshot import Snapshot


class SessionTrails(Trails[SessionSettings]):
    step = "item"

    def __init__(self, kind: SessionKind[Any], *, has_sets: bool) -> None:
        self._kind, self._has_sets = kind, has_sets

    def of(self, units: Runs, settings: SessionSettings) -> Runs:
        sessions = Database.of(units)
        if settings.merge_repeats:
            sessions = sessions.where(~self._kind.repeats(sessions))
        columns = {"symbol": sessions.items.astype(np.int64), "time": sessions.times}
        if self._has_sets and not (opens := sessions.opens(sessions.times)).all():
            return Runs(columns | {"opens": opens}, sessions.starts, sessions.origins)
        return Runs(columns, sessions.starts, sessions.origins)

    def named(self, text: str, snapshot: Snapshot[SessionSettings]) -> list[int] | None:
        """An item may also be given as its events give it, before `rewrite` and `ignore`."""
        names = snapshot.names("item")
        if (code := names.code_of(text)) >= 0:
            return [code]
        if "," in text:  # a rule that ends in .* would take a whole list for one item
            return None
        codes = list(map(names.code_of, renamed(pa.table({"item": [text]}), snapshot.settings)["item"].to_pylist()))
        return None if -1 in codes else codes

    def described(self, symbols: Ints, snapshot: Snapshot[SessionSettings]) -> list[dict[str, Any]]:
        names = snapshot.names("item")
        return [{"item": names[code]} for code in symbols.tolist()]

    def merges_repeats(self, settings: SessionSettings) -> bool:
        return settings.merge_repeats
