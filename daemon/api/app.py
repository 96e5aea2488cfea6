"""The HTTP routes."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from trodden import __version__
from trodden.connectors.store.forgotten import Forgotten
from trodden.core.errors import UsageError, suggest
from trodden.core.executor import SearchExecutor
from trodden.core.options.base import Option
from trodden.core.options.common import Query
from trodden.core.prediction.options import options_for, parse_question
from trodden.daemon.api.access import bears, refusal
from trodden.daemon.api.answers import answer_response
from trodden.daemon.api.choices import current_choices
from trodden.daemon.api.connection import Shortcut
from trodden.daemon.api.events import PATH, EventsEndpoint
from trodden.daemon.api.examples import examples_for
from trodden.daemon.api.limits import Bodies, QueryPool
from trodden.daemon.api.openapi import ERRORS, EVENTS_BODY, NEXT_PARAMETERS, format_parameter, query_parameters
from trodden.daemon.api.replies import EXPECTED_ERRORS, error_response, failure_response, json_response, no_such_stream
from trodden.daemon.api.status import Status
from trodden.daemon.ingest.importing import take_batch
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.output.answer import Answer
from trodden.daemon.output.formats import MEDIA_TYPES, checked_format
from trodden.daemon.output.html import page
from trodden.daemon.reporting.queries import PredictionService, with_executor
from trodden.daemon.runtime import clock
from trodden.daemon.service import Service

_METRICS_PATIENCE = 0.02


def make_app(service: Service, control_token: str) -> tuple[FastAPI, Shortcut]:
    """`control_token` is known only to those who can read the state folder."""
    app = FastAPI(title="trodden", version=__version__, docs_url=None, redoc_url=None, openapi_url=None)
    for error_type in EXPECTED_ERRORS:
        app.add_exception_handler(error_type, _on_error)
    app.add_exception_handler(Exception, _on_failure)

    async def may_read(request: Request) -> None:
        if refused := refusal(request, service.config.tokens, "read"):
            raise refused

    reading = APIRouter(dependencies=[Depends(may_read)], responses=ERRORS)
    pool, bodies = QueryPool(service.config.service), Bodies()
    predictions = QueryPool(service.config.service)  # their own, so that none waits behind a search
    predictors = {name: PredictionService(stream) for name, stream in service.streams.items()}
    status = Status(service)

    StreamName = Annotated[str, Path(examples=list(service.streams))]

    async def named_stream(name: StreamName) -> Stream:
        if name not in service.streams:
            raise no_such_stream(name, service.streams)
        await service.loaded.wait()
        return service.streams[name]

    NamedStream = Annotated[Stream, Depends(named_stream)]

    async def answer_to(request: Request, stream: Stream, query: Query) -> Answer:
        with service.metrics.query_seconds.labels(stream.name).time():
            return await pool.run(request, partial(service.answer, stream, query))

    @app.get("/", include_in_schema=False)
    async def dashboard() -> Response:
        """It holds no data, and so needs no token."""
        locked = {"locked": bool(service.config.tokens.read)}
        html, policy = page("live.js", locked, service.tiles, connects=True)
        headers = {"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"}
        return Response(html, headers=headers, media_type=MEDIA_TYPES["html"])

    @reading.get("/dashboard/status", include_in_schema=False)
    async def dashboard_status() -> Response:
        return json_response(await status.for_dashboard() | {"tiles": service.tiles})

    @reading.get("/dashboard/examples/{name}", include_in_schema=False)
    async def dashboard_examples(stream: NamedStream) -> Response:
        return json_response(await asyncio.to_thread(examples_for, stream.config, service.config.broker, clock.now()))

    @reading.get("/dashboard/choices/{name}", include_in_schema=False)
    async def dashboard_choices(stream: NamedStream, request: Request) -> Response:
        work = partial(current_choices, stream.config, await stream.snapshot())
        return json_response(await pool.run(request, partial(with_executor, work)))

    @reading.get("/dashboard/download/{name}", include_in_schema=False)
    async def dashboard_download(stream: NamedStream, request: Request) -> Response:
        """One answer both as JSON and in a format, so that the page can sort the one by the other."""
        given = _given_in(request, stream.config.entry.query.declared())
        format, sort = str(given.pop("format", "csv")), given.pop("sort", None)
        answer = await answer_to(request, stream, stream.config.query(given))
        answer = replace(answer, envelope={**answer.envelope, "sort": sort})

        def both(executor: SearchExecutor) -> Response:
            text = b"".join(answer.render(format, executor=executor)).decode()
            return json_response({"answer": answer.to_dict(), "text": text})

        return await pool.run(request, partial(with_executor, both))

    @reading.get("/dashboard/instances/{name}", include_in_schema=False)
    async def dashboard_instances(stream: NamedStream, request: Request) -> Response:
        """Where the instances of the query's best co-location are."""
        query = stream.config.query(_given_in(request, stream.config.entry.query.declared()) | {"top": 1})
        answer = await answer_to(request, stream, query)
        maps = await pool.run(request, partial(with_executor, partial(stream.kind.instance_maps, answer.result)))
        return json_response(maps or [])

    @app.get("/healthz")
    async def alive() -> Response:
        """The process answers."""
        return json_response({"alive": True})

    @app.get("/readyz", responses={503: {"description": "Not ready."}})
    async def ready(request: Request) -> Response:
        """The store is replayed and writable, the kernels are warm, and the subscriptions are granted."""
        problems = service.health.problems
        details = {} if refusal(request, service.config.tokens, "read") else {"problems": problems}
        return json_response({"ready": not problems, **details}, 503 if problems else 200)

    @reading.get("/openapi.json", include_in_schema=False)
    async def document() -> Response:
        return json_response(app.openapi())

    @reading.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus text."""
        # A busy window must not delay a scrape; its gauges are then those of its latest snapshot.
        await asyncio.gather(*(stream.refresh_gauges(_METRICS_PATIENCE) for stream in service.streams.values()))
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @reading.get("/v1/streams")
    async def streams() -> Response:
        """Each stream's window, and the account of its input since the daemon started."""
        return json_response(await status.current())

    @reading.get(
        "/v1/streams/{name}/patterns",
        openapi_extra={"parameters": [format_parameter(service), *query_parameters(service)]},
    )
    async def patterns(stream: NamedStream, request: Request) -> Response:
        """The patterns in every event acknowledged so far."""
        given = _given_in(request, stream.config.entry.query.declared())
        format, query = str(given.pop("format", None) or "json"), stream.config.query(given, also_known=("format",))
        format = checked_format(stream.config.entry, format, query.view)
        return await answer_response(await answer_to(request, stream, query), format, pool.timeout)

    @reading.get("/v1/streams/{name}/reports/{report}", openapi_extra={"parameters": [format_parameter(service)]})
    async def report(stream: NamedStream, report: str, request: Request) -> Response:
        """The report's latest emission."""
        reports, given = service.reports[stream.name], _given_in(request, {})
        if report not in reports:
            raise HTTPException(404, f"{stream.name} has no report {report!r:.80}; {suggest(report, reports)}")
        view = reports[report].config.query.view
        format = checked_format(stream.config.entry, str(given.pop("format", None) or "json"), view)
        if given:
            raise UsageError(f"a report takes only format, not {next(iter(given))!r:.80}; ask /patterns instead")
        with suppress(TimeoutError):
            async with asyncio.timeout(60):
                await reports[report].attempted.wait()
        if not (emission := reports[report].latest):
            causes = "; ".join(reports[report].health.problems.values()) or "its first search is still running"
            raise HTTPException(409, f"the report has no emission yet: {causes}")
        return Response(await emission.text(format), media_type=MEDIA_TYPES[format])

    @reading.get("/v1/streams/{name}/next", openapi_extra={"parameters": NEXT_PARAMETERS})
    async def prediction(stream: NamedStream, request: Request) -> Response:
        """The likely next places or items."""
        return json_response(await _next_steps(stream, predictors[stream.name], request, predictions))

    @reading.get("/v1/streams/{name}/rejected")
    async def rejected(stream: NamedStream) -> Response:
        """The latest rejected inputs of each reason, newest first."""
        return json_response({"rejected": stream.intake.samples()})

    @app.post("/control/forget/{name}", include_in_schema=False)
    async def forget(name: str, request: Request, tag: str = "") -> Response:
        if not bears(request, control_token):
            raise HTTPException(403, "this is for `trodden forget`, on the daemon's machine")
        async with bodies.read(request) as body:
            return json_response(await service.forget(name, Forgotten.of(json.loads(body), tag)))

    @app.post("/control/import/{name}", include_in_schema=False)
    async def import_batch(name: str, request: Request, kind: str = "") -> Response:
        if not bears(request, control_token):
            raise HTTPException(403, "this is for `trodden import`, on the daemon's machine")
        if (stream := await named_stream(name)).kind.name != kind:
            raise UsageError(f"the running daemon has {name} as {stream.kind.name}; restart it with this config")
        async with bodies.read(request) as body:
            return json_response(await take_batch(stream, service.commits, body))

    app.include_router(reading)
    posting = EventsEndpoint(service, bodies)

    @app.post(PATH, responses=ERRORS, openapi_extra=EVENTS_BODY)
    async def events(name: StreamName, request: Request, count_repeats: bool = False) -> Response:
        """Add events. The answer comes once they are on disk. With count_repeats=true it has `repeated` too."""
        return await posting.answer(name, request, counts_repeats=count_repeats)

    return app, posting.shortcut


async def _on_error(request: Request, error: Exception) -> Response:
    return error_response(error)


async def _on_failure(request: Request, error: Exception) -> Response:
    return failure_response()


def _given_in(request: Request, declared: Mapping[str, Option]) -> dict[str, object]:
    """Return the options in a URL. An empty one, as a form sends it, is not given."""
    given: dict[str, object] = {}
    for name in request.query_params:
        values = [value for value in request.query_params.getlist(name) if value]
        if name in declared and declared[name].value.form == "repeated":
            given[name] = values or None
        elif len(set(values)) > 1:
            raise UsageError(f"{name!r:.80} is given more than once")
        else:
            given[name] = values[0] if values else None
    return given


async def _next_steps(
    stream: Stream, predictor: PredictionService, request: Request, pool: QueryPool
) -> dict[str, Any]:
    kind = stream.kind.name
    question, query, envelope = parse_question(
        kind, _given_in(request, options_for(kind)), stream.config.query, clock.now()
    )
    answer: dict[str, Any] = await pool.run(request, partial(predictor.answer, question, query))
    return envelope | answer
