"""Trips as trails. A symbol is a key of `Places`."""

from typing import Any

import numpy as np

from trodden.core.arrays import Floats, Ints
from trodden.core.chunk import Chunk
from trodden.core.prediction.trails import Trails
from trodden.core.routes.cells import cell_visits
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.places import Places, place_keys, position_in
from trodden.core.routes.sphere import to_degrees, to_points
from trodden.core.routes.stretches import finds_stays
from trodden.core.runs import Runs
from trodden.core.snapshot import Snapshot


class RouteTrails(Trails[RouteSettings]):
    step = "place"

    def of(self, units: Runs, settings: RouteSettings) -> Runs:
        columns = {"symbol": place_keys(units), "time": units["time"], "device": units["device"]}
        return Runs(columns, units.starts, units.origins)

    def named(self, text: str, snapshot: Snapshot[RouteSettings]) -> list[int] | None:
        given, zones = snapshot.names("place"), snapshot.settings.zones
        if (code := given.code_of(text)) >= 0:
            return [-1 - code]
        if zones and text in zones.names:
            return [zones.names.index(text)]
        # Where places have names, 1,2 is two of them.
        is_list = "," in text and self.named(text.rpartition(",")[2].strip(), snapshot)
        position = None if is_list else position_in(text)
        return _keys_at(*position, snapshot.settings).tolist() if position else None

    def described(self, symbols: Ints, snapshot: Snapshot[RouteSettings]) -> list[dict[str, Any]]:
        places, labels = Places.keyed(symbols, snapshot.names("place"), snapshot.settings), snapshot.settings.labels
        centres = np.stack(to_degrees(places.centres)[::-1], axis=1).round(6).tolist()
        described: list[dict[str, Any]] = [
            {"place": name, "centre": centre if key >= 0 else None}
            for name, centre, key in zip(places.names(), centres, symbols.tolist(), strict=True)
        ]
        if labels:
            for place, number in zip(described, places.labels().tolist(), strict=True):
                place["label"] = labels.names[number] if number >= 0 else None
        return described

    def merges_repeats(self, settings: RouteSettings) -> bool:
        return True

    def under_way(self, latest: Runs, chunk: Chunk, stretch: int, settings: RouteSettings) -> Ints:
        """A device that has long reached no new place, or has only just set out, has its place and no direction."""
        events, last = chunk.stretches.columns, chunk.stretches.starts[stretch + 1] - 1
        if "place" in events and events["place"][last] >= 0:
            return latest["symbol"] if latest else -1 - events["place"][last : last + 1].astype(np.int64)
        may_stay = settings.stay and not settings.zones and finds_stays(events, np.array([last, last + 1]))[0]
        patience = min(settings.stay, settings.trip_gap) if may_stay else settings.trip_gap
        if latest and events["time"][last] - latest["time"][-1] <= patience:
            return latest["symbol"]
        return _keys_at(events["lat"][last : last + 1], events["lon"][last : last + 1], settings)

    def telling_length(self, last: int, settings: RouteSettings) -> int:
        """Two cells give a direction."""
        return 2 if last >= 0 and not settings.zones else 1


def _keys_at(lat: Floats, lon: Floats, settings: RouteSettings) -> Ints:
    """The place of one position; none, if it is outside every zone."""
    if settings.zones:
        from trodden.core.routes.zones import zones_at

        zones = zones_at(settings.zones, lat, lon)
        return zones[zones >= 0]
    opens = np.ones(1, np.bool_)
    return cell_visits(to_points(lat, lon), np.zeros(1, np.int64), opens, ~opens, settings).keys


TRAILS = RouteTrails()
