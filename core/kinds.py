"""The table of kinds.

Each is a subpackage with `options` (SETTINGS, QUERY), `show` (row) and `kind` (KIND). The first two never import
Numba. `recount` (RECOUNTER) measures given patterns, and a kind that predicts has `trails` (TRAILS).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from trodden.core.errors import UsageError, suggest
from trodden.core.query import Query, Settings

if TYPE_CHECKING:
    from trodden.core.kind import Kind


@dataclass(frozen=True)
class KindEntry:
    name: str
    summary: str
    units: str
    """What shares refer to."""
    own_formats: tuple[str, ...] = ()

    def _part(self, module: str, name: str) -> Any:
        return getattr(import_module(f"trodden.core.{self.name}.{module}"), name)

    @property
    def settings(self) -> type[Settings]:
        return cast(type[Settings], self._part("options", "SETTINGS"))

    @property
    def query(self) -> type[Query]:
        return cast(type[Query], self._part("options", "QUERY"))

    @property
    def row(self) -> Callable[[Mapping[str, Any]], dict[str, str]]:
        """Makes one pattern of a JSON answer a row of a table for people, by heading."""
        return cast(Callable[[Mapping[str, Any]], dict[str, str]], self._part("show", "row"))

    def load(self) -> Kind[Any, Any]:
        return cast("Kind[Any, Any]", self._part("kind", "KIND"))


KINDS = {
    entry.name: entry
    for entry in (
        KindEntry("routes", "Frequent routes and their travel times, from GPS points.", "trips", ("geojson",)),
        KindEntry("sequences", "Frequent sequences with gaps, from clicks or other events.", "sessions", ("spmf",)),
        KindEntry("paths", "Frequent runs of consecutive items, from clicks or letters.", "sessions", ("spmf",)),
        KindEntry("colocations", "Features that are often near each other.", "instances", ("geojson",)),
        KindEntry("ranges", "Usual combinations of ranges, from uncertain readings.", "readings"),
    )
}


def kind_named(name: object) -> KindEntry:
    if not isinstance(name, str) or name not in KINDS:
        raise UsageError(f"unknown kind {name!r:.80}; {suggest(str(name), KINDS)}")
    return KINDS[name]
