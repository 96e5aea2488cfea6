"""The options of sequences."""

from dataclasses import dataclass
from fractions import Fraction

from trodden.core.errors import UsageError
from trodden.core.options import option
from trodden.core.sequences.classic.options import ClassicQuery
from trodden.core.sessions.options import LONGEST, PatternQuery, SessionSettings
from trodden.core.times import DURATION
from trodden.core.values import SHARE, whole


@dataclass(frozen=True, kw_only=True)
class SequenceQuery(ClassicQuery, PatternQuery):
    max_width: int | None = option(whole(1, LONGEST), None, "The most items in one step of a pattern.")
    element_window: int = option(DURATION, 0, "Items at most this far apart in time may form one step.")
    min_gap: int = option(DURATION, 0, "A step starts more than this long after the one before ends.")
    max_gap: int | None = option(DURATION, None, "A step ends at most this long after the one before starts.")
    max_span: int | None = option(DURATION, None, "A pattern ends at most this long after it starts.")
    min_confidence: Fraction | None = option(SHARE, None, "Answer with the rules of at least this confidence.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_gap is None:
            return
        if self.min_confidence:
            raise UsageError("min_confidence cannot go with max_gap, under which confidence may pass 1; use max_span")
        if self.max_gap <= self.min_gap:
            raise UsageError("max_gap must be longer than min_gap, or no step could follow another")


SETTINGS = SessionSettings
QUERY = SequenceQuery
