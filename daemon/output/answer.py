"""A result in the envelope that every interface shares, and its text in each format."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from trodden.connectors.sinks import replace_file
from trodden.core.answering.ask import ask
from trodden.core.answering.partial import PARTIAL, marked_if_partial
from trodden.core.events import times_of
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Result
from trodden.core.kinds import KINDS, KindEntry, ViewEntry
from trodden.core.options.common import Query
from trodden.core.times import FOREVER, iso, retention_text
from trodden.core.window.snapshot import Snapshot
from trodden.daemon.output.formats import SERVED_TOP, TABLE_TOP, Tiles, checked_format, format_by_suffix
from trodden.daemon.output.table import answer_table
from trodden.daemon.output.text import csv_rows, json_objects, json_rows

_MOST_ON_A_PAGE = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """The rows of a view, best first. They stay in columns until they are asked for in some form.

    In JSON they stand under the view's name. Here they are `patterns`, whatever the view.
    """

    envelope: Mapping[str, Any]
    """The JSON answer without its rows."""
    result: Result
    rejected: Mapping[str, int] = field(default_factory=dict)
    """For `mine`, the input that was not used, by reason."""
    tiles: Tiles = field(default_factory=Tiles)
    """The street map that the HTML format offers."""
    source: str | None = None
    """The stream or the files that the events are from, for the HTML format to name."""

    @classmethod
    def of(cls, kind: str, query: Query, snapshot: Snapshot[Any], result: Result) -> "Answer":
        notes, window = list(result.notes), snapshot.settings.window
        if not result.total and snapshot.events and window != FOREVER:
            notes.append(f"The setting window {retention_text(window)}.")
        envelope = {
            "kind": kind,
            "query": query.shown(),
            "settings": snapshot.settings.non_default(),
            "window": {"from": iso(snapshot.oldest), "to": iso(snapshot.newest)},
            "input": {"events": snapshot.events, "units": result.units},
            "total": result.total,
            "notes": notes,
        }
        return cls(marked_if_partial(envelope, snapshot) | dict(result.extra), result)

    @property
    def total(self) -> int:
        """How many patterns there are before `top`."""
        return self.result.total

    @cached_property
    def patterns(self) -> list[dict[str, Any]]:
        return msgspec.json.decode(b"[%b]" % b"".join(json_rows(self.result.patterns, ",")), type=list)

    def to_dict(self) -> dict[str, Any]:
        return {**self.envelope, self._view.name: self.patterns}

    def to_arrow(self) -> pa.Table:
        return self._marked(self.result.patterns)

    def to_pandas(self) -> Any:
        """Return the columns of the CSV format, and after them the lists and objects that it leaves out."""
        frame = self._flat(with_nested=True).to_pandas(maps_as_pydicts="strict")
        frame.attrs = dict(self.envelope)
        return frame

    def to_geopandas(self) -> Any:
        """Return the features of the GeoJSON format as a GeoDataFrame. It needs GeoPandas."""
        import geopandas

        features = msgspec.json.decode(b"".join(self.render("geojson")))["features"]
        crs = None if self.result.is_planar else "EPSG:4326"
        return geopandas.GeoDataFrame.from_features(features, crs, None if features else ["geometry"])

    def write(self, path: str | PathLike[str], format: str | None = None) -> None:
        """Replace a file with this answer, by default in the format that its suffix names."""
        replace_file(
            Path(path), self.render(format or format_by_suffix(self._entry, Path(path), self._view.option_value))
        )

    def render(
        self, format: str, width: int | None = None, executor: SearchExecutor | None = None
    ) -> Generator[bytes | memoryview, None, None]:
        """Yield the text in parts. `executor` can stop the second search that the maps of co-locations need."""
        view, executor = self._view, executor or SearchExecutor()
        match checked_format(self._entry, format, view.option_value):
            case "table":
                yield answer_table({**self.envelope, view.name: json_objects(self.result.patterns)}, width).encode()
            case "json":
                yield msgspec.json.encode(self.envelope)[:-1] + b',"%b":[' % view.name.encode()
                yield from json_rows(self.result.patterns, ",")
                yield b"]}\n"
            case "jsonl":
                yield from json_rows(self._marked(self.result.patterns), "\n")
                yield b"\n" if len(self) else b""
            case "csv":
                yield from csv_rows(self._flat())
            case "geojson":
                credit = self.envelope.get("roads", {}).get("credit")
                mark = {PARTIAL: self.envelope[PARTIAL]} if PARTIAL in self.envelope else {}
                head = {"type": "FeatureCollection", **mark} | ({"attribution": credit} if credit else {})
                yield msgspec.json.encode(head)[:-1] + b',"features":['
                for number, feature in enumerate(view.load().geojson(self.result, executor)):
                    marked = feature | {"properties": feature["properties"] | mark} if mark else feature
                    yield (b"," if number else b"") + msgspec.json.encode(marked)
                yield b"]}\n"
            case "spmf":
                if PARTIAL in self.envelope:
                    yield f"# {PARTIAL} {self.envelope[PARTIAL]}\n".encode()
                yield from view.load().spmf(self.result)
            case "html":
                yield self._best(_MOST_ON_A_PAGE)._report(executor)

    def _best(self, count: int) -> "Answer":
        return replace(self, result=replace(self.result, patterns=self.result.patterns.slice(0, count)))

    def _report(self, executor: SearchExecutor) -> bytes:
        from trodden.daemon.output.html import page  # most commands write no HTML

        content: dict[str, object] = {
            "answer": self.to_dict(),
            "csv": b"".join(self.render("csv")).decode(),
            "tiles": self.tiles,
            "source": self.source,
        }
        if (maps := self._view.load().instance_maps(self.result, executor)) is not None:
            content["instances"] = maps
        return page("report.js", content, self.tiles).html

    def _flat(self, *, with_nested: bool = False) -> pa.Table:
        patterns = self.result.patterns
        rows = patterns.drop_columns({"by"} & set(patterns.column_names))
        flat = self._view.load().to_csv_columns(rows)
        for name in rows.column_names if with_nested else ():
            flat = flat if name in flat.column_names else flat.append_column(name, rows[name])
        if "by" in patterns.column_names:
            flat = _with_a_row_for_each_value(flat, patterns["by"], with_nested)
        return self._marked(flat)

    def _marked(self, rows: pa.Table) -> pa.Table:
        """Say in each row if only part of the window counts, for the formats that have no place for notes."""
        if PARTIAL not in self.envelope:
            return rows
        return rows.append_column(PARTIAL, pa.repeat(self.envelope[PARTIAL], rows.num_rows))

    @property
    def _entry(self) -> KindEntry:
        return KINDS[self.envelope["kind"]]

    @property
    def _view(self) -> ViewEntry:
        return self._entry.view(self.envelope["query"].get("view"))

    def __len__(self) -> int:
        return int(self.result.patterns.num_rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.patterns)

    def __getitem__(self, key: str | int | slice) -> Any:
        """A key of the JSON answer, or a pattern by its rank."""
        if not isinstance(key, str):
            return self.patterns[key]
        return self.patterns if key == self._view.name else self.envelope[key]

    def __repr__(self) -> str:
        return answer_table(self._best(TABLE_TOP).to_dict())

    def _repr_html_(self) -> str:
        from trodden.daemon.output.notebook import notebook_html

        has_map = len(self) and "geojson" in self._view.own_formats
        return notebook_html(
            self._best(TABLE_TOP).to_dict(), self._best(SERVED_TOP)._report(SearchExecutor()) if has_map else None
        )


def without_early(events: pa.Table, due: int) -> pa.Table:
    early = times_of(events) > due
    return events.filter(~early) if early.any() else events


def answer_to(kind: str, query: Query, snapshot: Snapshot[Any], executor: SearchExecutor) -> Answer:
    return Answer.of(kind, query, snapshot, ask(KINDS[kind].load(), snapshot, query, executor))


def _with_a_row_for_each_value(flat: pa.Table, by: pa.ChunkedArray, with_nested: bool) -> pa.Table:
    """Repeat each row for each of its values, with the value in `by` and its measures in `by_support` and so on."""
    pairs = by.combine_chunks().cast(pa.list_(pa.struct([by.type.key_field, by.type.item_field])))
    values, measures = pairs.flatten().flatten()
    flat = flat.take(np.repeat(np.arange(len(pairs)), pairs.value_lengths())).append_column("by", values)
    measures = pa.Table.from_struct_array(measures).flatten()
    for name, column in zip(measures.column_names, measures.columns, strict=True):
        if with_nested or not pa.types.is_nested(column.type):
            flat = flat.append_column(f"by_{name.replace('.', '_')}", column)
    return flat
