"""A window's chunks as files, so that they can leave memory and a start need not replay the store.

Each window has a folder of its own, with these files:

    CHUNK.events                a chunk's events, compressed (blocks.py)
    CHUNK.index                 its index, in a form that is quicker to read (core/window/packing.py)
    CHUNK.units, CHUNK.TABLE    what was prepared of it, in the same form
    CHECKPOINT.window           a hash of the settings and the code, and then the `WindowState` that they made

Names are random, and a name never gets other content. Each file ends with a CRC-32 of its name and content, so none
needs a sync: what a crash has cut short counts as missing.

Invariant: all of it can be made again from the store's events. A checkpoint counts only while the store names it.
"""

import hashlib
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import trodden.core
from trodden.connectors.store.blocks import compressed, table_in
from trodden.core.arrays import Columns, Runs, changes
from trodden.core.events import is_annotation
from trodden.core.options.common import Settings
from trodden.core.window.chunk import CacheDamaged
from trodden.core.window.packing import Packed, packed, unpacked
from trodden.core.window.window import SavedChunk, WindowState

_BYTES_LEFT_FREE = 256 * 2**20
_SEARCH_BYTES_PER_UNIT_BYTE = 5
_MEMORY_PER_RESIDENT_EVENT = 300  # bytes, so that the events of `mine` take about a tenth of it
_BYTES_CHECKED_AT_START = 2**26
_MOST_BYTES_UNPACKED, _MEMORY_PER_BYTE_UNPACKED = 2**27, 32
_FEW_VALUES = 2000
_ColumnValues = dict[str, list[float] | None]


class _Checkpoint(NamedTuple):
    chunks: list[tuple[str, _ColumnValues, bytes]]
    """For each its name, its columns, and a bit for each stretch that is alive."""
    texts: dict[str, list[str | None]]
    numbers: tuple[int, int, int]


class _Unpacked:
    """The prepared tables that were read last, by file name. The next search mostly reads the same ones."""

    def __init__(self) -> None:
        self._room = min(_MOST_BYTES_UNPACKED, machine_memory() // _MEMORY_PER_BYTE_UNPACKED)
        self._tables: dict[str, tuple[Runs, int]] = {}
        """With their bytes, in the order of their last use."""
        self._lock = Lock()

    def get(self, name: str, read: Callable[[], Runs | None]) -> Runs | None:
        kept = self._tables.get(name)
        if (runs := kept[0] if kept else read()) is None:
            return None
        arrays = runs.starts, runs.origins, *runs.columns.values(), *runs.heads.values()
        with self._lock:
            self._drop(name)
            self._tables[name] = runs, (size := sum(values.nbytes for values in arrays))
            self._room -= size
            while self._room < 0:
                self._drop(next(iter(self._tables)))
        return runs

    def drop(self, name: str) -> None:
        with self._lock:
            self._drop(name)

    def _drop(self, name: str) -> None:
        self._room += self._tables.pop(name, (None, 0))[1]


class WindowCache:
    """The folder of one window, which is made when it is first written to. Any thread may use it."""

    def __init__(self, folder: Path, resident_events: int | None) -> None:
        self.folder, self.resident_events = folder, resident_events
        self.search_bytes = machine_memory() // _SEARCH_BYTES_PER_UNIT_BYTE
        self.is_damaged = False
        self.unpacked = _Unpacked()
        self._is_closed = False
        self._writing = Lock()
        self._in_use: WeakValueDictionary[str, _ChunkFiles] = WeakValueDictionary()

    @staticmethod
    def new(parent: Path, resident_events: int | None) -> "WindowCache":
        return WindowCache(parent / secrets.token_hex(8), resident_events)

    def close(self) -> None:
        """Write nothing more, so that the folder can be deleted for good."""
        with self._writing:
            self._is_closed, self.unpacked = True, _Unpacked()

    def save(self, index: Columns, events: Columns) -> "_ChunkFiles":
        files = self._files(secrets.token_hex(8), {name: _few_values(name, events[name]) for name in events})
        self.write(f"{files.name}.index", [_packed(index)])
        self.write(f"{files.name}.events", [compressed(pa.table(events))])
        return files

    def write_checkpoint(self, state: WindowState, settings: Settings) -> str:
        """Return the checkpoint's name. The chunks must be in this cache."""
        chunks = [(one.files.name, one.files.columns, np.packbits(one.alive).tobytes()) for one in state.chunks]
        content = _Checkpoint(chunks, state.texts, (state.edge, state.truncated_edge, state.serial))
        self.write(f"{(name := secrets.token_hex(8))}.window", [_key(settings), msgspec.msgpack.encode(content)])
        return name

    def read_checkpoint(self, name: str, settings: Settings) -> WindowState | None:
        """Return None if it is of other settings or code. Raises CacheDamaged if a file that it needs is.

        Of a long history, only some events are checked here, to keep a start short. Every later read checks its own.
        """
        content = self.read(f"{name}.window")
        if content[: len(key := _key(settings))] != key:
            return None
        checkpoint, chunks = msgspec.msgpack.decode(content[len(key) :], type=_Checkpoint), []
        budget = _BYTES_CHECKED_AT_START
        for chunk, columns, bits in checkpoint.chunks:
            budget -= len(self.read(f"{chunk}.events")) if budget > 0 else 0
            [index] = _unpacked(self.read(f"{chunk}.index"))
            alive = np.unpackbits(np.frombuffer(bits, np.uint8), count=index["key"].size).view(np.bool_)
            chunks.append(SavedChunk(self._files(chunk, columns), alive, index))
        return WindowState(chunks, checkpoint.texts, *checkpoint.numbers)

    def tidy(self, kept: Collection[str]) -> None:
        """Delete the files of all but these checkpoints and chunks, and the chunks that are still in use."""
        with suppress(OSError):  # what is left is found again next time
            for path in list(self.folder.iterdir()):
                if (name := path.name.partition(".")[0]) not in kept and name not in self._in_use:
                    self.unpacked.drop(path.name)
                    path.unlink()

    def _files(self, name: str, columns: _ColumnValues) -> "_ChunkFiles":
        self._in_use[name] = files = _ChunkFiles(self, name, columns)
        return files

    def write(self, name: str, parts: Iterable[bytes | memoryview]) -> None:
        path, crc = self.folder / name, zlib.crc32(name.encode())
        with self._writing:
            if self._is_closed:
                raise OSError(f"the cache {self.folder} is closed")
            for folder in self.folder.parent, self.folder:
                folder.mkdir(mode=0o700, exist_ok=True)
            if shutil.disk_usage(self.folder).free < _BYTES_LEFT_FREE:
                raise OSError("the disk is nearly full, and the rest is left to the store")
            path.unlink(missing_ok=True)  # a damaged one
            try:
                with path.open("xb") as file:
                    for part in parts:
                        crc = zlib.crc32(part, crc)
                        file.write(part)
                    file.write(crc.to_bytes(4))
            except OSError:
                path.unlink(missing_ok=True)
                raise

    def read(self, name: str) -> memoryview:
        if (data := _content_of(self.folder / name)) is not None:
            return data
        self.is_damaged = True
        raise CacheDamaged(f"the cache file {name} is missing or damaged, so the window is being rebuilt")


@contextmanager
def temporary_cache() -> Iterator[WindowCache | None]:
    """Yield a cache that is written to only once events would crowd the memory, or None with nowhere to write."""
    try:
        folder = Path(tempfile.gettempdir(), f"trodden-{secrets.token_hex(8)}")
    except FileNotFoundError:
        yield None
        return
    try:
        yield (made := WindowCache(folder, machine_memory() // _MEMORY_PER_RESIDENT_EVENT))
    finally:
        made.close()
        shutil.rmtree(folder, ignore_errors=True)


class _ChunkFiles:
    def __init__(self, cache: WindowCache, name: str, columns: _ColumnValues) -> None:
        self._cache, self.name, self.columns = cache, name, columns

    def events(self) -> Columns:
        return _columns_in(self._cache.read(f"{self.name}.events"))

    def keep(self, name: str, prepared: Runs) -> None:
        runs = {"starts": prepared.starts, "origins": prepared.origins}
        self._cache.write(f"{self.name}.{name}", [_packed(prepared.columns, runs, prepared.heads)])

    def prepared(self, name: str) -> Runs | None:
        path = self._cache.folder / f"{self.name}.{name}"
        return self._cache.unpacked.get(path.name, lambda: _prepared_in(path))


def _prepared_in(path: Path) -> Runs | None:
    if (data := _content_of(path)) is None:
        return None
    columns, runs, heads = _unpacked(data)
    return Runs(columns, runs["starts"], runs["origins"], heads)


def _packed(*groups: Columns) -> bytes:
    return msgspec.msgpack.encode([{name: packed(values) for name, values in group.items()} for group in groups])


def _unpacked(data: memoryview) -> list[Columns]:
    groups = msgspec.msgpack.decode(data, type=list[dict[str, Packed]])
    return [{name: unpacked(one) for name, one in group.items()} for group in groups]


def _few_values(name: str, values: NDArray[Any]) -> list[float] | None:
    if not is_annotation(name):
        return None
    distinct = np.unique(values[changes(values)])
    distinct = distinct[~np.isnan(distinct) if distinct.dtype.kind == "f" else distinct >= 0]
    return list(map(float, distinct)) if distinct.size <= _FEW_VALUES else None


def _content_of(path: Path) -> memoryview | None:
    """Return None if the file is missing or damaged."""
    with suppress(OSError):
        data = memoryview(path.read_bytes())
        if len(data) > 4 and zlib.crc32(data[:-4], zlib.crc32(path.name.encode())) == int.from_bytes(data[-4:]):
            return data[:-4]
    return None


def _columns_in(data: memoryview) -> Columns:
    table = table_in(data)
    return {name: np.array(table[name].to_numpy()) for name in table.column_names}


def _key(settings: Settings) -> bytes:
    return hashlib.sha256(repr(settings).encode() + _code_digest()).digest()


@cache
def _code_digest() -> bytes:
    """Hash all that turns stored events into these files: the core, this package, and the libraries that compute."""
    from importlib.metadata import version  # slow to load, and `mine` does without

    digest = hashlib.sha256(repr([version(name) for name in ("h3", "numba", "numpy", "shapely")]).encode())
    for folder in Path(trodden.core.__file__).parent, Path(__file__).parent:
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


@cache
def machine_memory() -> int:
    """Return the bytes of memory that the machine has, or this process's container."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**34]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip().lstrip("/"))
        for folder in group, *group.parents:
            with suppress(OSError, ValueError):  # with no limit, the file says "max"
                sizes.append(int(("/sys/fs/cgroup" / folder / "memory.max").read_text()))
    return min(sizes)
