"""What a question about the next step may say."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from trodden.core.errors import UsageError, suggest
from trodden.core.kinds import KINDS
from trodden.core.options.base import TEXT, TEXTS, Option, Options, option, option_set, whole
from trodden.core.options.common import Query

FROM_QUERY = ("since", "until", "last", "hours", "days", "timezone", "min_devices")
"""The options of the stream's queries that also hold for predictions."""


@option_set
class NextQuery(Options):
    device: str | None = option(TEXT, None, "Go on from this device's current trip.")
    session: str | None = option(TEXT, None, "Go on from this session.")
    user: str | None = option(TEXT, None, "Go on from this user's latest session.")
    after: tuple[str, ...] = option(TEXTS, (), "Go on from these places or items, oldest first: A,B,C.")
    min_support: int | None = option(
        whole(1), None, "The fewest trips or sessions behind a prediction. If unset, 3 where there are as many."
    )
    top: int = option(whole(0), 10, "At most this many predictions, likeliest first; 0 is all.")

    def subject_for(self, kind: str) -> str:
        """Return the name of the one option that says where to go on from."""
        if not (subjects := KINDS[kind].subjects):
            others = ", ".join(name for name, entry in KINDS.items() if entry.subjects)
            raise UsageError(f"{kind} have no next step; only {others} do")
        given = [name for name in ("device", "session", "user", "after") if getattr(self, name)]
        if len(given) != 1 or given[0] not in (*subjects, "after"):
            raise UsageError(f"a prediction for {kind} needs exactly one of {', '.join(subjects)} and after")
        return given[0]


def options_for(kind: str) -> dict[str, Option]:
    """Return the options of a prediction for this kind. Those of routes include every other kind's."""
    return NextQuery.declared() | {k: v for k, v in KINDS[kind].query.declared().items() if k in FROM_QUERY}


def parse_question(
    kind: str, given: Mapping[str, object], query_with: Callable[[Mapping[str, object]], Query], now: int
) -> tuple[NextQuery, Query, dict[str, Any]]:
    """Return the question, the stream's query with the options that were given for it, and the start of the answer."""
    for name in given.keys() - (declared := options_for(kind)).keys():
        raise UsageError(f"a prediction for {kind} has no option {name!r:.80}; {suggest(name, declared)}")
    question = NextQuery.parse({name: value for name, value in given.items() if name not in FROM_QUERY})
    query = query_with({name: value for name, value in given.items() if name in FROM_QUERY}).at(now)
    resolved = question.shown() | {name: value for name, value in query.shown().items() if name in FROM_QUERY}
    return question, replace(query, now=now), {"kind": kind, "query": resolved}
