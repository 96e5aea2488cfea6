"""The one order of events in a window: by owner, by time, then by value."""

from collections.abc import Mapping

import numpy as np

from trodden.core.arrays import Columns, Ints
from trodden.core.runs import changes, take_rows
from trodden.core.vocabulary import Names


def order_by(owners: Ints, times: Ints) -> Ints | None:
    """The rows by owner and then time, or None if they are in that order already."""
    if (owners[1:] >= owners[:-1]).all() and _rise_within(owners, times):
        return None
    # Most input is in time order for each owner, so one stable sort is enough.
    keys, bits = owners - owners.min(), owners.size.bit_length()
    if keys.max() < 2**16:
        keys = keys.astype(np.uint16)  # which NumPy sorts by radix
    if 2**16 <= keys.max() < 2 ** (63 - bits):
        order = np.sort(keys << bits | np.arange(keys.size)) & (2**bits - 1)  # ten times as fast as argsort
    else:
        order = np.argsort(keys, kind="stable")
    return order if _rise_within(keys[order], times[order]) else np.lexsort((times, keys))


def _rise_within(owners: Ints, times: Ints) -> bool:
    return bool(((times[1:] >= times[:-1]) | (owners[1:] != owners[:-1])).all())


def distinct_in_order(events: Columns, owners: Ints, names: Mapping[str, Names]) -> tuple[Columns, Ints]:
    """Sort events and their owners, and drop repeats. `events` and its arrays may be changed.

    A negative `seq` is only an event's place in its message: it makes no other event, and the least one stays.
    """
    if (order := order_by(owners, events["time"])) is not None:
        owners = owners[order]
        for name in events:  # one at a time, so that each can take the memory of the one before
            events[name] = events[name][order]
        del order
    opens = changes(owners) | changes(events["time"])
    if opens.all():
        return events, owners
    tied = np.flatnonzero(~(opens & np.append(opens[1:], True)))
    keys = [np.cumsum(opens[tied])]
    for name in sorted(events.keys() - {"time", "seq"}):
        values = events[name][tied]
        if values.dtype.kind == "f":
            keys.append(np.where(np.isnan(values), -np.inf, values))
        elif (changes(values) & ~opens[tied]).any():
            keys.append(np.append(names[name].ranks, -1)[values] if name in names else values)
    seqs = [events["seq"][tied]] if "seq" in events else []
    by_value = np.lexsort([*seqs, *keys[::-1]])
    keys += [np.maximum(seq, -1) for seq in seqs]
    keep = np.ones(owners.size, np.bool_)
    keep[tied] = is_new = np.logical_or.reduce([changes(key[by_value]) for key in keys])
    places = tied[is_new] - np.cumsum(~is_new)[is_new]
    distinct = dict(events) if is_new.all() else take_rows(events, keep)
    for name, values in events.items():
        distinct[name][places] = values[tied[by_value[is_new]]]
    return distinct, owners if is_new.all() else owners[keep]
