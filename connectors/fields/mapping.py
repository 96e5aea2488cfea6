"""Which column gives which field, and what to tell a user whose columns do not give them all."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from trodden.connectors.fields.expressions import (
    NOTHING,
    TOPIC,
    Condition,
    Constant,
    Dated,
    Expression,
    First,
    Parser,
    splits_of,
)
from trodden.connectors.fields.names import (
    candidates_for,
    date_beside,
    device_of_file,
    may_be_time,
    shape_among,
    simplified,
    visitor_among,
    without_row_numbers,
)
from trodden.connectors.parsing.columns import DAMAGED
from trodden.core.errors import UsageError, suggest
from trodden.core.events import Field, Need, Origin
from trodden.core.kind import Kind
from trodden.core.options.common import TAG_PREFIX, Settings

UNUSED = "-"
"""As a field's source: do without the field, whatever columns there are."""
_AXES = (("lon", "lat"), ("x", "y"))
_DEGREES = ("OGC:CRS84", "EPSG:4326")
_IDS = ("device", "user")


def _column_at(path: str, columns: Collection[str], parser: Parser) -> Expression:
    """Return the column that a kind has found. Its name comes from the input, so it is no expression."""
    return next(parser.column(head, rest) for head, rest, _ in reversed(splits_of(path)) if head in columns)


def _toml_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"\w+", name, re.ASCII) else _toml_text(name)


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _paths(columns: Mapping[str, object], depth: int = 4) -> Iterator[str]:
    for name, value in islice(columns.items(), 200):
        if isinstance(value, dict) and value and depth and len(name) <= 200:
            yield from (f"{name}.{path}" for path in _paths(value, depth - 1))
        else:
            yield name


def _likely(field: Field | None, paths: list[str]) -> str:
    """Return a column to suggest for a field."""
    names = (field.name, *field.synonyms) if field else ()
    words = [(path, re.findall("[a-z]+", path.lower())) for path in paths]
    return next((path for path, parts in words if any(name in parts for name in names)), "COLUMN")


def listed(names: Collection[str]) -> str:
    shown = ", ".join(name[:60] for name in islice(names, 30)) + (", ..." if len(names) > 30 else "")
    hint = "; these are not UTF-8, so set encoding, for instance to cp1252" if DAMAGED in shown else ""
    return f"the columns ({shown}{hint})"


class Guess(NamedTuple):
    field: str
    column: str
    rival: str | None
    """The next best column, which is read too, so that the values can speak for one of them."""
    is_weak: bool


class NotData(UsageError):
    """An input lacks what the kind needs. In a folder it is passed over."""


@dataclass(frozen=True)
class FieldMapping:
    """How rows with certain columns become events."""

    sources: tuple[tuple[Field, Expression], ...] = ()
    needs: tuple[Need, ...] = ()
    skips: tuple[Condition, ...] = ()
    problem: UsageError | None = None
    """Why no such row can be an event."""
    used: tuple[str, ...] = field(default=(), compare=False)
    """The columns that are read, each as often as it is."""
    absent: tuple[str, ...] = field(default=(), compare=False)
    """The sources that the user's settings name, and that these rows lack."""
    unused: tuple[str, ...] = field(default=(), compare=False)
    guesses: tuple["Guess", ...] = ()
    """In a file, the fields that were found by a name other than their own."""

    @property
    def columns(self) -> list[str]:
        return [name for name in dict.fromkeys(self.used + self.unused) if name != TOPIC]

    @cached_property
    def shape_axes(self) -> tuple[str, ...]:
        """The eastward and the northward field, if both are in one column of shapes."""
        pairs = (axes for axes in _AXES if (east := self.source_of(axes[0])) and east == self.source_of(axes[1]))
        return next(pairs, ())

    def source_of(self, name: str) -> Expression | None:
        return next((source for field, source in self.sources if field.name == name), None)


@dataclass
class FieldMapper:
    """Makes the field mappings of one file, or of one stream's messages."""

    kind: Kind[Any, Any]
    settings: Settings
    origin: Origin
    constants: Mapping[str, str] = field(default_factory=dict)
    """@file and @folder."""
    implied: Mapping[str, str] = field(default_factory=dict)
    """Where a format or a preset has its fields. The user's own `fields` come first."""
    has_clock: bool = False
    """Whether a time of receipt is known, which it is for all input of a stream."""
    names_device: bool = True
    """Whether rows with no device take the file's name."""
    has_preset: bool = False
    shapes: str | None = None
    """The column of shapes, if the format names one."""

    def take_geometry(self, column: str, crs: str | None) -> None:
        """Take positions from this column, in the file's own coordinate system unless the settings name one."""
        self.shapes = column
        self.settings = replace(self.settings, crs=self.settings.crs or (None if crs in _DEGREES else crs))

    def mapping(self, columns: Mapping[str, object]) -> FieldMapping:
        """Return the mapping for rows with these columns, each given with a sample value."""
        parser, skip_parser = Parser(columns, self.constants), Parser(columns, self.constants)
        skips = tuple(map(skip_parser.condition, self.settings.skip_if))
        absent = skip_parser.absent
        try:
            fields = self.fields(columns)
            sources = self._mapped(fields, columns, parser, absent)
            guesses = self._find_by_name(fields, sources, parser, skip_parser.used)
            parser.used += skip_parser.used
            found = {name: source for name, source in sources.items() if source != NOTHING}
            needs = self.needs(found)
            if "time" not in sources and not self._lacking(needs, found):
                self._refuse_file_order(found, parser.unused, needs)
        except UsageError as error:
            return FieldMapping(
                skips=skips, problem=error.with_traceback(None), used=tuple(parser.used), unused=tuple(parser.unused)
            )
        if self._lacks_device(needs, found):
            found["device"] = Constant(device_of_file(self.constants))
        problem = None
        if lacking := self._lacking(needs, found):
            hint = f"{absent[0]!r:.80}, which `fields` names, is absent, so " if absent and not self.implied else ""
            hint = "where the stream's preset looks, " if self.has_preset else hint
            problem = NotData(hint + self._on_lacking(lacking, fields, columns))
        pairs = tuple((fields[name], found[name]) for name in fields if name in found)
        unused = tuple(parser.unused)
        pairs += tuple(self._tags(parser))
        used = (*parser.used, *(guess.rival for guess in guesses if guess.rival))
        return FieldMapping(pairs, needs, skips, problem, used, tuple(absent), unused, guesses)

    def _tags(self, parser: Parser) -> Iterator[tuple[Field, Expression]]:
        """Yield the tags that these rows have. They come last, so that a tag never takes a field's column from it."""
        places = {name.lower(): place for name, place in (*self.implied.items(), *self.settings.fields)}
        for tag in self.settings.tags:
            if (source := parser.expression(places.get(tag.lower(), tag))) != NOTHING:
                yield Field(TAG_PREFIX + tag.lower(), "text", lenient=True), source

    def table_mapping(self, columns: Mapping[str, object]) -> FieldMapping:
        """Return the mapping for an input whose rows all have the same columns, or raise if it cannot work."""
        mapping = self.mapping(columns)
        if mapping.absent and not self.implied:
            raise NotData(f"there is no column {mapping.absent[0]!r:.80}; found {listed(columns)}")
        if mapping.problem:
            raise mapping.problem
        return mapping

    def fields(self, columns: Mapping[str, object]) -> dict[str, Field]:
        settings = self._without_tag_sources
        fields = {field.name: field for field in self.kind.fields(settings, columns)}
        for name, _ in settings.fields:
            if name in fields or (
                self.kind.has_open_fields and any(f.lower().startswith(name.lower()) for f in fields)
            ):
                continue
            if self.kind.has_open_fields:
                raise NotData(f"the field {name!r:.80} is no whole attribute, and has no other half")
            raise UsageError(f"{self.kind.name} has no field {name!r:.80}; {suggest(name, fields)}")
        return fields

    def needs(self, found: Collection[str]) -> tuple[Need, ...]:
        return self.kind.needs(self.settings, self._present(found), self.origin)

    @cached_property
    def _without_tag_sources(self) -> Settings:
        """The settings without those entries of `fields` that only say where a tag is."""
        settings = self.settings
        if not settings.tags:
            return settings
        own = {field.name for field in self.kind.fields(replace(settings, fields=()), {})}
        tags = {tag.lower() for tag in settings.tags} - own
        return replace(settings, fields=tuple(pair for pair in settings.fields if pair[0].lower() not in tags))

    @cached_property
    def reads_topic(self) -> bool:
        places = (
            *self.implied.values(),
            *dict(self.settings.fields).values(),
            *self.settings.skip_if,
            *self.settings.tags,
        )
        return any(TOPIC in place for place in places)

    @property
    def stamps_time(self) -> bool:
        return self.has_clock and self.settings.time == "receipt"

    def advice(self, /, **columns: str) -> str:
        """Return what the user would write to map these fields: flags for a command, or TOML for a stream."""
        if not self.has_clock:
            pairs = (f"{name}={column}" for name, column in columns.items())
            return " ".join(f"--field {shlex.quote(pair)}" for pair in pairs)
        # The stream's other input may have the field under its own name, and must keep working.
        sources = dict(self.settings.fields)
        sources |= {name: text if text in (name, UNUSED) else f"{text} | {name}" for name, text in columns.items()}
        entries = (f"{_toml_key(name)} = {_toml_text(source)}" for name, source in sources.items())
        return f"fields = {{ {', '.join(entries)} }}"

    def _on_lacking(
        self, lacking: list[list[list[str]]], fields: Mapping[str, Field], columns: Mapping[str, object]
    ) -> str:
        """Say which fields are absent and how to map them. `lacking` is what `_lacking` returns."""
        wanted = ", and no ".join(" or ".join(map(" and ".join, groups[:3])) for groups in lacking)
        paths = [path for path in _paths(columns) if not path.startswith(TOPIC)]
        names = [name for groups in lacking for name in groups[0]]
        advice = self.advice(**{name: _likely(fields.get(name), paths) for name in names[:4]})
        if lists := [name for name, value in columns.items() if _is_list_of_objects(value)]:
            advice += f", or set records to {lists[0]}"
        if "NAME_min" in names and self.kind.has_open_fields:
            advice += ", or for plain values set bucket, such as to 1h"
        if "time" in names and self.has_clock:
            advice += ', or set time = "receipt"'
        return f"there is no {wanted} among {listed(paths)}; say where with {advice}"

    def _lacking(self, needs: tuple[Need, ...], found: Collection[str]) -> list[list[list[str]]]:
        """Return for each need that is not met, the absent fields of each of its groups."""
        present = self._present(found)
        absent = ([[name for name in group if name not in present] for group in need] for need in needs)
        return list(filter(all, absent))

    def _present(self, found: Collection[str]) -> set[str]:
        return {*found, "time"} if self.stamps_time else set(found)

    def _refuse_file_order(self, found: Collection[str], unused: list[str], needs: tuple[Need, ...]) -> None:
        """Refuse to let the order of the rows stand in for the time while an unused column may be the time."""
        timed = (("time",),)
        likely = list(filter(may_be_time, unused))
        if not likely or not self.origin.is_file or timed in needs or self.stamps_time:
            return
        if timed in self.kind.needs(self.settings, found, Origin(self.origin.name, is_file=False)):
            choices = " or ".join(self.advice(time=name) for name in likely[:3])
            in_order = self.advice(time=UNUSED)
            raise UsageError(f"say which column is the time with {choices}, or for the rows' order, {in_order}")

    def _lacks_device(self, needs: tuple[Need, ...], found: Collection[str]) -> bool:
        unnamed = "device" not in found and "device" not in dict(self.settings.fields)
        return unnamed and self.names_device and "@file" in self.constants and (("device",),) in needs

    def _mapped(
        self, fields: Mapping[str, Field], columns: Collection[str], parser: Parser, absent: list[str]
    ) -> dict[str, Expression]:
        sources: dict[str, Expression] = {}
        for name, text in self.settings.fields:
            if text == UNUSED:
                sources[name] = NOTHING
                continue
            if (source := parser.expression(text)) == NOTHING:
                absent.append(text)
            # A format that names its own columns is not what such a mapping was written for.
            if name in fields and (source != NOTHING or name not in self.implied):
                sources[name] = source
        own_sources = dict(self.settings.fields).values()
        for name, found in fields.items():
            if name not in sources and (place := self.implied.get(name, found.source)):
                is_expression = name in self.implied or place in own_sources
                sources[name] = parser.expression(place) if is_expression else _column_at(place, columns, parser)
        return sources

    def _find_by_name(
        self, fields: Mapping[str, Field], sources: dict[str, Expression], parser: Parser, tested: list[str]
    ) -> tuple[Guess, ...]:
        """Add the fields that a column is named for. Of equally good columns, one that `skip_if` tests gives way."""
        free = without_row_numbers([name for name in parser.unused if not name.startswith(TOPIC)])
        if self.shapes:
            self._add_shapes(self.shapes, fields, sources, parser)
        owned = {simplified(name) for name in fields}
        ranked = {name: candidates_for(field, free, owned) for name, field in fields.items() if name not in sources}
        ranked = {name: ranks for name, ranks in ranked.items() if ranks}
        for name in self._passed_over({*sources, *ranked}):
            ranked.pop(name, None)
        guesses = []
        for name, (best, *lower) in ranked.items():
            column, *others = [column for column in best if column not in tested] or best
            visitor = visitor_among(free) if name == "user" and column != name else None
            if visitor and visitor != column:
                sources[name] = First((parser.column(visitor), parser.column(column)))
                guesses.append(Guess(name, visitor, None, is_weak=True))
                continue
            if others:
                # Of two ids, the one that is there before a login comes first.
                pair = sorted((column, others[0]), key=lambda choice: not re.search("(?i)visitor|client", choice))
                choices = " or ".join(self.advice(**{name: choice}) for choice in pair)
                raise UsageError(f"{name} may be {column!r} or {others[0]!r}; choose with {choices}")
            date = date_beside(column, free) if name == "time" else None
            sources[name] = Dated(parser.column(date), parser.column(column)) if date else parser.column(column)
            if simplified(column) != simplified(name) or name == "session":
                rival = lower[0][0] if lower and name in _IDS and not self.kind.has_open_fields else None
                is_usual = simplified(column) in (name, *fields[name].synonyms)
                guesses.append(Guess(name, column, rival, is_weak=bool(lower and not date) or not is_usual))
        if shapes := shape_among(free):
            self._add_shapes(shapes, fields, sources, parser)
        return tuple(guesses) if self.origin.is_file else ()

    def _add_shapes(self, column: str, fields: Collection[str], sources: dict[str, Expression], parser: Parser) -> None:
        has_position = any({*axes} <= sources.keys() for axes in _AXES) or "place" in dict(self.settings.fields)
        if "lat" in fields and not has_position:
            sources["lat"], sources["lon"] = parser.column(column), parser.column(column)

    def _passed_over(self, found: set[str]) -> set[str]:
        """Return the fields that only say in another way what the user has mapped."""
        mapped = found & {name for name, place in self.settings.fields if place != UNUSED}
        passed: set[str] = set()
        if mapped and not self.kind.has_open_fields:
            for need in (*self.needs(mapped), *self.needs(found)):
                if chosen := {name for group in need if mapped & set(group) for name in group}:
                    passed |= {name for group in need for name in group} - chosen
        return passed
