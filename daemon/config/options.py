"""The options of config.toml that belong to no kind, and how given options become a kind's settings and queries.

The command line imports this for its help, so it imports nothing that is slow to load.
"""

import ipaddress
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from trodden.core.errors import UsageError, suggest
from trodden.core.kinds import KINDS, KindEntry
from trodden.core.options.base import TEXT, TEXTS, Options, Value, choice, option, option_set, whole
from trodden.core.options.common import IDENTITIES, Query, Settings
from trodden.core.routes.shapes import document_in, document_of_table
from trodden.core.times import DURATION, POSITIVE_DURATION
from trodden.daemon.output.formats import OPEN_STREET_MAP, OPEN_STREET_MAP_CREDIT, TILES

READ_TOKEN_VARIABLE = "TRODDEN_READ_TOKEN"
WRITE_TOKEN_VARIABLE = "TRODDEN_WRITE_TOKEN"
Given = Mapping[str, object]


def _address(given: object) -> tuple[str, int]:
    try:
        url = urlsplit(f"//{given}")
        if url.hostname and url.port is not None and not url.path:
            return url.hostname, url.port
    except ValueError:
        pass
    raise ValueError("must be HOST:PORT, such as 127.0.0.1:8080")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@option_set
class ServiceOptions(Options):
    listen: tuple[str, int] = option(
        Value("HOST:PORT", _address), "127.0.0.1:8080", "Where HTTP is served. Off loopback it needs a token."
    )
    state: str = option(TEXT, "state", "The folder of the store.")
    read_token_file: str | None = option(TEXT, None, f"Holds the token for reading; or ${READ_TOKEN_VARIABLE}.")
    write_token_file: str | None = option(
        TEXT, None, f"Holds the token for posting events; or ${WRITE_TOKEN_VARIABLE}."
    )
    query_timeout: int = option(POSITIVE_DURATION, "60s", "An ad-hoc query that takes longer is stopped.")
    max_queries: int = option(whole(1, 64), 2, "How many ad-hoc queries run at once, and reports (at least 2).")
    log_format: str = option(choice("text", "json"), "text", "How log lines are written to standard error.")
    tiles: str = option(TILES, OPEN_STREET_MAP, "The dashboard's street map, loaded only when a viewer asks for it.")
    tiles_credit: str = option(TEXT, OPEN_STREET_MAP_CREDIT, "Whom the street map credits.")


@option_set
class SourceOptions(Options):
    topics: tuple[str, ...] = option(TEXTS, (), "MQTT topics. In gps/{device}, a level supplies that field.")
    files: tuple[str, ...] = option(TEXTS, (), "Files or globs to read, and then follow as they grow or appear.")


@option_set
class ReportOptions(Options):
    every: int = option(POSITIVE_DURATION, "10s", "How often the report is emitted.")
    send_to: tuple[str, ...] = option(
        TEXTS, (), "Any of mqtt:TOPIC, file:PATH, stdout, homeassistant and a webhook's URL. HTTP has it in any case."
    )
    send: str = option(choice("all", "changes"), "all", "Send every emission whole, or only what emerged and faded.")
    fade_after: int = option(DURATION, "10m", "A pattern just outside the frequency range fades after this long.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for to in self.send_to:
            if self.send == "changes" and to.startswith("file:") and not to.lower().endswith((".jsonl", ".ndjson")):
                raise UsageError(f"send = changes adds a line to a file each time, so {to!r:.80} must end in .jsonl")


class ClusterAway(UsageError):
    """The cluster cannot do the work, through no fault of the input or the query."""


def _scheduler_address(given: object) -> str:
    text = str(given).strip()
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        if url.scheme in ("", "tcp", "tls") and url.hostname and url.port and url.path in ("", "/"):
            return text.removesuffix("/")
    except ValueError:
        pass
    raise ValueError("must be the address of a Dask scheduler, such as tcp://10.0.0.5:8786 or tls://10.0.0.5:8786")


@option_set
class ClusterOptions(Options):
    scheduler: str | None = option(
        Value("ADDRESS", _scheduler_address), None, "The Dask scheduler whose workers do the work."
    )
    heavy_after: int = option(DURATION, "1s", "A search that has run here for this long moves to the workers.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler and not find_spec("distributed"):
            raise UsageError("scheduler needs Dask: pip install 'trodden[cluster]'")


def split_options(entry: KindEntry, given: Given, also_known: tuple[str, ...] = ()) -> tuple[Given, Given]:
    """Split options into the settings and the query options."""
    settings, query = entry.settings.declared(), entry.query.declared()
    for name in given:
        if name not in settings and name not in query:
            raise unknown_option(entry, name, (*settings, *query, *also_known))
    return {k: v for k, v in given.items() if k in settings}, {k: v for k, v in given.items() if k in query}


def unknown_option(entry: KindEntry, name: str, known: tuple[str, ...]) -> UsageError:
    if name in entry.settings.declared():
        return UsageError(f"{name} is a setting, fixed for the whole stream, and cannot be part of a query")
    if owners := [k for k, other in KINDS.items() if name in other.settings.declared() | other.query.declared()]:
        return UsageError(f"{name} is an option of {' and '.join(owners)}, not {entry.name}; {suggest(name, known)}")
    return UsageError(f"unknown option {name!r:.80}; {suggest(name, known)}")


def resolve_settings(entry: KindEntry, given: Given, folder: Path = Path()) -> Settings:
    """Parse settings, and read the files of shapes and roads that they name, relative to `folder`."""
    declared, values = entry.settings.declared(), dict(given)
    for name, value in given.items():
        if declared[name].value.form == "geojson":
            try:
                values[name] = _document_of(value, folder)
            except OSError as error:
                raise UsageError(f"{name}: cannot read {value}: {error.strerror}") from None
            except (ValueError, RecursionError) as error:
                what = value if isinstance(value, str | Path) else f"the {type(value).__name__}"
                raise UsageError(f"{name}: {what} is not GeoJSON, nor a table of positions: {error}") from None
        elif declared[name].value.form == "map" and isinstance(value, str | Path):
            from trodden.connectors.roads.cache import road_map  # loads Numba

            travel = declared["travel"]
            values[name] = road_map(folder / value, travel.parse(given.get("travel") or travel.default))
    return entry.settings.parse(values)


def _document_of(shapes: Any, folder: Path) -> object:
    """Return the GeoJSON of a file, a GeoDataFrame, or a pandas, Polars or Arrow table. Anything else is kept."""
    if isinstance(shapes, str | Path):
        return document_in((folder / shapes).read_text("utf-8-sig"))
    if hasattr(shapes, "to_geo_dict"):
        return (shapes.to_crs(4326) if shapes.crs else shapes).to_geo_dict()
    if not hasattr(shapes, "__arrow_c_stream__"):
        return shapes
    import pyarrow as pa

    table = pa.table(shapes)
    cells = (["" if cell is None else str(cell) for cell in column.to_pylist()] for column in table.columns)
    return document_of_table(table.column_names, zip(*cells, strict=True))


def prepare_map(settings: Settings, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
    """Open the settings' road map, if they have one, so that a fault in it is known before any event is read."""
    if roads := getattr(settings, "roads", None):
        roads.graph(progress)


def resolve_query(entry: KindEntry, settings: Settings, *layers: Given, also_known: tuple[str, ...] = ()) -> Query:
    """Parse query options that are given in layers, each of which overrides those before it."""
    declared = entry.query.declared()
    values: dict[str, object] = {"timezone": settings.input_timezone}
    for layer in layers:
        given = {name: value for name, value in layer.items() if value is not None}
        for name in given:
            if name not in declared:
                raise unknown_option(entry, name, (*declared, *also_known))
        if given.keys() & {"since", "last"}:
            values |= {"since": None, "last": None}
        values |= given
    values["view"] = entry.view(declared["view"].parse(values["view"])).option_value if "view" in values else None
    query = entry.query.parse(values | {"timezone": values["timezone"] or "UTC"})
    _check_view(entry, settings, query)
    return replace(query, uses_own_clock=not values["timezone"], is_live=entry.view(query.view).is_live)


def _check_view(entry: KindEntry, settings: Settings, query: Query) -> None:
    """Refuse options that the view cannot take, and whatever would show individuals that a stream keeps closed."""
    view, columns = entry.view(query.view), list(map(settings.column_of, query.tag_names(settings)))
    if query.behind:
        entry.view_of_id(query.behind)
        if view.has_counts or view.is_live:
            listing = next(other.name for other in entry.views.values() if not other.has_counts)
            raise UsageError(f"behind lists what a row counted, and so needs view = {listing}")
    elif not view.has_counts and (query.by or query.compare):
        raise UsageError(f"{'by' if query.by else 'compare'} is for views that count, and {view.name} only lists")
    if not settings.individuals:
        closed = [f"view = {view.name}"] if view.shows_individuals else []
        closed += [f"{column} in where or by" for column in columns if column in IDENTITIES]
        closed += [f"device with view = {view.name}"] if query.view and getattr(query, "device", None) else []
        if closed:
            raise UsageError(
                f"{closed[0]} would show individuals, which needs individuals = true in the stream's config"
            )
