"""Prepared road maps in the cache folder. Deleting them changes no answer.

A map is one Arrow file with a single row, in which each array of the graph is a list. It is mapped into memory, so
opening it reads nothing, and processes share its pages. Beside it, a small file remembers the checksum of a source
file for as long as its size and dates hold.
"""

import hashlib
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from trodden.connectors.sinks import replace_file
from trodden.core.errors import UsageError
from trodden.core.jit import cache_folder
from trodden.core.routes.roads import graph, hierarchy, nearby, profiles
from trodden.core.routes.roads.graph import Edges, RoadGraph, build_graph
from trodden.core.routes.roads.hierarchy import Hierarchy
from trodden.core.routes.roads.nearby import Segments
from trodden.core.routes.roads.profiles import RoadMap

Progress = Callable[[int, int], None]
_CREDIT = "© OpenStreetMap contributors"
_NO_COPYRIGHT = re.compile(rb'<osm\s[^>]*\bcopyright=""')
_PARTS: dict[str, Any] = {"segments": Segments, "edges": Edges, "hierarchy": Hierarchy}
_open: dict[str, RoadGraph] = {}
_lock = threading.Lock()


def road_map(path: Path, travel: str) -> RoadMap:
    """Return the map in an OpenStreetMap file. It is opened, or else prepared, when its graph is first asked for."""
    path = path.absolute()
    checksum = _checksum(path, travel)
    return RoadMap(checksum, path.name, _credit(path), partial(_graph, path, travel, checksum))


def _credit(path: Path) -> str | None:
    """Credit OpenStreetMap, unless the file only borrows its format and says so."""
    with path.open("rb") as file:
        return None if _NO_COPYRIGHT.search(file.read(512)) else _CREDIT


def _graph(path: Path, travel: str, checksum: str, progress: Progress = lambda done, total: None) -> RoadGraph:
    with _lock:
        if checksum not in _open:
            try:
                _open[checksum] = _from_arrow(_read(checksum))
            except (OSError, pa.ArrowException):
                _open[checksum] = _from_arrow(_prepare(path, travel, checksum, progress))
    return _open[checksum]


def _prepare(path: Path, travel: str, checksum: str, progress: Progress) -> pa.RecordBatch:
    from trodden.connectors.roads.osm import read_ways

    if _checksum(path, travel) != checksum:
        raise UsageError(f"roads: {path} is not the map that the run began with; each worker needs the same file")
    arrays = _to_arrow(build_graph(read_ways(path, travel, progress), progress))
    content = pa.BufferOutputStream()
    with pa.ipc.new_file(content, arrays.schema) as writer:
        writer.write_batch(arrays)
    try:
        _write(f"{checksum}.arrow", memoryview(content.getvalue()))
        return _read(checksum)
    except OSError:  # the next start prepares it again
        return arrays


def _checksum(path: Path, travel: str) -> str:
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            note = _digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) + ".checksum"
            with suppress(OSError):
                return _digest(_cached(note).read_bytes(), travel, _code())
            content = hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise UsageError(f"roads: cannot read {path}: {error.strerror}") from None
    with suppress(OSError):
        _write(note, content)
    return _digest(content, travel, _code())


@cache
def _code() -> str:
    sources = [Path(str(module.__file__)) for module in (graph, hierarchy, nearby, profiles)]
    return _digest(*(source.read_bytes() for source in (*sources, Path(__file__), Path(__file__).with_name("osm.py"))))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _cached(name: str) -> Path:
    if not (folder := cache_folder()):
        raise PermissionError("the cache folder cannot be written")
    return folder / "roads" / name


def _write(name: str, content: bytes | memoryview) -> None:
    replace_file(_cached(name), [content], durable=True)


def _read(checksum: str) -> pa.RecordBatch:
    return pa.ipc.open_file(pa.memory_map(str(_cached(f"{checksum}.arrow")))).get_batch(0)


def _to_arrow(roads: RoadGraph) -> pa.RecordBatch:
    columns = {"names": roads.names}
    for part in _PARTS:
        for name, values in getattr(roads, part)._asdict().items():
            flat = pa.array(values.reshape(-1))
            columns[name] = pa.FixedSizeListArray.from_arrays(flat, values.shape[1]) if values.ndim > 1 else flat
    return pa.record_batch({name: pa.LargeListArray.from_arrays([0, len(v)], v) for name, v in columns.items()})


def _from_arrow(arrays: pa.RecordBatch) -> RoadGraph:
    def array(name: str) -> np.ndarray[Any, Any]:
        values = arrays[name].values
        is_table = pa.types.is_fixed_size_list(values.type)
        flat: np.ndarray[Any, Any] = (values.values if is_table else values).to_numpy()
        return flat.reshape(-1, values.type.list_size) if is_table else flat

    parts = {part: holder(*map(array, holder._fields)) for part, holder in _PARTS.items()}
    return RoadGraph(**parts, names=arrays["names"].values)
