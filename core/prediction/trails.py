"""Units as runs of symbols. Each kind that predicts has its way, as TRAILS in its module `trails`."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, Generic, TypeVar, cast

from trodden.core.arrays import Ints
from trodden.core.chunk import Chunk
from trodden.core.query import Settings
from trodden.core.runs import Runs
from trodden.core.snapshot import Snapshot

S = TypeVar("S", bound=Settings)
UNKNOWN = -(2**62)
"""The symbol of a name that no event has."""


class Trails(ABC, Generic[S]):
    step: str
    """What a symbol is to the user, and the key of its name in an answer."""

    @abstractmethod
    def of(self, units: Runs, settings: S) -> Runs:
        """With the columns `symbol` and `time`; `device`, if they have one; and `opens`, if steps can be sets."""

    @abstractmethod
    def named(self, text: str, snapshot: Snapshot[S]) -> list[int] | None:
        """The symbols that a text stands for as a whole, or None if it is no name."""

    @abstractmethod
    def described(self, symbols: Ints, snapshot: Snapshot[S]) -> list[dict[str, Any]]:
        """As JSON, with each one's name under `step`."""

    @abstractmethod
    def merges_repeats(self, settings: S) -> bool: ...

    def under_way(self, latest: Runs, chunk: Chunk, stretch: int, settings: S) -> Ints:
        """What its owner has just passed, given a stretch's last trail, if it has any."""
        return latest["symbol"]

    def telling_length(self, last: int, settings: S) -> int:
        """How many symbols say more than fewer do, however seldom they were passed."""
        return 1


def trails_of(kind: str) -> Trails[Any]:
    return cast(Trails[Any], import_module(f"trodden.core.{kind}.trails").TRAILS)
