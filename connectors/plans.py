"""Which column gives which field."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from trodden.connectors.devices import device_of_file
from trodden.connectors.expressions import NOTHING, TOPIC, Condition, Constant, Dated, Expression, Parser, simplified
from trodden.core.errors import UsageError, suggest
from trodden.core.events import Field, Need, Origin
from trodden.core.kind import Kind
from trodden.core.query import Settings

UNUSED = "-"
"""As a field's place: do without the field, whatever columns there are."""
_DATE_NAMES = ("date", "datum", "day")


class NotData(UsageError):
    """An input lacks what the kind needs. In a folder it is passed over."""


@dataclass(frozen=True)
class Plan:
    """How rows with certain columns become events."""

    sources: tuple[tuple[Field, Expression], ...] = ()
    needs: tuple[Need, ...] = ()
    skips: tuple[Condition, ...] = ()
    problem: UsageError | None = None
    """Why no such row can be an event."""
    used: tuple[str, ...] = field(default=(), compare=False)
    """The columns that are read, each as often as it is."""
    absent: tuple[str, ...] = field(default=(), compare=False)
    """The places that the user's settings name, and that these rows lack."""
    unused: tuple[str, ...] = field(default=(), compare=False)


@dataclass
class Planner:
    """Makes the plans of one origin."""

    kind: Kind[Any, Any]
    settings: Settings
    origin: Origin
    constants: Mapping[str, str] = field(default_factory=dict)
    """@file and @folder."""
    implied: Mapping[str, str] = field(default_factory=dict)
    """Where a format or a preset has its fields. The user's own `fields` come first."""
    has_clock: bool = False
    """Whether a time of receipt is known."""
    names_device: bool = True
    """Whether rows with no device take the file's name."""

    def plan(self, columns: Mapping[str, object]) -> Plan:
        """The plan for rows with these columns, each given with a sample value."""
        parser = Parser(columns, self.constants)
        skips = tuple(map(parser.condition, self.settings.skip_if))
        try:
            fields = self.fields(columns)
            absent = parser.absent.copy()
            sources = self._mapped(fields, parser, absent)
            self._find_by_name(fields, sources, columns, parser)
            found = {name: source for name, source in sources.items() if source != NOTHING}
            needs = self.needs(found)
            if "time" not in sources and all(any(self._has(group, found) for group in need) for need in needs):
                self._refuse_file_order(found, [name for name in columns if name not in parser.used], needs)
            if self._lacks_device(needs, found):
                found["device"] = Constant(device_of_file(self.constants))
        except UsageError as error:
            return Plan(skips=skips, problem=error.with_traceback(None), used=tuple(parser.used))
        unmet = [need for need in needs if not any(self._has(group, found) for group in need)]
        hint = f"{absent[0]!r:.80}, which `fields` names, is absent, so " if absent and not self.implied else ""
        problem = NotData(hint + self._explain(unmet, fields, found, columns)) if unmet else None
        pairs = tuple((fields[name], found[name]) for name in fields if name in found)
        unused = tuple(name for name in columns if name not in parser.used)
        return Plan(pairs, needs, skips, problem, tuple(parser.used), tuple(absent), unused)

    def table_plan(self, columns: Mapping[str, object]) -> Plan:
        """The plan for an input whose rows all have the same columns. One that cannot work is an error."""
        plan = self.plan(columns)
        if plan.absent and not self.implied:
            raise NotData(f"there is no column {plan.absent[0]!r:.80}; found {listed(columns)}")
        if plan.problem:
            raise plan.problem
        return plan

    def check(self) -> None:
        """Refuse an unknown field, or a place or a condition that cannot be parsed."""
        if not self.has_open_fields:
            self.fields({})
        parser = Parser((), {})
        for _, place in self.settings.fields:
            parser.expression(place)
        for condition in self.settings.skip_if:
            parser.condition(condition)

    @cached_property
    def has_open_fields(self) -> bool:
        """Whether the kind makes its fields from the input's columns and their values."""
        return self.kind.fields(self.settings, {"a": [0, 1]}) != self.kind.fields(self.settings, {})

    def fields(self, columns: Mapping[str, object]) -> dict[str, Field]:
        fields = {field.name: field for field in self.kind.fields(self.settings, columns)}
        for name, _ in self.settings.fields:
            if name in fields or (self.has_open_fields and any(f.lower().startswith(name.lower()) for f in fields)):
                continue
            if self.has_open_fields:
                raise NotData(f"the field {name!r:.80} is no whole attribute, and has no other half")
            raise UsageError(f"{self.kind.name} has no field {name!r:.80}; {suggest(name, fields)}")
        return fields

    def needs(self, found: Collection[str]) -> tuple[Need, ...]:
        return self.kind.needs(self.settings, {*found, "time"} if self.stamps_time else set(found), self.origin)

    @cached_property
    def reads_topic(self) -> bool:
        places = (*self.implied.values(), *dict(self.settings.fields).values(), *self.settings.skip_if)
        return any(TOPIC in place for place in places)

    @property
    def stamps_time(self) -> bool:
        return self.has_clock and self.settings.time == "receipt"

    def _has(self, group: tuple[str, ...], found: Collection[str]) -> bool:
        return all(name in found or (name == "time" and self.stamps_time) for name in group)

    def _refuse_file_order(self, found: Collection[str], unused: list[str], needs: tuple[Need, ...]) -> None:
        """Where the order of the rows would stand in for the time, a column that may be the time is not passed over."""
        timed = (("time",),)
        likely = [name for name in unused if re.search(r"time|stamp|(?<!up)(?<!vali)(?<!candi)date", name.lower())]
        if not likely or not self.origin.is_file or timed in needs or self.stamps_time:
            return
        if timed in self.kind.needs(self.settings, found, Origin(self.origin.name, is_file=False)):
            choices = " or ".join(self._flag("time", name) for name in likely[:3])
            raise UsageError(
                f"say which column is the time with {choices}, or for the rows' order, {self._flag('time', UNUSED)}"
            )

    def _lacks_device(self, needs: tuple[Need, ...], found: Collection[str]) -> bool:
        unnamed = "device" not in found and "device" not in dict(self.settings.fields)
        return unnamed and self.names_device and "@file" in self.constants and (("device",),) in needs

    def _mapped(self, fields: Mapping[str, Field], parser: Parser, absent: list[str]) -> dict[str, Expression]:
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
        for name, found in fields.items():
            if name not in sources and (place := self.implied.get(name, found.source)):
                sources[name] = parser.expression(place)
        return sources

    def _find_by_name(
        self, fields: Mapping[str, Field], sources: dict[str, Expression], columns: Collection[str], parser: Parser
    ) -> None:
        free = [name for name in columns if name not in parser.used and not name.startswith(TOPIC)]
        owned = {simplified(name) for name in fields}
        candidates = {name: _candidates(field, free, owned) for name, field in fields.items() if name not in sources}
        candidates = {name: found for name, found in candidates.items() if found}
        for name in self._passed_over({*sources, *candidates}):
            candidates.pop(name, None)
        if times := [column for column in candidates.get("time", ()) if simplified(column) not in _DATE_NAMES]:
            candidates["time"] = times
        for name, (column, *others) in candidates.items():
            if others:
                raise UsageError(f"{name} may be {column!r} or {others[0]!r}; choose with {self._flag(name, column)}")
            sources[name] = _time_source(column, free, parser) if name == "time" else parser.column(column)

    def _passed_over(self, found: set[str]) -> set[str]:
        """The fields that only say in another way what the user has mapped."""
        mapped = found & {name for name, place in self.settings.fields if place != UNUSED}
        passed: set[str] = set()
        if mapped and not self.has_open_fields:
            for need in (*self.needs(mapped), *self.needs(found)):
                if chosen := {name for group in need if mapped & set(group) for name in group}:
                    passed |= {name for group in need for name in group} - chosen
        return passed

    def _flag(self, name: str, column: str) -> str:
        if not self.origin.is_file:
            return f'fields.{name} = "{column}"'
        return f"--field {name}={column}" if re.fullmatch(r"[\w.@-]+", column) else f"--field '{name}={column}'"

    def _explain(
        self, unmet: list[Need], fields: Mapping[str, Field], found: Collection[str], columns: Mapping[str, object]
    ) -> str:
        lacking = [[[name for name in group if name not in found] for group in need] for need in unmet]
        wanted = ", and no ".join(" or ".join(map(" and ".join, groups[:3])) for groups in lacking)
        paths = [path for path in _paths(columns) if not path.startswith(TOPIC)]
        names = [name for groups in lacking for name in groups[0]]
        advice = " ".join(self._flag(name, _likely(fields.get(name), paths)) for name in names[:4])
        if lists := [name for name, value in columns.items() if _is_list_of_objects(value)]:
            advice += f", or set records to {lists[0]}"
        if "time" in names and self.has_clock:
            advice += ', or set time = "receipt"'
        return f"there is no {wanted} among {listed(paths)}; say where with {advice}"


def _candidates(field: Field, columns: list[str], owned: Collection[str]) -> list[str]:
    """The best columns for a field. One that bears another field's own name is not among them."""
    if field.name in columns:
        return [field.name]
    for names in ((simplified(field.name),), field.synonyms, field.fallbacks, field.last_resorts):
        allowed = set(names) - (set(owned) - {simplified(field.name)})
        if found := [column for column in columns if simplified(column) in allowed]:
            return found
    return []


def _time_source(column: str, columns: list[str], parser: Parser) -> Expression:
    """The column, with the one that has its date if there may be one."""
    name = simplified(column)
    by_name = {simplified(other): other for other in columns if other != column}
    dates = [by_name[date] for date in (name.replace("time", "date"), *_DATE_NAMES) if date in by_name]
    if dates and name not in _DATE_NAMES:
        return Dated(parser.column(dates[0]), parser.column(column))
    return parser.column(column)


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _paths(columns: Mapping[str, object], depth: int = 4) -> Iterator[str]:
    for name, value in islice(columns.items(), 200):
        if isinstance(value, dict) and value and depth:
            yield from (f"{name}.{path}" for path in _paths(value, depth - 1))
        else:
            yield name


def _likely(field: Field | None, paths: list[str]) -> str:
    """A column to suggest for a field."""
    names = (field.name, *field.synonyms) if field else ()
    words = [(path, re.findall("[a-z]+", path.lower())) for path in paths]
    return next((path for path, parts in words if any(name in parts for name in names)), "COLUMN")


def listed(names: Collection[str]) -> str:
    shown = ", ".join(name[:60] for name in islice(names, 30)) + (", ..." if len(names) > 30 else "")
    return f"the columns ({shown})"
