"""From the options that a user gave, in whichever way, to a kind's settings and queries."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from trodden.core.errors import UsageError, suggest
from trodden.core.kinds import KINDS, KindEntry
from trodden.core.query import Query, Settings

Given = Mapping[str, object]


def split_options(entry: KindEntry, given: Given, also_known: tuple[str, ...] = ()) -> tuple[Given, Given]:
    """The settings, and the query options."""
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
    """Files that settings name are relative to `folder`."""
    declared, values = entry.settings.declared(), dict(given)
    for name, value in given.items():
        if declared[name].value.form == "geojson" and isinstance(value, str | Path):
            try:
                values[name] = msgspec.json.decode((folder / value).read_text("utf-8-sig"))
            except OSError as error:
                raise UsageError(f"{name}: cannot read {value}: {error.strerror}") from None
            except (ValueError, RecursionError) as error:
                raise UsageError(f"{name}: {value} is not GeoJSON: {error}") from None
    return entry.settings.parse(values)


def resolve_query(entry: KindEntry, settings: Settings, *layers: Given, also_known: tuple[str, ...] = ()) -> Query:
    """Each layer overrides those before it."""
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
    return entry.query.parse(values)
