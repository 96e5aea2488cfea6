"""GPX, TCX, KML and XES, read as a stream of XML tags.

A format says what to do at a path of tags. That is worked out once for each path and kept in a trie, since the Python
calls for each tag are most of the cost. The rows are gathered as Arrow tables until the file ends, since only then is
it known whether its tracks are those of one device.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.decoded import Rejections
from trodden.connectors.decoder import Decoder
from trodden.connectors.fields.mapping import UNUSED, NotData
from trodden.connectors.fields.names import device_of_file
from trodden.connectors.formats.base import Format
from trodden.connectors.formats.source import Source, chunks_of
from trodden.connectors.limits import MAX_LINE_BYTES, check_document_size, size_text
from trodden.connectors.parsing.columns import Conventions, coded, whole
from trodden.connectors.parsing.times import read_times
from trodden.connectors.raw import RawBatch, table_groups
from trodden.core.errors import UsageError
from trodden.core.times import MINUTE

Attributes = dict[str, str]
Row = dict[str, Any]

_MAX_DEPTH = 100
_MAX_PATHS = 10_000
_MAX_ATTRIBUTES = 200
_LINE, _GROUP = "@line", "@group"


@dataclass(slots=True)
class _Tag:
    """What a format does at one path of tags."""

    opens: Callable[[Attributes], object] | None = None
    closes: Callable[[str], object] | None = None
    """It gets the tag's text."""
    column: str | None = None
    """The column of the open row that the text is."""
    is_row: bool = False
    """Whether it is a row, of which its attributes are the first columns."""
    name: str = ""
    children: dict[str, "_Tag"] = field(default_factory=dict)
    """By their names as they are written, with any prefix."""


class _Xml(Format):
    columns: tuple[str, ...] = ("time", "lat", "lon")
    """Those that every file has. KML and XES add a file's own."""

    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._parser = expat.ParserCreate(intern=None)
        self._parser.buffer_text = True
        self._parser.EntityDeclHandler = self._refuse_entity
        self._text: list[str] = []
        self._parser.CharacterDataHandler = self._text.append
        self._paths = 0
        self._ready: list[pa.Table] = []
        self._rejections = Rejections()
        self._row: Row = {}
        self._rows: list[Row] = []
        self._groups: list[Row] = [{}]
        """What the rows of each track or trace share."""
        self._names = dict.fromkeys(self.columns)

    @abstractmethod
    def _tag_at(self, path: list[str]) -> _Tag:
        """Say what to do at the last of these tags, which have no prefixes."""

    def read(self, source: Source) -> Iterator[RawBatch]:
        tables, size = [], 0
        for table in self._tables(source):
            tables.append(table)
            check_document_size(size := size + table.nbytes)
        table = pa.concat_tables(tables, promote_options="default").combine_chunks()
        table, places = self._completed(table)
        names = [name for name in table.column_names if name not in (_LINE, _GROUP)]
        mapping, used = self.own_mapping(names, **places), table.select(names[:3])

        def locate(row: int) -> tuple[str, str]:
            return f"{self.name}:{table[_LINE][row]}", str(used.slice(row, 1).to_pylist()[0])

        yield RawBatch(table_groups(mapping, table), locate, self._rejections)

    def _completed(self, table: pa.Table) -> tuple[pa.Table, dict[str, str]]:
        """Add what depends on the whole file, and say where the fields are that have no column of their name."""
        names = [(group.get("name") or "").strip() for group in self._groups]
        groups = table[_GROUP].to_numpy()
        table = table.append_column("track", coded(groups, pa.array(names, pa.string())))
        if len(names) > 2 and (owners := _owners(table, names, self.decoder.conventions)):
            file = device_of_file(self.mapper.constants)
            devices = pa.array([f"{file}/{owner}" for owner in owners], pa.string())
            table = table.append_column("device", coded(groups, devices))
        return table, {}

    def _tables(self, source: Source) -> Iterator[pa.Table]:
        fed = 0
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._handlers()
        try:
            for chunk in chunks_of(source.stream):
                self._parser.Parse(chunk if fed else chunk.removeprefix(b"\xef\xbb\xbf").lstrip())
                fed += len(chunk)
                if max(fed - self._parser.CurrentByteIndex, sum(map(len, self._text))) > MAX_LINE_BYTES:
                    raise UsageError(f"it has a tag or a text of over {size_text(MAX_LINE_BYTES)}")
                yield from self._taken()
            self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            detail = f"the XML breaks off here ({expat.ErrorString(error.code)}), and the rest is not read"
            self._rejections.reject("bad_row", f"{self.name}:{error.lineno}", detail)
        except (LookupError, ValueError) as error:  # an encoding that expat lacks
            raise UsageError(str(error)) from None
        yield from self._taken()

    def _taken(self) -> list[pa.Table]:
        tables, self._ready = [*self._ready, self._table()], []
        return tables

    def _table(self) -> pa.Table:
        rows = self._finished_rows()
        types = dict.fromkeys(self._names, pa.string()) | {_LINE: pa.int64(), _GROUP: pa.int32()}
        table = pa.table({name: pa.array([row.get(name) for row in rows], kind) for name, kind in types.items()})
        self._rows.clear()
        return table

    def _finished_rows(self) -> list[Row]:
        return self._rows

    def _handlers(self) -> tuple[Callable[[str, Attributes], None], Callable[[str], None]]:
        """These run for each tag, so they keep what they need in local names."""
        path, text, parser, rows, groups = [_Tag()], self._text, self._parser, self._rows, self._groups

        def start(name: str, attributes: Row) -> None:
            try:
                tag = path[-1].children[name]
            except KeyError:
                tag = self._new_tag(path, name)
            path.append(tag)
            text.clear()
            if tag.is_row:
                self._row, attributes[_LINE], attributes[_GROUP] = attributes, parser.CurrentLineNumber, len(groups) - 1
            elif tag.opens:
                tag.opens(attributes)

        def end(name: str) -> None:
            tag = path.pop()
            if tag.column:
                self._row[tag.column] = "".join(text)
            elif tag.is_row:
                rows.append(self._row)
            elif tag.closes:
                tag.closes("".join(text))

        return start, end

    def _new_tag(self, path: list[_Tag], written: str) -> _Tag:
        if len(path) >= _MAX_DEPTH:
            raise UsageError(f"its XML is nested over {_MAX_DEPTH} deep")
        name = written.rpartition(":")[2]
        tag = self._tag_at([*(outer.name for outer in path), name])
        tag.name, self._paths = name, self._paths + 1
        if self._paths < _MAX_PATHS:
            path[-1].children[written] = tag
        return tag

    def _refuse_entity(self, *declaration: object) -> None:
        raise UsageError("it declares XML entities, which this format has no use for")

    def _open_group(self, attributes: Attributes) -> None:
        self._groups.append({})

    def _keep(self, row: Row, name: str, value: str | None) -> None:
        """Keep an attribute that the file has named."""
        if name in self._names or (len(self._names) < _MAX_ATTRIBUTES and not name.startswith("@")):
            self._names[name] = None
            row[name] = value

    def _name_group(self, text: str) -> None:
        self._groups[-1]["name"] = text


def _owners(table: pa.Table, names: list[str], conventions: Conventions) -> list[str] | None:
    """Name a device for each track, if any two were recorded at the same time. A copy of a track is no other device."""
    times, _ = read_times(whole(table["time"]), Conventions(conventions.settings))
    summary = pa.table({"group": table[_GROUP], "time": times, "lat": table["lat"]}).filter(times.is_valid())
    measures = [("time", "min"), ("time", "max"), ("lat", "min"), ("lat", "max")]
    spans = summary.group_by("group", use_threads=False).aggregate(measures)
    keys = zip(*(spans[f"{name}_{measure}"].to_pylist() for name, measure in measures), strict=True)
    copies: dict[tuple[Any, ...], list[int]] = {}
    for group, key in zip(spans["group"].to_pylist(), keys, strict=True):
        copies.setdefault(key, []).append(group)
    owners, ends, latest, overlap = list(names), dict[str, int](), None, False
    for (start, end, *_), groups in sorted(copies.items(), key=lambda pair: pair[0][:2]):
        overlap |= latest is not None and min(latest, end) - start > MINUTE
        latest = end if latest is None else max(latest, end)
        name = names[groups[0]]
        if not name or ends.get(name, start) > start:
            name = f"{name} {groups[0]}".strip()
        ends[name] = end
        for group in groups:
            owners[group] = name
    return owners if overlap else None


class Gpx(_Xml):
    """Track points. Waypoints and planned routes are not travel."""

    def _tag_at(self, path: list[str]) -> _Tag:
        match path:
            case [*_, "trk"]:
                return _Tag(opens=self._open_group)
            case [*_, "trk", "name"]:
                return _Tag(closes=self._name_group)
            case [*_, "trkpt"]:
                return _Tag(is_row=True)
            case [*_, "trkpt", "time"]:
                return _Tag(column="time")
            case [*_, "wpt" | "rtept"]:
                return _Tag(opens=lambda _: self._rejections.ignore("waypoint"))
        return _Tag()

    def _completed(self, table: pa.Table) -> tuple[pa.Table, dict[str, str]]:
        if not table.num_rows and self._rejections.ignored and not self._rejections.rejected:
            raise NotData("it has only waypoints or planned routes, and no recorded track with times")
        return super()._completed(table)


class Tcx(_Xml):
    """Garmin's Training Center XML. Indoors, a track point has a pulse and no position."""

    def _tag_at(self, path: list[str]) -> _Tag:
        match path:
            case [*_, "Activity" | "Course"]:
                return _Tag(opens=self._open_group)
            case [*_, "Trackpoint"]:
                return _Tag(is_row=True)
            case [*_, "Trackpoint", "Time"]:
                return _Tag(column="time")
            case [*_, "Trackpoint", "Position", "LatitudeDegrees"]:
                return _Tag(column="lat")
            case [*_, "Trackpoint", "Position", "LongitudeDegrees"]:
                return _Tag(column="lon")
        return _Tag()

    def _finished_rows(self) -> list[Row]:
        located = [row for row in self._rows if "lat" in row]
        if indoors := len(self._rows) - len(located):
            self._rejections.ignore("no_fix", indoors)
        return located


class Kml(_Xml):
    """A placemark is a timed track, or one place with its name, folder and data. An area counts by its centre."""

    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._whens: list[str] = []
        self._coords: list[str] = []
        self._key = self._folder = ""
        self._has_track = False
        self._row = {_LINE: 0}  # for a track outside any placemark

    def _tag_at(self, path: list[str]) -> _Tag:
        match path:
            case [*_, "Folder", "name"]:
                return _Tag(closes=self._name_folder)
            case [*_, "Placemark"]:
                return _Tag(opens=self._open_placemark, closes=self._close_placemark)
            case [*_, "Placemark", "name"]:
                return _Tag(closes=self._name_placemark)
            case [*_, "Data"]:
                return _Tag(opens=self._open_data)
            case [*_, "Data", "value"]:
                return _Tag(closes=self._close_data)
            case [*_, "SimpleData"]:
                return _Tag(opens=self._open_data, closes=self._close_data)
            case [*_, "TimeSpan", "begin"]:
                return _Tag(column="time")
            case [*_, "Point", "coordinates"]:
                return _Tag(closes=self._close_point)
            case [*_, "outerBoundaryIs", "LinearRing", "coordinates"]:
                return _Tag(closes=self._close_ring)
            case [*_, "Track"]:
                return _Tag(opens=lambda _: self._whens.clear(), closes=self._close_track)
            case [*_, "when"]:
                return _Tag(closes=self._whens.append)
            case [*_, "coord"]:
                return _Tag(closes=self._coords.append)
        return _Tag()

    def _open_placemark(self, attributes: Attributes) -> None:
        self._open_group(attributes)
        self._row = {_LINE: self._parser.CurrentLineNumber, _GROUP: len(self._groups) - 1}
        self._whens.clear()
        self._has_track = False

    def _open_data(self, attributes: Attributes) -> None:
        self._key = attributes.get("name", "")

    def _close_data(self, text: str) -> None:
        if self._key.lower() not in ("", "lat", "lon", "device", "track"):
            self._keep(self._row, self._key, text)

    def _name_folder(self, text: str) -> None:
        self._folder = text

    def _name_placemark(self, text: str) -> None:
        self._name_group(text)
        self._keep(self._row, "name", text)

    def _close_point(self, text: str) -> None:
        self._row["lon"], self._row["lat"], *_ = *text.split(","), None

    def _close_ring(self, text: str) -> None:
        if "lat" not in self._row:
            from trodden.connectors.parsing.geometry import read_centres

            ring = ",".join(" ".join(corner.split(",")[:2]) for corner in text.split())
            x, y, _ = read_centres(pa.array([f"POLYGON(({ring}))"]))
            self._row["lon"], self._row["lat"] = x.cast(pa.string())[0].as_py(), y.cast(pa.string())[0].as_py()

    def _close_track(self, text: str) -> None:
        # With times missing, no one can say which position each belongs to.
        size = len(self._coords)
        times = pa.array(self._whens if len(self._whens) == size else [None] * size, pa.string())
        coords = pc.ascii_ltrim_whitespace(pc.replace_substring(pa.array(self._coords, pa.string()), ",", " "))
        pairs = pc.list_slice(pc.ascii_split_whitespace(coords, max_splits=2), 0, 2, return_fixed_size_list=True)
        lon, lat = (pc.list_element(pairs, index) for index in range(2))
        where = {_LINE: np.full(size, self._row[_LINE]), _GROUP: np.full(size, len(self._groups) - 1, np.int32)}
        self._ready.append(pa.table({"time": times, "lat": lat, "lon": lon} | where))
        self._coords.clear()
        self._has_track = True

    def _close_placemark(self, text: str) -> None:
        if self._has_track:
            return
        if "lat" not in self._row:
            self._rejections.ignore("line_without_times")
            return
        self._row["time"] = next(iter(self._whens), self._row.get("time"))
        self._keep(self._row, "folder", self._folder)
        self._rows.append(self._row.copy())  # the next folder's own data is not this placemark's

    def _completed(self, table: pa.Table) -> tuple[pa.Table, dict[str, str]]:
        table, places = super()._completed(table)
        return table.drop_columns("time") if table["time"].null_count == len(table) > 0 else table, places


class Xes(_Xml):
    """Event logs of processes. A trace is a session, and its attributes are columns that start with `case:`."""

    columns = ("concept:name",)

    def _tag_at(self, path: list[str]) -> _Tag:
        match path:
            case [*_, "trace"]:
                return _Tag(opens=self._open_group)
            case [*_, "event"]:
                return _Tag(is_row=True)
            case [*_, "event" | "trace" as owner, "string" | "date" | "int" | "float" | "boolean" | "id"]:
                return _Tag(opens=self._add_to_event if owner == "event" else self._add_to_trace)
        return _Tag()

    def _add_to_event(self, attributes: Attributes) -> None:
        self._keep(self._row, attributes.get("key", "@"), attributes.get("value"))

    def _add_to_trace(self, attributes: Attributes) -> None:
        self._groups[-1][f"case:{attributes.get('key')}"] = attributes.get("value")

    def _completed(self, table: pa.Table) -> tuple[pa.Table, dict[str, str]]:
        self._groups = [
            {"case:concept:name": f"{self.mapper.constants['@file']} {number}"} | group
            for number, group in enumerate(self._groups)
        ]
        names = list(dict.fromkeys(name for group in self._groups for name in group))[:_MAX_ATTRIBUTES]
        for name in (name for name in names if name not in table.column_names):
            values = pa.array([group.get(name) for group in self._groups], pa.string()).dictionary_encode()
            table = table.append_column(name, pc.take(values, table[_GROUP]))
        places = {"session": "case:concept:name", "item": "concept:name", "user": UNUSED}
        return table, places | {"time": "time:timestamp"}
