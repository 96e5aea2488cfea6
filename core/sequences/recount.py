"""The support of given sequences."""

from trodden.core.sequences.kind import KIND
from trodden.core.sessions.recount import SessionRecounter

RECOUNTER = SessionRecounter(KIND)
