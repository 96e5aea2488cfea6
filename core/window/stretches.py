"""From events to stretches: filter, sort, drop repeats, and cut. A window and a cluster's workers both do it here.

A stretch is a run of events with one partition key (a device or a user, say) that a kind can turn into units without
looking at any other event. `Kind.prepare` takes the stretches from here.

Layout: events are `Columns`, one array for each field, with texts as codes. Stretches are `Runs` over those arrays.

Invariant: events are sorted by partition key, then time, then their other values, with texts in code point order. So
the stretches depend on which events there are, and not on their order of arrival or on their codes.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trodden.core.arrays import Columns, Ints, Mask, Runs, changes, take_rows
from trodden.core.events import UTC_OFFSET, Retention, annotations_of, is_annotation, without_annotations
from trodden.core.jit import kernel, unsigned
from trodden.core.kind import Kind
from trodden.core.options.common import TAG_PREFIX, Settings
from trodden.core.times import NO_TIME
from trodden.core.window.dictionary import Names

S = TypeVar("S", bound=Settings)
_WORTH_A_KERNEL = 2**16  # events


def derived(kind: Kind[S, Any], settings: S, events: pa.Table) -> pa.Table:
    """Return what a window keeps of decoded events. Stored ones may have tags that the settings no longer name."""
    wanted = {UTC_OFFSET, *(TAG_PREFIX + tag.lower() for tag in settings.tags)}
    return kind.derive(events.drop_columns(annotations_of(events).keys() - wanted), settings)


def distinct_events(
    kind: Kind[Any, Any], events: Columns, retention: Retention, names: Mapping[str, Names]
) -> tuple[Columns, Ints] | None:
    """Return the events inside the window, sorted and without repeats, and their partition keys; or None if none is.

    To save memory, this works in place: it leaves `events` with as many rows as were inside the window.
    """
    if not (inside := retention.holds(events["time"])).any():
        return None
    if not inside.all():
        events.update(take_rows(events, inside))
    return _sort_and_drop_repeats(events, kind.partition_keys(without_annotations(events)), names)


def cut_stretches(
    kind: Kind[S, Any], settings: S, events: Columns, partition_keys: Ints, first_serial: int = 0
) -> tuple[Runs, Ints]:
    """Cut `distinct_events` into stretches, whose origins are serial numbers. Also return each one's partition key."""
    firsts = np.flatnonzero(kind.stretch_starts(without_annotations(events), partition_keys, settings))
    serials = np.arange(first_serial, first_serial + firsts.size)
    return Runs(events, np.append(firsts, partition_keys.size), serials), partition_keys[firsts]


def order_by(partition_keys: Ints, times: Ints) -> Ints | None:
    """Return the order of the rows by partition key and then time, or None if they are in that order already."""
    if (partition_keys[1:] >= partition_keys[:-1]).all() and _rise_within(partition_keys, times):
        return None
    # Most input is in time order for each key, so one stable sort is enough.
    keys, bits = partition_keys - partition_keys.min(), partition_keys.size.bit_length()
    if keys.size >= _WORTH_A_KERNEL and keys.max() < keys.size:
        order, is_rising = _by_counting(keys, times, int(keys.max()) + 1)
    else:
        fits = keys.max() < 2 ** (63 - bits)  # then a plain sort will do, which is ten times as fast as argsort
        order = np.sort(keys << bits | np.arange(keys.size)) & (2**bits - 1) if fits else keys.argsort(kind="stable")
        is_rising = _rise_within(keys[order], times[order])
    return order if is_rising else np.lexsort((times, keys))


def _by_counting(keys: Ints, times: Ints, size: int) -> tuple[Ints, bool]:
    """Return the stable order of keys from 0 to below `size`, and whether the times of each key then never fall."""
    order = np.empty_like(keys)
    return order, _counting_sort(keys, times, np.zeros(size + 1, np.int64), np.full(size, NO_TIME), order)


@kernel
def _counting_sort(keys: Ints, times: Ints, ends: Ints, latest: Ints, order: Ints) -> bool:
    is_rising = True
    for row in range(keys.size):
        key = unsigned(keys[row])
        ends[key + 1] += 1
        is_rising &= latest[key] <= times[row]
        latest[key] = times[row]
    for key in range(latest.size):
        ends[key + 1] += ends[key]
    for row in range(keys.size):
        key = unsigned(keys[row])
        order[ends[key]] = row
        ends[key] += 1
    return is_rising


def _rise_within(partition_keys: Ints, times: Ints) -> bool:
    return bool(((times[1:] >= times[:-1]) | (partition_keys[1:] != partition_keys[:-1])).all())


def _sort_and_drop_repeats(events: Columns, partition_keys: Ints, names: Mapping[str, Names]) -> tuple[Columns, Ints]:
    """Sort the events and their keys, and drop repeats. Only events that share a key and a time are compared by value.

    A negative `seq` is only an event's place in its message: it makes no other event, and the least one stays.
    Nor does an annotation make another event: of those that the copies have, the least one stays.
    """
    if (order := order_by(partition_keys, events["time"])) is not None:
        partition_keys = partition_keys[order]
        for name in events:  # one at a time, so that each can take the memory of the one before
            events[name] = events[name][order]
        del order
    opens = changes(partition_keys) | changes(events["time"])
    if opens.all():
        return events, partition_keys
    tied = np.flatnonzero(~(opens & np.append(opens[1:], True)))
    keys = [np.cumsum(opens[tied])]
    for name in sorted(without_annotations(events).keys() - {"time", "seq"}):
        values = events[name][tied]
        if values.dtype.kind == "f":
            keys.append(np.where(np.isnan(values), -np.inf, values))
        elif (changes(values) & ~opens[tied]).any():
            keys.append(np.append(names[name].ranks, -1)[values] if name in names else values)
    seqs = [events["seq"][tied]] if "seq" in events else []
    by_value = np.lexsort([*seqs, *keys[::-1]])
    keys += [np.maximum(seq, -1) for seq in seqs]
    keep = np.ones(partition_keys.size, np.bool_)
    keep[tied] = is_new = np.logical_or.reduce([changes(key[by_value]) for key in keys])
    places = tied[is_new] - np.cumsum(~is_new)[is_new]
    distinct = dict(events) if is_new.all() else take_rows(events, keep)
    for name, values in events.items():
        distinct[name][places] = values[tied[by_value[is_new]]]
        if is_annotation(name) and not is_new.all():
            distinct[name][places] = _least_of_copies(values[tied[by_value]], is_new, names.get(name))
    return distinct, partition_keys if is_new.all() else partition_keys[keep]


def _least_of_copies(values: NDArray[Any], is_first_copy: Mask, names: Names | None) -> NDArray[Any]:
    """Return the least value that is not empty in each group of copies. `names` is given if the values are codes."""
    firsts = np.flatnonzero(is_first_copy)
    if names is None:
        return np.asarray(np.fmin.reduceat(values, firsts))
    least_ranks = np.minimum.reduceat(np.append(names.ranks, len(names))[values], firsts)
    return np.asarray(np.append(np.argsort(names.ranks), -1)[least_ranks])
