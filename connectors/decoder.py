"""From raw rows to checked events.

A batch passes these steps, and a row that fails one is counted and dropped: `skip_if`, parsing each field's column,
positions and placeholders, requiring the fields that the kind needs, one event for each item or point of a list,
numbering, and the kind's own validation.
In a file, a batch with an ambiguous date or number waits until a later row shows how the file writes them.
"""

import dataclasses
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.decoded import Decoded, Rejections, merged
from trodden.connectors.fields.expressions import NOTHING, Column, Constant
from trodden.connectors.fields.mapping import FieldMapper, FieldMapping, NotData
from trodden.connectors.fields.names import device_of_file
from trodden.connectors.limits import MAX_TEXT_BYTES, MAX_WAITING_BATCHES
from trodden.connectors.parsing.columns import (
    DAMAGED,
    AmbiguousValue,
    Conventions,
    Read,
    array_of,
    flags,
    only,
    read_lists,
    read_texts,
    text_of,
    whole,
)
from trodden.connectors.parsing.geometry import in_degrees, read_centres, read_vertices
from trodden.connectors.parsing.numbers import learn_marks, read_integers, read_numbers
from trodden.connectors.parsing.times import read_times, utc_offsets
from trodden.connectors.plausibility import (
    absent_names,
    check_first_events,
    names_no_device,
    nowhere,
    rejection_detail,
    totals,
)
from trodden.connectors.raw import Locate, RawBatch, RowGroup
from trodden.core.arrays import Ints, Mask
from trodden.core.errors import UsageError
from trodden.core.events import UTC_OFFSET, Field, Need, annotations_of, concat_events
from trodden.core.times import SECOND

_REASONS = {
    "text": "bad_text",
    "texts": "bad_text",
    "time": "bad_time",
    "number": "bad_number",
    "integer": "bad_number",
}
_PORTO_INTERVAL = 15 * SECOND
_NO_INTERVAL = "the points of this line have no times; set point_interval to the time between them, such as 15s"


class RowFilter:
    """Drops rows, each for the first reason that applies to it."""

    def __init__(self, rows: Ints, locate: Locate, rejections: Rejections) -> None:
        self.rows = rows
        self._locate = locate
        self._rejections = rejections
        self._dropped: Mask | None = None

    def _drop(self, chosen: Mask) -> Ints:
        if not chosen.any():
            return self.rows[:0]
        fresh = chosen if self._dropped is None else chosen & ~self._dropped
        self._dropped = chosen if self._dropped is None else chosen | self._dropped
        return np.flatnonzero(fresh)

    def ignore(self, reason: str, chosen: Mask) -> None:
        self._rejections.ignore(reason, self._drop(chosen).size)

    def skip(self, rule: str, keys: Iterable[str], chosen: Mask) -> None:
        self._rejections.skip(rule, keys, self._drop(chosen).size)

    def reject(self, reason: str, chosen: Mask, detail: Callable[[int], str]) -> None:
        def describe(at: int) -> tuple[str, str, str | bytes]:
            source, text = self._locate(int(self.rows[at]))
            return source, detail(at), text

        self._rejections.reject_each(reason, self._drop(chosen), describe)

    def sift(self, events: pa.Table) -> tuple[pa.Table, Ints]:
        if self._dropped is None:
            return events, self.rows
        return events.filter(~self._dropped), self.rows[~self._dropped]


def _lacking_in(columns: Mapping[str, pa.Array], name: str, size: int) -> Mask:
    return flags(columns[name].is_null()) if name in columns else np.ones(size, np.bool_)


def _require(need: Need, columns: Mapping[str, pa.Array], row_filter: RowFilter) -> None:
    if any(all(name in columns and not columns[name].null_count for name in group) for group in need):
        return
    groups = [group for group in need if all(name in columns for name in group)] or need
    lacking = {name: _lacking_in(columns, name, row_filter.rows.size) for group in groups for name in group}
    unmet = reduce(np.logical_and, (reduce(np.logical_or, map(lacking.__getitem__, group)) for group in groups))
    row_filter.reject("missing_field", unmet, lambda at: f"there is no value for {_first_few(lacking, at)}")


def _first_few(lacking: Mapping[str, Mask], at: int) -> str:
    return " or ".join([name for name, empty in lacking.items() if empty[at]][:4])


def _read_columns(part: RowGroup, conventions: Conventions, row_filter: RowFilter) -> dict[str, pa.Array]:
    """Parse the column of each field. A bad value becomes null, and its row is rejected."""
    sources = [pair for pair in part.mapping.sources if pair[0].name not in part.mapping.shape_axes]
    given = [(field, source.values(part.values, field.type)) for field, source in sources]
    for field, values in given:
        if field.type == "number":
            learn_marks(values, conventions)
    columns = {}
    for field, values in given:
        columns[field.name], bad = _read(field, values, conventions)
        if field.type == "time" and (offsets := utc_offsets(values)) is not None:
            columns[UTC_OFFSET] = offsets
        if bad is not None and not field.lenient:
            row_filter.reject(_REASONS[field.type], bad, partial(_bad_detail, field, values))
    return columns


def _read_shapes(part: RowGroup, row_filter: RowFilter, *, as_vertices: bool) -> dict[str, pa.Array]:
    east, north = part.mapping.shape_axes
    source = part.mapping.source_of(east) or NOTHING
    cells = part.values.column(source.name) if isinstance(source, Column) and not source.path else None
    if isinstance(cells, list):
        cells = array_of([text_of(cell) if type(cell) is not list else _json_text(cell) for cell in cells], "text")
    values = source.values(part.values, "text") if cells is None else cells
    x, y, bad = (read_vertices if as_vertices else read_centres)(values)
    if bad is not None:
        wanted = "a point or a line in WKT or as [[lon, lat], ...]" if as_vertices else "a shape in WKT"
        row_filter.reject("bad_number", bad, lambda at: f"{str(values[at])[:60]!r} is not {wanted}")
    return {east: x, north: y}


def _json_text(cell: list[object]) -> str:
    with suppress(RecursionError, UnicodeError):
        return msgspec.json.encode(cell).decode()
    return DAMAGED


def _with_degrees(columns: dict[str, pa.Array], mapping: FieldMapping, crs: str) -> dict[str, pa.Array]:
    """Turn projected positions into degrees. Those in a column called latitude may be degrees already."""
    east, north = ("lon", "lat") if {"lon", "lat"} <= columns.keys() else ("x", "y")
    if not {east, north} <= columns.keys():
        return columns
    x, y = columns.pop(east), columns.pop(north)
    lon, lat = in_degrees(x, y, crs)
    if "lat" in getattr(mapping.source_of(north), "name", "").lower() and not mapping.shape_axes:
        fit = pc.and_(pc.less_equal(pc.abs(x), 180), pc.less_equal(pc.abs(y), 90))
        lon, lat = pc.if_else(fit, x, lon), pc.if_else(fit, y, lat)
    return columns | {"lon": lon, "lat": lat}


def _without_placeholders(values: pa.Array, placeholders: tuple[float, ...]) -> pa.Array:
    numbers = values.to_numpy(zero_copy_only=False)
    if np.fmin.reduce(numbers, initial=np.inf) > max(placeholders, default=-np.inf):
        return values
    is_placeholder = np.isin(numbers, placeholders)
    return only(numbers, ~is_placeholder & ~np.isnan(numbers)) if is_placeholder.any() else values


def _read(field: Field, values: pa.Array, conventions: Conventions) -> Read:
    if field.type == "texts" and (pa.types.is_list(values.type) or pa.types.is_large_list(values.type)):
        return read_lists(values)
    if field.type == "time":
        return read_times(values, conventions)
    if field.type == "number":
        return read_numbers(values, conventions, degrees=field.name in ("lat", "lon"))
    return read_integers(values) if field.type == "integer" else read_texts(values)


def _bad_detail(field: Field, values: pa.Array, at: int) -> str:
    value = values[at].value if pa.types.is_timestamp(values.type) else values[at].as_py()
    text = text_of(value) or ""
    if text == DAMAGED:
        return f"{field.name} is an object, a list or damaged text, where one value belongs"
    if field.type == "time" and re.match(r"\s*\d\d?:\d\d", text):
        return f"time {text[:60]!r} has no date; join two columns by mapping time to '{{DATE}} {{TIME}}'"
    if field.type == "time":
        return f"time {text[:60]!r} is not one clear time in the years 2 to 9998; time_format can say how it is written"
    if field.type in ("number", "integer"):
        return f"{field.name} {text[:60]!r} is not a {'finite' if field.type == 'number' else 'whole'} number"
    if DAMAGED in text:
        return f"{field.name} {text[:60]!r} is not UTF-8; set encoding, for instance to cp1252"
    return f"{field.name} is longer than {MAX_TEXT_BYTES:,} bytes"


class _Converter:
    def __init__(self, mapper: FieldMapper, conventions: Conventions) -> None:
        self._mapper = mapper
        self._conventions = conventions
        self.found: set[str] = set()
        """The fields that any usable row so far has had a place for."""
        self.notes: list[str] = []
        self._has_devices = self._has_untimed = False

    def convert(self, batch: RawBatch, rejections: Rejections, now: int | Ints) -> tuple[pa.Table, Ints] | None:
        """Return the events in the order of their rows, and the row of each. The other rows go to `rejections`."""
        usable = (part.mapping for part in batch.parts if not part.mapping.problem)
        self.found.update(field.name for mapping in usable for field, _ in mapping.sources)
        converted = []
        for part in batch.parts:
            row_filter = RowFilter(part.rows, batch.locate, rejections)
            retained = None if batch.retained is None else batch.retained[part.rows]
            for rule, condition in zip(self._mapper.settings.skip_if, part.mapping.skips, strict=False):
                row_filter.skip(rule, part.mapping.columns, condition.holds(part.values))
            if part.mapping.problem:
                _reject_all(part.mapping, row_filter, retained)
                continue
            try:
                columns = _read_columns(part, self._conventions, row_filter)
            except AmbiguousValue as ambiguity:
                row = int(part.rows[ambiguity.row])
                raise AmbiguousValue(row, f"{batch.locate(row)[0]}: {ambiguity}") from None
            columns = self._interpreted(columns, part, row_filter)
            received = now[part.rows] if isinstance(now, np.ndarray) else now
            events, rows = self._complete_rows(columns, part.mapping, row_filter, retained, received)
            if rows.size:
                converted.append((self._mapper.kind.pack(events), rows))
        return _interleaved(converted) if converted else None

    def _interpreted(self, columns: dict[str, pa.Array], part: RowGroup, row_filter: RowFilter) -> dict[str, pa.Array]:
        """Work out the positions, and take out what only stands in for a value."""
        mapper, mapping = self._mapper, part.mapping
        if mapping.shape_axes:
            columns |= _read_shapes(part, row_filter, as_vertices=(("device",),) in mapping.needs)
        if mapper.kind.has_open_fields:
            self._drop_placeholders(columns)
            if mapper.origin.is_file:
                row_filter.ignore("total", totals(columns, has_untimed=self._has_untimed or mapper.stamps_time))
                self._has_untimed |= "time" not in columns or columns["time"].null_count > 0
        elif {"x", "y"} <= columns.keys():
            is_nowhere = nowhere(columns, mapper) & ("lat" not in columns)
            row_filter.reject("missing_field", is_nowhere, lambda _: "x and y only stand in for a missing position")
        if mapping.guesses and not self._has_devices and (("device",),) in mapping.needs:
            self._has_devices = not names_no_device(columns, mapping)
            if not self._has_devices:
                columns["device"] = Constant(device_of_file(mapper.constants)).values(part.values, "text")
        return _with_degrees(columns, mapping, mapper.settings.crs) if mapper.settings.crs else columns

    def _drop_placeholders(self, columns: dict[str, pa.Array]) -> None:
        for name, values in columns.items():
            if values.type == pa.float64():
                columns[name] = _without_placeholders(values, self._mapper.settings.missing_values)
                if columns[name] is not values and not self.notes:
                    self.notes.append(f"Some numbers, first in {name}, are among missing_values and count as empty.")

    def _one_row_a_point(self, events: pa.Table, rows: Ints, mapping: FieldMapping) -> tuple[pa.Table, Ints]:
        lons, lats = whole(events["lon"]), whole(events["lat"])
        owners = pc.list_parent_indices(lons).to_numpy()
        events = events.drop_columns(["lon", "lat"]).take(owners)
        if owners.size > rows.size:
            steps = (np.arange(owners.size) - owners.searchsorted(owners)) * self._interval(mapping)
            events = events.set_column(events.column_names.index("time"), "time", pc.add(events["time"], steps))
        return events.append_column("lat", lats.flatten()).append_column("lon", lons.flatten()), rows[owners]

    def _interval(self, mapping: FieldMapping) -> int:
        is_porto = {"TAXI_ID", "POLYLINE"} <= set(mapping.used)
        return self._mapper.settings.point_interval or (_PORTO_INTERVAL if is_porto else 0)

    def _complete_rows(
        self,
        columns: dict[str, pa.Array],
        mapping: FieldMapping,
        row_filter: RowFilter,
        retained: Mask | None,
        now: int | Ints,
    ) -> tuple[pa.Table, Ints]:
        if retained is not None:
            row_filter.ignore("retained", retained & _lacking_in(columns, "time", retained.size))
        if self._mapper.stamps_time:
            columns["time"] = pc.coalesce(columns.get("time", pa.nulls(row_filter.rows.size, pa.int64())), now)
        # In a file, a row that lacks what the others have is incomplete.
        needs = self._mapper.needs(self.found) if self._mapper.origin.is_file else mapping.needs
        if self._mapper.settings.crs and "lat" in columns:
            needs = self._mapper.needs({*self.found, "lat", "lon"} if self._mapper.origin.is_file else columns)
        for need in needs:
            _require(need, columns, row_filter)
        if (has_lines := "lon" in columns and pa.types.is_list(columns["lon"].type)) and not self._interval(mapping):
            is_line = flags(pc.greater(pc.list_value_length(columns["lon"]), 1))
            row_filter.reject("missing_field", is_line, lambda _: _NO_INTERVAL)
        events, rows = row_filter.sift(pa.Table.from_arrays(list(columns.values()), list(columns)))
        if has_lines:
            return self._one_row_a_point(events, rows, mapping)
        for name, values in columns.items():
            if pa.types.is_list(values.type):
                events, rows = _one_row_an_item(events, rows, name)
        return events, rows


def _reject_all(mapping: FieldMapping, row_filter: RowFilter, retained: Mask | None) -> None:
    if retained is not None and not mapping.source_of("time"):
        row_filter.ignore("retained", retained)
    reason = "missing_field" if isinstance(mapping.problem, NotData) else "unclear_field"
    row_filter.reject(reason, np.ones(row_filter.rows.size, np.bool_), lambda _: str(mapping.problem))


def _one_row_an_item(events: pa.Table, rows: Ints, name: str) -> tuple[pa.Table, Ints]:
    lists = whole(events[name])
    owners = pc.list_parent_indices(lists).to_numpy()
    return events.drop_columns(name).take(owners).append_column(name, lists.flatten()), rows[owners]


def _interleaved(converted: list[tuple[pa.Table, Ints]]) -> tuple[pa.Table, Ints]:
    if len(converted) == 1:
        return converted[0]
    rows = np.concatenate([rows for _, rows in converted])
    order = np.argsort(rows, kind="stable")
    return concat_events([events for events, _ in converted]).take(order), rows[order]


class Decoder:
    """Decodes the batches of one origin, in order."""

    def __init__(self, mapper: FieldMapper, *, learns: bool = True, arrival: int = 0) -> None:
        """Unless it `learns`, no row is evidence for how another is written. `arrival` is as in `Origin`."""
        self.mapper = mapper
        self.conventions = Conventions(mapper.settings, learns)
        self._number = mapper.kind.sequence_numberer(
            mapper.settings, dataclasses.replace(mapper.origin, arrival=arrival)
        )
        self._converter = _Converter(mapper, self.conventions)
        self._waiting: deque[RawBatch] = deque()
        self.ambiguity: str | None = None
        """Why batches are waiting, if any are."""
        self.has_events = False
        self.has_numbered = False
        """Whether numbering has changed a batch, so that a row may depend on those before it."""

    def decode_all(self, batches: Iterable[RawBatch], now: int = 0) -> Iterator[Decoded]:
        """Decode a whole file. It is an error if none of its rows has the fields."""
        held: list[Decoded] = []
        problem: UsageError | None = None
        for batch in batches:
            problem = problem or next((part.mapping.problem for part in batch.parts if part.mapping.problem), None)
            for decoded in self.feed(batch, now):
                held.append(decoded)
                if self._converter.found or not problem:
                    yield merged(held)
                    held = []
        self.finish()
        if problem and any(decoded.rejected for decoded in held):
            raise problem
        yield from held

    def feed(self, batch: RawBatch, now: int) -> Iterator[Decoded]:
        """Decode what can be. A batch waits, with all after it, for the evidence that settles its dates or numbers."""
        self._waiting.append(batch)
        if len(self._waiting) > 1:
            with suppress(AmbiguousValue):
                self._converter.convert(batch, Rejections(), now)
        try:
            while self._waiting:
                decoded = self.decode(self._waiting[0], now)
                self._waiting.popleft()
                self.ambiguity = None
                yield decoded
        except AmbiguousValue as ambiguity:
            self.ambiguity = str(ambiguity)
            if len(self._waiting) >= MAX_WAITING_BATCHES:
                self.finish()

    def finish(self) -> None:
        if self.ambiguity:
            raise UsageError(self.ambiguity)

    def decode(self, batch: RawBatch, now: int | Ints = 0) -> Decoded:
        """`now` is the time of receipt, of all rows or of each."""
        rejections = Rejections()
        rejections.add(batch.rejections)
        converted = self._converter.convert(batch, rejections, now)
        if not converted:
            return rejections.decoded(defaults=batch.defaults)
        events, rows = converted
        is_first = self.mapper.origin.is_file and not self.has_events
        notes = check_first_events(events, rows, batch, self.mapper) if is_first else []
        notes += [*batch.notes, *self._converter.notes]
        self.has_events = True
        annotations = annotations_of(events)
        events = events.drop_columns(list(annotations))
        if self._number:
            messages = np.zeros(rows.size, np.int64) if batch.messages is None else batch.messages[rows]
            plain, events = events, self._number(events, messages)
            self.has_numbered |= events is not plain
        events, rows = self._validated(events, annotations, RowFilter(rows, batch.locate, rejections))
        mappings = [part.mapping for part in batch.parts] if self.mapper.settings.tags else []
        columns = frozenset(annotations).union(*(mapping.used + mapping.unused for mapping in mappings))
        absent = absent_names(batch, self.mapper) if self.mapper.origin.is_file else None
        decoded = rejections.decoded(events, batch.defaults, notes)
        numbers = None if batch.messages is None else batch.messages[rows]
        assumes_utc = self.conventions.assumes_utc
        return dataclasses.replace(decoded, columns=columns, absent=absent, messages=numbers, assumes_utc=assumes_utc)

    def _validated(
        self, events: pa.Table, annotations: Mapping[str, pa.ChunkedArray], row_filter: RowFilter
    ) -> tuple[pa.Table, Ints]:
        for reason, chosen in self.mapper.kind.validate(events, self.mapper.settings).items():
            row_filter.reject(reason, chosen, partial(rejection_detail, reason, self.mapper.kind, events))
        for name, column in annotations.items():
            events = events.append_column(name, column)
        return row_filter.sift(events)
