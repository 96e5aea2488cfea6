"""`GET /v1/streams/NAME/next`"""

from functools import partial
from typing import Any

from fastapi import Request

from trodden.core.errors import UsageError, suggest
from trodden.core.prediction.options import FROM_QUERY, NextQuery, options_for
from trodden.daemon import clock
from trodden.daemon.api.queries import QueryPool, given_in
from trodden.daemon.predicting import Predictor
from trodden.daemon.stream import Stream

NEXT_PARAMETERS = [
    {"name": name, "in": "query", "schema": {"type": "string"}, "description": f"`{option.value.label}` {option.help}"}
    for name, option in options_for("routes").items()
]


async def next_steps(stream: Stream, predictor: Predictor, request: Request, pool: QueryPool) -> dict[str, Any]:
    kind = stream.kind.name
    given = given_in(request, declared := options_for(kind))
    for name in given:
        if name not in declared:
            raise UsageError(f"a prediction for {kind} has no option {name!r:.80}; {suggest(name, declared)}")
    question = NextQuery.parse({name: value for name, value in given.items() if name not in FROM_QUERY})
    query = stream.config.query({name: value for name, value in given.items() if name in FROM_QUERY}).at(clock.now())
    resolved = question.shown() | {name: value for name, value in query.shown().items() if name in FROM_QUERY}
    return {"kind": kind, "query": resolved, **await pool.run(request, partial(predictor.answer, question, query))}
