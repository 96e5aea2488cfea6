"""Saying which clock an answer's hours and days go by, since the wrong one gives a plausible answer."""

from typing import Any

from trodden.core.answering.columns import offset_text
from trodden.core.executor import SearchExecutor
from trodden.core.options.common import Query
from trodden.core.window.snapshot import Snapshot

_LEAST_HOURS_OFF = 2


def clock_of(snapshot: Snapshot[Any], query: Query, longitude: float | None, executor: SearchExecutor) -> str:
    """Return the clock in a few words, such as Europe/Berlin, or UTC-05:00, as written."""
    if not query.uses_own_clock:
        return str(query.timezone)
    minutes = snapshot.utc_offsets(executor)
    if any(minutes):
        return " and ".join(f"UTC{offset_text(offset)}" for offset in minutes) + ", as the times were written"
    if longitude is not None and abs(hours := round(longitude / 15)) >= _LEAST_HOURS_OFF:
        return f"UTC, {abs(hours)} hours {'behind' if hours > 0 else 'ahead of'} the sun here; timezone sets another"
    return "UTC"
