"""Records as rows. Each is read by the plan for its own keys, whatever the others have."""

from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from trodden.connectors.fields.expressions import Cells
from trodden.connectors.fields.plans import NotData, Plan, Planner
from trodden.connectors.limits import MAX_COLUMNS
from trodden.connectors.objects.geojson import Record
from trodden.connectors.objects.uniform import UniformRecords
from trodden.connectors.rows.batches import Part
from trodden.core.arrays import Ints

_CACHED_PLANS = 2000
_CACHED_KEY_LETTERS = 10_000
_TOO_WIDE = Plan(problem=NotData(f"the object has over {MAX_COLUMNS:,} keys"))


class Shapes:
    """The plans for records, by their shape."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._plans: dict[Hashable, Plan] = {}
        self._by_values = planner.has_open_fields

    def parts(self, records: list[Record] | UniformRecords) -> list[Part]:
        if not records:
            return []
        if isinstance(records, UniformRecords):
            return [Part(self._plan_for(records[0]), Cells(len(records), records.column), np.arange(len(records)))]
        if self._are_alike(records):
            return [_part(self._plan_for(records[0]), records, np.arange(len(records)))]
        by_shape = defaultdict(list)
        for row, shape in enumerate(map(self._shape if self._by_values else tuple, records)):
            by_shape[shape].append(row)
        by_plan: dict[Plan, list[int]] = defaultdict(list)
        for shape, rows in by_shape.items():
            by_plan[self._plan(shape, records[rows[0]])] += rows
        return [_part(plan, [records[row] for row in sorted(rows)], np.sort(rows)) for plan, rows in by_plan.items()]

    def forget(self) -> None:
        self._plans.clear()

    def _are_alike(self, records: list[Record]) -> bool:
        if len(set().union(*records)) * len(records) != sum(map(len, records)):
            return False
        values = chain.from_iterable(map(dict.values, records))
        return not self._by_values or set(map(type, values)).isdisjoint((list, dict))

    def _shape(self, record: Record) -> Hashable:
        return (*record, *map(_form, record.values())) if self._by_values else tuple(record)

    def _plan_for(self, record: Record) -> Plan:
        return self._plan(self._shape(record), record)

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
