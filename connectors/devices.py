"""Whose track a file is, when it does not plainly say. A wrong guess would mix or split tracks, and so the routes."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.times import HOUR

_FEWEST_ROWS = 20
_KM_PER_DEGREE = 111.2
_NAMES_NO_DEVICE = re.compile(
    r"(?i)((gps|track|trace|trip|log|data|point|position|location|export|activity)s?[ _-]?)*"
    r"((19|20)\d\d([-_.]?[01]\d[-_.]?[0-3]\d|[-_.][01]\d)[\dTZ :._+-]*)?"
)


def device_of_file(constants: Mapping[str, str]) -> str:
    """The file's name. Any device's folder may have a 2026-05-14 or a track, so such a name includes the folder."""
    name, folder = constants["@file"], constants.get("@folder")
    return f"{folder}/{name}" if folder and _NAMES_NO_DEVICE.fullmatch(name) else name


def seem_row_numbers(events: pa.Table) -> bool:
    """Whether the devices count up from row to row while time passes."""
    ids = events["device"].slice(0, 1000).cast(pa.string())
    if events.num_rows < _FEWEST_ROWS or not pc.all(pc.match_substring_regex(ids, r"^\d{1,18}$")).as_py():
        return False
    are_distinct = pc.count_distinct(events["device"].cast(pa.string())).as_py() == events.num_rows
    times_differ = pc.count_distinct(events["time"]).as_py() * 5 > events.num_rows
    return bool(are_distinct and times_differ and (np.diff(ids.cast(pa.int64()).to_numpy()) > 0).all())


def seem_several_tracks(events: pa.Table, max_speed: float) -> bool:
    """Whether a good part of the steps from one point to the next are impossible for one device."""
    if events.num_rows < _FEWEST_ROWS or not {"lat", "lon"} <= set(events.column_names):
        return False
    time, lat, lon = (events[name].to_numpy() for name in ("time", "lat", "lon"))
    order = np.argsort(time, kind="stable")
    order = order[(lat[order] != 0) | (lon[order] != 0)]
    east = ((np.diff(lon[order]) + 180) % 360 - 180) * np.cos(np.radians(lat[order][1:]))
    km = np.hypot(np.diff(lat[order]), east) * _KM_PER_DEGREE
    jumps = km > np.maximum(0.2, max_speed * np.diff(time[order]) / HOUR)
    return bool(jumps.sum() * 5 > order.size)
