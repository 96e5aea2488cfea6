"""The sessions of paths as trails."""

from trodden.core.paths.kind import KIND
from trodden.core.sessions.trails import SessionTrails

TRAILS = SessionTrails(KIND, has_sets=False)
