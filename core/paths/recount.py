"""The support of given paths."""

from trodden.core.paths.kind import KIND
from trodden.core.sessions.recount import SessionRecounter

RECOUNTER = SessionRecounter(KIND)
