"""The interface of a kind of place, and the numbered places of one search.

A place has a *key*, an int64 that only its model can read and that is the same in every search. A search also gives
its places *numbers* from 0, so that kernels can index arrays by them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from h3.api import basic_str as h3

from trodden.core.arrays import Codes, Columns, Floats, Ints, Mask, Runs
from trodden.core.errors import UsageError, nearest, suggest
from trodden.core.routes.options import RouteSettings

_LABEL_WITHIN = 750  # metres at resolution 9: a route ends a cell or two before the trips do
_JOIN_ACROSS = 1000  # metres at resolution 9


class PlaceModel(ABC):
    """One way to divide the world into places. A model is cheap to make, and its own keys are never negative."""

    @abstractmethod
    def visits(self, stretches: Runs) -> Runs:
        """Turn stretches of events into trips, laid out as visits.py describes."""

    def keys(self, trips: Runs) -> Ints:
        """Return the key of each visit of the trips."""
        return trips["key"]

    @abstractmethod
    def locate(self, event: Columns) -> Ints:
        """Return the key of the place that one event or position is in, or no key if it is in none."""

    @abstractmethod
    def centres(self, keys: Ints) -> Floats:
        """Return x, y, z for each place, or NaN if it has no position."""

    @abstractmethod
    def names(self, keys: Ints) -> list[str]:
        """Return what an answer calls each place."""

    def key_named(self, name: str) -> int | None:
        """Return the key of the place to which the user gave this name, if there is one."""
        return None

    def known_names(self) -> tuple[str, ...] | None:
        """Return all names that `key_named` knows, or None if later events may bring others."""
        return ()

    def order(self, keys: Ints) -> Ints:
        """Return the indices that sort the places, in an order that does not depend on how the events arrived."""
        return np.argsort(keys)

    def meant_by_position(self, keys: Ints, position: Columns) -> Mask:
        """Flag those of the places that a position in a query stands for."""
        return np.isin(keys, self.locate(position))

    def meant_by_street(self, keys: Ints, name: str) -> Mask | None:
        """Flag those of the places that are on a street, or return None if no street has this name."""
        return None

    def directions(self, key: int) -> list[int]:
        """Return the places that a key from `locate` may be, where those differ only in their direction."""
        return [key]

    def join_across(self, usual: float) -> float:
        """Return how many metres a route may leap between two cells, over rare ones."""
        return usual

    def is_cell(self, keys: Ints) -> Mask:
        """Flag the places that are small tiles of the map, of which a moving device keeps entering new ones.

        A route joins cells only across a short distance, and takes a cell's neighbours for the same road.
        """
        return np.zeros(keys.size, np.bool_)

    def neighbours(self, keys: Ints) -> Codes:
        """Return a row for each place with the indices in `keys` of those that touch it, padded with -1."""
        return np.empty((keys.size, 0), np.int32)

    def settles(self) -> bool:
        """Tell whether distinct routes are fitted to the fixes (corridors/). Such a model also gives `along`."""
        return False

    def along(self, points: Floats, metres: Floats) -> tuple[Ints, Floats]:
        """Return the keys of the places on a line, and how far along it each is entered. `metres` is that by point."""
        raise NotImplementedError

    def align(self, visited: Codes, starts: Ints, places: "Places", voters: int) -> None:
        """Edit the trips so that those on one road have the same places: those of most of the first `voters` trips."""
        return

    @abstractmethod
    def why_no_trips(self) -> str:
        """Return a note for a window that has events but no trips."""

    def notes(self, trips: Runs) -> tuple[str, ...]:
        """Return advice, if other settings would suit these trips better."""
        return ()


@dataclass(frozen=True, eq=False)
class Places:
    """Some places of one model. A place's number is its row in `keys` and `centres`."""

    model: PlaceModel
    keys: Ints
    centres: Floats
    settings: RouteSettings

    @staticmethod
    def of(model: PlaceModel, keys: Ints, settings: RouteSettings) -> "Places":
        return Places(model, keys, model.centres(keys), settings)

    def __len__(self) -> int:
        return self.keys.size

    @property
    def is_cell(self) -> Mask:
        return self.model.is_cell(self.keys)

    @property
    def has_position(self) -> Mask:
        return ~np.isnan(self.centres[:, 0])

    @property
    def join_across(self) -> float:
        return self.model.join_across(self.settings.scaled(_JOIN_ACROSS))

    def take(self, numbers: Ints | Codes) -> "Places":
        return replace(self, keys=self.keys[numbers], centres=self.centres.take(numbers, axis=0))

    def order(self) -> Ints:
        return self.model.order(self.keys)

    def names(self) -> list[str]:
        return self.model.names(self.keys)

    def neighbours(self) -> Codes:
        return self.model.neighbours(self.keys)

    def align(self, visited: Codes, starts: Ints, voters: int | None = None) -> None:
        """Align trips, given as place numbers, in place. With `voters`, only that many of the first set the way."""
        self.model.align(visited, starts, self, starts.size - 1 if voters is None else voters)

    def labels(self) -> Ints:
        """Return the number of each place's label, or -1."""
        numbers = np.full(len(self), -1)
        if self.settings.labels:
            from trodden.core.routes.places.labels import labels_near

            within, located = max(_LABEL_WITHIN, self.settings.scaled(_LABEL_WITHIN)), self.has_position
            numbers[located] = labels_near(self.settings.labels, self.centres[located], within)
        return numbers

    def meant_by(self, option: str, text: str) -> Mask:
        """Flag the places that a name, label, street, cell id or `lat,lon` stands for. `option` is for the error."""
        labels = self.settings.labels.names if self.settings.labels else ()
        if (key := self.model.key_named(text)) is not None:
            return np.isin(self.keys, key)
        if text in labels:
            return np.isin(self.labels(), labels.index(text))
        if (on_street := self.model.meant_by_street(self.keys, text)) is not None:
            return on_street
        if position := position_in(text):
            return self.model.meant_by_position(self.keys, position)
        if (names := self.model.known_names()) is None:
            return np.zeros(len(self), np.bool_)
        hint = f"; {suggest(text, [*names, *labels])}" if names or labels else ""
        if self.settings.roads:  # its streets are too many to list
            streets = self.settings.roads.graph().names.to_pylist()
            hint = f"; did you mean {found}?" if (found := nearest(text, [*names, *labels, *streets])) else hint
        street = ", a street as the map spells it" if self.settings.roads else ""
        raise UsageError(f"{option} must be a place, a label{street} or lat,lon, not {text!r:.80}{hint}")


def position_in(text: str) -> Columns | None:
    """Read `lat,lon` or an H3 cell id as one row of `lat` and `lon`. Return None for any other text."""
    try:
        lat, lon = h3.cell_to_latlng(text) if "," not in text else map(float, text.split(","))
    except (ValueError, OverflowError):
        return None
    valid = abs(lat) <= 90 and abs(lon) <= 180 and ("," in text or h3.is_valid_cell(text))
    return {"lat": np.array([lat]), "lon": np.array([lon])} if valid else None
