"""The sessions of sequences as trails."""

from trodden.core.sequences.kind import KIND
from trodden.core.sessions.trails import SessionTrails

TRAILS = SessionTrails(KIND, has_sets=True)
