"""JSON objects as rows. Each is read by the plan for its own keys, whatever the others have."""

import json
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from trodden.connectors.decoded import SAMPLE_LENGTH, Tally
from trodden.connectors.decoder import Part
from trodden.connectors.expressions import Cells, dig
from trodden.connectors.geojson import Record, axes_of, flattened, is_feature
from trodden.connectors.limits import MAX_COLUMNS
from trodden.connectors.plans import NotData, Plan, Planner
from trodden.core.arrays import Ints

_CACHED_PLANS = 2000
_CACHED_KEY_LETTERS = 10_000
JSON = msgspec.json.Decoder()


class BadJson(ValueError):
    pass


def parse_json(text: bytes | msgspec.Raw) -> Any:
    try:
        try:
            return JSON.decode(text)
        except ValueError:  # Python writes NaN, and one of those must not cost a thousand points
            return _lenient(bytes(text).decode("utf-8-sig", "replace"))
    except RecursionError:
        raise BadJson("the JSON is nested too deeply") from None
    except ValueError as error:
        raise BadJson(f"this is not JSON ({error})") from None


def _lenient(text: str) -> Any:
    value = json.loads(text)
    if "\\ud" in text.lower():  # half a surrogate pair is no text, and Arrow refuses it
        value = json.loads(
            json.dumps(value, ensure_ascii=False).encode(errors="surrogatepass").decode(errors="replace")
        )
    return value


def is_json(line: bytes) -> bool:
    """Whether the line is one whole object or array."""
    try:
        return isinstance(parse_json(line.lstrip(b"\x1e")), dict | list)
    except BadJson:
        return False


def shown(record: object) -> str:
    with suppress(RecursionError, ValueError):
        return json.dumps(record, separators=(",", ":"))[:SAMPLE_LENGTH]
    return ""


def are_plain(values: list[Any], place: str | None) -> bool:
    """Whether each value is one record as it stands."""
    if place or set(map(type, values)) != {dict}:
        return False
    return set().union(*values).isdisjoint(("geometry", "features"))


def records_in(value: object, place: str | None, tally: Tally, source: str) -> list[Record]:
    """The records of a JSON value: an object, an array of them, GeoJSON, or an object with a list at `place`."""
    values: list[Any] = value if isinstance(value, list) else [value]
    if are_plain(values, place):
        return values
    others = [at for at, item in enumerate(values) if not isinstance(item, dict)]
    tally.reject_each("bad_json", others, lambda at: (source, "this JSON value is not an object", shown(values[at])))
    records: list[Record] = []
    for item in (item for item in values if isinstance(item, dict)):
        if place and (inner := _list_at(item, place)) is not None:
            records += records_in(inner, None, tally, source)
        elif item.get("type") == "FeatureCollection" and isinstance(features := item.get("features"), list):
            axes = axes_of(item)
            for feature in features:
                is_one = isinstance(feature, dict) and is_feature(feature)
                records += flattened(feature, axes) if is_one else [{}]
        else:
            records += flattened(item) if is_feature(item) else [item]
    return records


def _list_at(record: Record, place: str) -> list[Any] | None:
    found = (dig(record, path.strip()) for path in place.split("|"))
    return next((value for value in found if isinstance(value, list)), None)


class Shapes:
    """The plans for records, by their shape."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._plans: dict[Hashable, Plan] = {}
        self._by_values = planner.has_open_fields

    def parts(self, records: list[Record]) -> list[Part]:
        if not records:
            return []
        if self._are_alike(records):
            return [_part(self.plan_for(records[0]), records, np.arange(len(records)))]
        by_shape = defaultdict(list)
        for row, shape in enumerate(map(self._shape if self._by_values else tuple, records)):
            by_shape[shape].append(row)
        by_plan: dict[Plan, list[int]] = defaultdict(list)
        for shape, rows in by_shape.items():
            by_plan[self._plan(shape, records[rows[0]])] += rows
        return [_part(plan, [records[row] for row in sorted(rows)], np.sort(rows)) for plan, rows in by_plan.items()]

    def plan_for(self, record: Record) -> Plan:
        return self._plan(self._shape(record), record)

    def forget(self) -> None:
        self._plans.clear()

    def _are_alike(self, records: list[Record]) -> bool:
        if len(set().union(*records)) * len(records) != sum(map(len, records)):
            return False
        values = chain.from_iterable(map(dict.values, records))
        return not self._by_values or set(map(type, values)).isdisjoint((list, dict))

    def _shape(self, record: Record) -> Hashable:
        return (*record, *map(_form, record.values())) if self._by_values else tuple(record)

    def _plan(self, shape: Hashable, record: Record) -> Plan:
        if len(record) > MAX_COLUMNS:
            return _TOO_WIDE
        if plan := self._plans.get(shape):
            return plan
        if len(self._plans) >= _CACHED_PLANS:
            self.forget()
        plan = self._planner.plan(record)
        if len(str(shape)) <= _CACHED_KEY_LETTERS:
            self._plans[shape] = plan
        return plan


_TOO_WIDE = Plan(problem=NotData(f"the object has over {MAX_COLUMNS:,} keys"))


def _form(value: object, depth: int = 2) -> Hashable:
    if type(value) is list:
        return (len(value), *(item is None or isinstance(item, int | float) for item in value[:3]))
    if type(value) is dict:
        return (*value, *(_form(inner, depth - 1) for inner in value.values())) if depth else ()
    return None


def _column(records: list[Record], name: str) -> list[Any]:
    return list(map(itemgetter(name), records))


def _part(plan: Plan, records: list[Record], rows: Ints) -> Part:
    return Part(plan, Cells(len(records), partial(_column, records)), rows)
