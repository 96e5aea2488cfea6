"""What a road map is to the settings, and which of its ways each `travel` uses at what cost.

A cost is in metres of an ordinary main street, so a factor of 0.5 is a road that is twice as fast. Rules are never
absolute, since maps are wrong and drivers break them: a barred direction only costs more.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from trodden.core.routes.roads.graph import RoadGraph

_WRONG_WAY, _NO_ACCESS = 2.0, 2.0  # added to a way's factor
_CLOSED = ("no", "private", "agricultural", "forestry", "use_sidepath")
_OPEN = ("yes", "designated", "permissive", "destination")


@dataclass(frozen=True)
class RoadMap:
    """A map. It is small enough to send to a worker, which opens the arrays for itself."""

    checksum: str
    """Of the file, the `travel` and the code that prepared it: all that the graph depends on."""
    name: str = field(compare=False, repr=False)
    credit: str | None = field(compare=False, repr=False)
    graph: Callable[..., RoadGraph] = field(compare=False, repr=False)
    """Returns the arrays. The first call may have to prepare them, and takes a function to report its progress to."""


class Profile(NamedTuple):
    factors: Mapping[str, float]
    """By the value of `highway`. Ways of other values are left out."""
    barred: tuple[str, ...]
    """Those of the values that are closed unless a tag opens them."""
    access: tuple[str, ...]
    """The tags that open or close a way, the most specific first."""
    oneway: tuple[str, ...]

    def costs(self, tags: Mapping[str, str]) -> tuple[float, float]:
        """Return the factors along a way and against it."""
        highway = tags["highway"]
        access = next((tags[key] for key in self.access if key in tags), None)
        is_closed = access in _CLOSED or (highway in self.barred and access not in _OPEN)
        factor = self.factors[highway] + _NO_ACCESS * is_closed
        implied = self.oneway and (highway == "motorway" or tags.get("junction") in ("roundabout", "circular"))
        oneway = next((tags[key] for key in self.oneway if key in tags), "yes" if implied else "no")
        only_against, only_along = oneway in ("-1", "reverse"), oneway in ("yes", "true", "1")
        return factor + _WRONG_WAY * only_against, factor + _WRONG_WAY * only_along


_MAIN = {"motorway": 0.4, "trunk": 0.5, "primary": 0.75, "secondary": 0.9, "tertiary": 1.1}
_LINKS = {f"{name}_link": max(factor, 0.8) for name, factor in _MAIN.items()}
_MINOR = {"unclassified": 1.4, "road": 1.4, "residential": 1.7, "living_street": 3.0, "service": 3.0}
_DRIVEN = _MAIN | _LINKS | _MINOR | {"track": 4.0, "busway": 0.9, "bus_guideway": 0.9, "pedestrian": 3.0}
_MOTOR = ("motor_vehicle", "vehicle", "access")
_MOTORWAYS = ("motorway", "motorway_link", "bus_guideway")
_STREETS = {name: 1.0 for name in _DRIVEN if name not in _MOTORWAYS} | {"trunk": 1.5, "trunk_link": 1.5}
_PATHS = dict.fromkeys(("path", "footway", "cycleway", "bridleway", "steps", "corridor", "platform"), 1.0)

PROFILES = {
    "car": Profile(_DRIVEN, ("busway", "bus_guideway", "pedestrian"), ("motorcar", *_MOTOR), ("oneway",)),
    "bus": Profile(_DRIVEN, ("pedestrian",), ("bus", "psv", *_MOTOR), ("oneway:bus", "oneway:psv", "oneway")),
    "bike": Profile(
        _STREETS | _PATHS | {"cycleway": 0.8, "service": 1.2, "track": 1.2, "path": 1.2, "steps": 3.0},
        ("footway", "pedestrian", "steps", "corridor", "platform", "busway"),
        ("bicycle", "vehicle", "access"),
        ("oneway:bicycle", "oneway"),
    ),
    "foot": Profile(_STREETS | _PATHS, ("busway",), ("foot", "access"), ()),
}
