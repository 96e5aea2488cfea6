"""The lower edge of a sliding window."""

from dataclasses import dataclass

from trodden.core.arrays import Ints, Mask
from trodden.core.times import NO_TIME


@dataclass(frozen=True)
class Horizon:
    """The window is `(edge, newest]`. The edge never moves back, and events with no time never fall behind it."""

    length: int
    edge: int = NO_TIME

    def after(self, times: Ints) -> "Horizon":
        return self.raised_to(int(times.max(initial=NO_TIME)) - self.length)

    def raised_to(self, edge: int) -> "Horizon":
        return Horizon(self.length, max(self.edge, edge))

    def holds(self, times: Ints) -> Mask:
        inside: Mask = (times > self.edge) | (times == NO_TIME)
        return inside
