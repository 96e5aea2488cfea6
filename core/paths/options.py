"""The options of paths."""

from dataclasses import dataclass

from trodden.core.options import option
from trodden.core.sessions.options import PatternQuery, SessionSettings
from trodden.core.values import choice


@dataclass(frozen=True, kw_only=True)
class PathQuery(PatternQuery):
    count: str = option(
        choice("sessions", "occurrences"),
        "sessions",
        "Count the sessions that hold a path, or every place where it starts (the default for FASTA).",
    )


SETTINGS = SessionSettings
QUERY = PathQuery
