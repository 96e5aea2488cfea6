"""Answering a query once, whatever its view."""

from dataclasses import replace
from typing import Any

from trodden.core.answering.clock import clock_of
from trodden.core.answering.having import kept
from trodden.core.answering.split import split_by_recount
from trodden.core.answering.where import narrowed, why_nothing_matches
from trodden.core.compare import compared, periods
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Kind, Result, View
from trodden.core.kinds import KINDS
from trodden.core.options.common import TAG_PREFIX, Query
from trodden.core.window.snapshot import Snapshot


def view_of(kind: Kind[Any, Any], name: str | None) -> View[Any, Any]:
    """Return the view of this name. With no name, that is the kind itself, which lists its patterns."""
    return KINDS[kind.name].view(name).load() if name else kind


def ask(kind: Kind[Any, Any], snapshot: Snapshot[Any], query: Query, executor: SearchExecutor) -> Result:
    """Apply `where`, search in the query's view, and add `compare`, `having` and `by`. `last` is already `since`."""
    view, matching = view_of(kind, query.view), narrowed(kind, snapshot, query)
    if query.behind:
        source = view_of(kind, KINDS[kind.name].view_of_id(query.behind).option_value)
        result = source.behind(matching, _current_period(query, snapshot), executor)
    elif query.having:
        result = kept(before_having(view, matching, query, executor), query)
    else:
        result = _searched(view, matching, query, executor)
    return completed(kind, snapshot, query, result, executor)


def before_having(view: View[Any, Any], matching: Snapshot[Any], query: Query, executor: SearchExecutor) -> Result:
    """Return all the rows that `having` chooses from."""
    return _searched(view, matching, replace(query, having=(), top=0), executor)


def _searched(view: View[Any, Any], matching: Snapshot[Any], query: Query, executor: SearchExecutor) -> Result:
    return compared(view, matching, query, executor) if query.compare else view.search(matching, query, executor)


def completed(
    kind: Kind[Any, Any], snapshot: Snapshot[Any], query: Query, result: Result, executor: SearchExecutor
) -> Result:
    """Add what a view's search or counters leave out: `by`, the clock, and notes on what may have gone wrong."""
    view = view_of(kind, query.view)
    if query.by and not (query.behind or view.splits_itself or "by" in result.patterns.column_names):
        matching = narrowed(kind, snapshot, query)
        result = split_by_recount(view, matching, _current_period(query, snapshot), result, executor)
    if not result.units and (note := why_nothing_matches(kind, snapshot, query, executor)):
        result = replace(result, notes=(note,))
    if query.filters_time and snapshot.events and snapshot.newest is None:
        result = replace(result, notes=("No event has a time to choose it by; name its column as the field time.",))
    is_by_clock = snapshot.settings.is_clock_part(query.by)
    column = snapshot.settings.column_of(query.by) if query.by and not is_by_clock else ""
    if column.startswith(TAG_PREFIX) and snapshot.events and not snapshot.names(column):
        note = f"No event has a value for {query.by}. Is that the name of a column or key in the input?"
        result = replace(result, notes=(*result.notes, note))
    if query.hours or query.days or is_by_clock or "hours" in result.patterns.column_names:
        result = replace(result, extra={**result.extra, "clock": clock_of(snapshot, query, result.longitude, executor)})
    return kind.completed(result, snapshot, query, executor)


def _current_period(query: Query, snapshot: Snapshot[Any]) -> Query:
    return periods(query, snapshot)[0] if query.compare else query
