"""Finding what became of followed files: renamed, copied and truncated, written anew, or gone."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePath

from msgspec.structs import replace

from trodden.connectors.paths import bare_name
from trodden.connectors.positions import Position, Stamp


def stamps_of(paths: Iterable[str]) -> dict[str, Stamp]:
    stamps = {}
    for path in paths:
        with suppress(OSError):
            stamps[path] = Stamp.of(os.stat(path))  # noqa: PTH116 (thousands, twice a second)
    return stamps


def relocate(positions: Mapping[str, Position], stamps: Mapping[str, Stamp]) -> tuple[dict[str, Position], set[str]]:
    """Each position under the path that now has its content, and the rotated files that came and went unseen."""
    placed = {path: position for path, position in positions.items() if _is_in_place(path, position, stamps.get(path))}
    moved = positions.keys() - placed.keys()
    if not moved:
        return placed, set()
    nearby = _Nearby({Path(path).parent for path in moved}, stamps)
    unseen: set[str] = set()
    # The longest first: a file that starts with much that was read also starts with a bare header.
    for path in sorted(moved, key=lambda path: (-positions[path].offset, path)):
        position = positions[path]
        rotations = nearby.rotations(path, position)
        unseen.update(rotations)
        candidates = [*nearby.renamed(position, rotations), *rotations]
        # A file with the same events under the same name is a new export, whichever file got the old one's inode.
        if path in stamps:
            candidates.insert(0 if position.has_events and not rotations else len(candidates), path)
        heirs = (c for c in candidates if c not in placed and _starts_as_read(c, position, nearby.stamps[c]))
        if heir := next(heirs, None):
            is_rotated = position.is_rotated or heir != path
            if is_rotated or heir in stamps:
                stamp = nearby.stamps[heir]
                placed[heir] = replace(
                    position, stamp=stamp, is_done=False, is_rotated=is_rotated, whole_size=stamp.size
                )
        elif path in stamps and not rotations and not position.is_rotated:
            placed.setdefault(path, Position(position.origin, stamps[path], whole_size=stamps[path].size))
    return placed, unseen - placed.keys()


class _Nearby:
    """The followed files, and all others in the folders where one has moved."""

    def __init__(self, folders: set[Path], followed: Mapping[str, Stamp]) -> None:
        self.stamps = dict(followed)
        for folder in folders:
            with suppress(OSError):
                self.stamps |= stamps_of(str(path) for path in folder.iterdir() if path.is_file())
        self._by_inode: dict[int, list[str]] = defaultdict(list)
        self._by_name: dict[PurePath, list[str]] = defaultdict(list)
        for path, stamp in sorted(self.stamps.items(), key=lambda pair: pair[1].modified):
            self._by_inode[stamp.inode].append(path)
            self._by_name[bare_name(path)].append(path)

    def rotations(self, path: str, position: Position) -> list[str]:
        """The files such as a.csv.1 that were written since a.csv was last read, oldest first."""
        alike = (other for other in self._by_name[bare_name(path)] if other not in (path, str(bare_name(path))))
        return [other for other in alike if self.stamps[other].modified >= position.stamp.modified]

    def renamed(self, position: Position, rotations: list[str]) -> list[str]:
        # A new file may get the inode of a deleted one, and a header alone does not tell them apart.
        paths = self._by_inode[position.stamp.inode]
        return [path for path in paths if position.has_events or path in rotations]


def _starts_as_read(path: str, position: Position, stamp: Stamp) -> bool | None:
    """None if the file cannot be read."""
    try:
        with Path(path).open("rb") as file:
            return position.is_start_of(file, stamp)
    except OSError:
        return None


def _is_in_place(path: str, position: Position, stamp: Stamp | None) -> bool:
    if stamp is None or stamp.inode != position.stamp.inode:
        return False
    return stamp == position.stamp or _starts_as_read(path, position, stamp) is not False
