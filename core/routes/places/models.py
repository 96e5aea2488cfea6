"""Which place model a stream uses. No other module knows which models there are."""

from typing import TYPE_CHECKING

import numpy as np

from trodden.core.arrays import Codes, Columns, Floats, Ints, Mask, Runs, numbered
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.places.base import PlaceModel, Places
from trodden.core.routes.places.given import GivenPlaces
from trodden.core.routes.places.h3_cells import H3Cells
from trodden.core.window.dictionary import Names
from trodden.core.window.snapshot import Snapshot

if TYPE_CHECKING:  # only a stream with a map waits for its kernels
    from trodden.core.routes.roads.streets import Streets


def place_model(settings: RouteSettings, given: Names | None = None) -> PlaceModel:
    """Return the model of all of a stream's places. `given` has the names of `place`; only naming places needs it."""
    located = _model_for_positions(settings)
    if given is not None and not len(given):
        return located
    return _GivenOrLocated(GivenPlaces(settings, given or Names()), located)


def places_of(trips: Runs, snapshot: Snapshot[RouteSettings]) -> tuple[Places, Codes]:
    """Return the places that the trips visit, and the number of each visit's place."""
    settings = snapshot.settings
    may_be_given = not (snapshot.events or settings.labels or settings.roads)  # the first events will tell
    model = place_model(settings, None if may_be_given else snapshot.names("place"))
    visited, keys = numbered(model.keys(trips))
    return Places.of(model, keys, settings), visited


def streets_of(settings: RouteSettings) -> "Streets | None":
    """Return what draws lines along the streets and names those, if the stream has a map."""
    if not settings.roads:
        return None
    from trodden.core.routes.roads.streets import Streets

    return Streets(settings.roads)


def _model_for_positions(settings: RouteSettings) -> PlaceModel:
    if settings.zones:
        from trodden.core.routes.places.zones import Zones  # here, so that only its users wait for Shapely

        return Zones(settings, settings.zones)
    if settings.roads:
        from trodden.core.routes.places.roads import Roads

        return Roads(settings, settings.roads)
    return H3Cells(settings)


class _GivenOrLocated(PlaceModel):
    """Two models as one, since a stream may have both events that name a place and events with a position.

    A located place keeps its key, and a given place with key k has the negative key ~k. No stretch or trip has both.
    """

    def __init__(self, given: GivenPlaces, located: PlaceModel) -> None:
        self._given, self._located = given, located

    def visits(self, stretches: Runs) -> Runs:
        if "place" not in stretches.columns:
            return self._located.visits(stretches)
        is_given = stretches["place"][stretches.starts[:-1]] >= 0
        trips = self._given.visits(stretches.where(is_given))
        return trips if is_given.all() else Runs.concat([trips, self._located.visits(stretches.where(~is_given))])

    def keys(self, trips: Runs) -> Ints:
        if "place" not in trips.columns:
            return self._located.keys(trips)
        given = self._given.keys(trips)
        return np.where(given >= 0, ~given, self._located.keys(trips)) if "key" in trips.columns else ~given

    def locate(self, event: Columns) -> Ints:
        is_given = "place" in event and event["place"][0] >= 0
        return ~self._given.locate(event) if is_given else self._located.locate(event)

    def centres(self, keys: Ints) -> Floats:
        centres = self._located.centres(np.maximum(keys, 0))
        centres[keys < 0] = self._given.centres(~keys[keys < 0])
        return centres

    def names(self, keys: Ints) -> list[str]:
        given, located = iter(self._given.names(~keys[keys < 0])), iter(self._located.names(keys[keys >= 0]))
        return [next(given if key < 0 else located) for key in keys.tolist()]

    def key_named(self, name: str) -> int | None:
        key = self._given.key_named(name)
        return self._located.key_named(name) if key is None else ~key

    def known_names(self) -> tuple[str, ...] | None:
        return self._located.known_names() or None

    def order(self, keys: Ints) -> Ints:
        given, located = np.flatnonzero(keys < 0), np.flatnonzero(keys >= 0)
        return np.concatenate([given[self._given.order(~keys[given])], located[self._located.order(keys[located])]])

    def meant_by_position(self, keys: Ints, position: Columns) -> Mask:
        meant = np.zeros(keys.size, np.bool_)
        meant[keys >= 0] = self._located.meant_by_position(keys[keys >= 0], position)
        return meant

    def meant_by_street(self, keys: Ints, name: str) -> Mask | None:
        return self._located.meant_by_street(keys, name)

    def directions(self, key: int) -> list[int]:
        return self._located.directions(key)

    def join_across(self, usual: float) -> float:
        return self._located.join_across(usual)

    def is_cell(self, keys: Ints) -> Mask:
        return (keys >= 0) & self._located.is_cell(np.maximum(keys, 0))

    def neighbours(self, keys: Ints) -> Codes:
        located = np.flatnonzero(keys >= 0)
        among_located = self._located.neighbours(keys[located])
        numbers = np.full((keys.size, among_located.shape[1]), -1, np.int32)
        numbers[located] = np.append(located, -1)[among_located]
        return numbers

    def settles(self) -> bool:
        return self._located.settles()

    def along(self, points: Floats, metres: Floats) -> tuple[Ints, Floats]:
        return self._located.along(points, metres)

    def align(self, visited: Codes, starts: Ints, places: Places, voters: int) -> None:
        self._located.align(visited, starts, places, voters)

    def why_no_trips(self) -> str:
        return self._given.why_no_trips()

    def notes(self, trips: Runs) -> tuple[str, ...]:
        return self._located.notes(trips)
