"""Landmarks: the user's zones and labels as one set of shapes, by which stops, trips and ways are named."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Floats, Ints
from trodden.core.routes.options import RouteSettings

_SAME_PLACE = 1000  # metres


class Landmarks(NamedTuple):
    """A row for each shape. Shapely loads only if there are any."""

    geometries: tuple[bytes, ...]
    names: tuple[str, ...]

    @staticmethod
    def of(settings: RouteSettings) -> "Landmarks":
        sets = [shapes for shapes in (settings.zones, settings.labels) if shapes]
        names = tuple(shapes.names[number] for shapes in sets for number in shapes.name_numbers)
        return Landmarks(tuple(geometry for shapes in sets for geometry in shapes.geometries), names)

    def nearest(self, points: Floats, within: float, *, areas_only: bool = False) -> Ints:
        """Return the nearest shape of each point, or -1. An area must hold the point."""
        found, located = np.full(len(points), -1), ~np.isnan(points[:, 0])
        if self.geometries and located.any():
            from trodden.core.routes.places.labels import shapes_near

            found[located] = shapes_near(self.geometries, points[located], None if areas_only else within, 0)
        return found

    def around(self, points: Floats) -> Ints:
        """Return the smallest area around each point, or -1."""
        return self.nearest(points, 0, areas_only=True)

    def namesakes(self, asked: Iterable[str]) -> Iterator[str]:
        """Yield a note for each name that shapes far apart share, as the stops of a bus network often do."""
        for text in dict.fromkeys(asked):
            if len(shapes := [shape for shape, name in zip(*self, strict=True) if name == text]) > 1:
                from trodden.core.routes.places.labels import circles_around

                centres, radii, _ = circles_around(shapes, 0)
                metres = np.linalg.norm(centres - centres[0], axis=1)
                if (metres - radii - radii[0]).max() > _SAME_PLACE:
                    yield (
                        f"{len(shapes):,} places are called {text}, some {metres.max() / 1000:.0f} km apart, and all "
                        "count; give lat,lon to mean one."
                    )
