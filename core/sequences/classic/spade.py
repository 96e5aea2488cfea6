"""SPADE (Zaki, 2001): vertical id-lists, joined within each class of patterns that share a prefix.

An id-list holds `session << 32 | element` for each element at which its pattern can end, in order. An element is known
by its first event. A class's patterns, its atoms, are the children of one node of the trie.

Invariant: a pattern's support is the number of distinct sessions in its id-list.

Unlike the paper, a join is pruned only by the frequent pairs, and classes are searched depth first in batches.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, starts_of
from trodden.core.jit import StopFlag, inline, kernel, stopped, unsigned
from trodden.core.sequences.classic.base import ClassicRun, concat_levels
from trodden.core.sequences.database import SequenceDatabase
from trodden.core.sequences.trie import FlatPatterns, Nodes, PatternLimits, set_child

# Atoms are joined until their children fill a batch, which is then searched first. That keeps few id-lists in memory.
_BATCH_ATOMS, _BATCH_ENTRIES = 2**12, 2**17
_ELEMENT, _NEVER = 2**32 - 1, 2**62


class _IdLists(NamedTuple):
    """The id-lists of the nodes from `first_node` on, end to end."""

    first_node: int
    starts: Ints
    entries: Ints


class _Pairs(NamedTuple):
    """For each item, the steps that make a frequent pair with it."""

    starts: Ints
    steps: Ints


class _Probe(NamedTuple):
    """One atom, spread out so that joining it to another is one walk along the other's id-list."""

    earliest: Ints
    """For each session, the atom's first entry."""
    elements: Codes
    """The atom's node, for each element in its id-list."""
    steps: Codes
    """The atom's node, for each step that makes a frequent pair with its last item."""


def spade(run: ClassicRun) -> Nodes:
    database, alphabet = run.database, run.items.supports.size
    items = _vertical(database)
    pairs = _frequent_pairs(run, items)
    probe = _Probe(np.full(len(database), _NEVER), *(np.zeros(n, np.int32) for n in (items.entries.size, 2 * alphabet)))
    starts = np.zeros(_BATCH_ATOMS + 2 * alphabet, np.int64)
    entries = np.empty(_BATCH_ENTRIES + 2 * items.entries.size, np.int64)
    nodes, used, stack = run.trie(concat_levels([run.items])), 1 + alphabet, [(items, 0)]
    while stack:
        atoms, done = stack.pop()
        if nodes.size < used + starts.size:
            nodes = np.resize(nodes, 2 * (used + starts.size))
        room = _IdLists(used, starts, entries)
        done, found, joins, pruned = _join(
            atoms, done, pairs, probe, nodes, room, run.min_support, run.shape, run.executor.flag
        )
        if (size := int(nodes[atoms.first_node]["size"]) + 1) > 2:
            run.note("joins", size, joins, pruned, found)
        if done < atoms.starts.size - 1:
            stack.append((atoms, done))
        if found:
            stack.append((_IdLists(used, starts[: found + 1].copy(), entries[: starts[found]].copy()), 0))
        used += found
        run.check_patterns(used - 1, FlatPatterns.at(nodes, np.array([used - 1], np.int32)).steps)
    return nodes[:used]


def _vertical(database: SequenceDatabase) -> _IdLists:
    elements = np.maximum.accumulate(np.arange(database.items.size) * database.opens(database.times))
    entries = np.repeat(np.arange(len(database)), np.diff(database.starts)) << 32 | elements
    return _IdLists(1, starts_of(np.bincount(database.items)), entries[np.argsort(database.items, kind="stable")])


def _frequent_pairs(run: ClassicRun, items: _IdLists) -> _Pairs:
    """Count pairs in the sessions themselves, since joining the id-lists of every two items would be slow."""
    database, alphabet, rows, total = run.database, run.items.supports.size, [], 0
    may_follow, may_join = run.shape.max_length > 1, run.shape.max_width > 1
    for item in range(alphabet):
        entries = items.entries[items.starts[item] : items.starts[item + 1]]
        counts = _count_pairs(database.items, database.times, database.starts, item, entries, alphabet)
        rows.append(np.flatnonzero((counts >= run.min_support) & (may_follow, may_join)))
        total += rows[-1].size
        run.check_patterns(total)
    run.note("pairs", 2, may_follow * alphabet**2 + may_join * alphabet * (alphabet - 1) // 2, 0, total, 2)
    return _Pairs(starts_of(np.array([row.size for row in rows])), np.concatenate(rows))


@kernel
def _count_pairs(items: Codes, times: Ints, starts: Ints, item: int, entries: Ints, alphabet: int) -> Ints:
    """Count, for each other item, the sessions where it follows this one and those where they share an element."""
    counts, latest = np.zeros((alphabet, 2), np.int64), np.full((alphabet, 2), -1)
    for at, entry in enumerate(entries):
        session, element = entry >> 32, entry & _ELEMENT
        is_first = not at or entries[at - 1] >> 32 != session
        for event in range(element, starts[session + 1]):
            joins = np.int64(times[event] == times[element])
            if not joins and not is_first:
                break
            if not joins or items[event] > item:
                counts[items[event], joins] += latest[items[event], joins] != session
                latest[items[event], joins] = session
    return counts


@kernel
def _join(
    atoms: _IdLists,
    done: int,
    pairs: _Pairs,
    probe: _Probe,
    nodes: Nodes,
    room: _IdLists,
    min_support: int,
    shape: PatternLimits,
    stop: StopFlag,
) -> tuple[int, int, int, int]:
    """Join atoms with their classes. Returns how many atoms are done, and the patterns found, tried and pruned."""
    found = joins = pruned = 0
    # One atom has at most a child for each step, and two entries among them for each event.
    most_atoms, most_entries = room.starts.size - probe.steps.size, room.entries.size - 2 * probe.elements.size
    while done < atoms.starts.size - 1 and found < most_atoms and room.starts[found] < most_entries:
        atom = atoms.first_node + done
        node, own = nodes[atom], atoms.entries[atoms.starts[done] : atoms.starts[done + 1]]
        _spread(probe, atom, own, pairs.steps[pairs.starts[node["step"] >> 1] : pairs.starts[(node["step"] >> 1) + 1]])
        node["first"] = room.first_node + found
        first_sibling = nodes[node["parent"]]["first"] - atoms.first_node
        for sibling in range(first_sibling, first_sibling + nodes[node["parent"]]["children"]):
            theirs = nodes[atoms.first_node + sibling]["step"]
            follows = not theirs & 1 and node["length"] < shape.max_length
            parts = theirs & 1 == node["step"] & 1 and theirs > node["step"] and node["width"] < shape.max_width
            for step in range((theirs | 1) - follows, (theirs | 1) + parts):
                joins += 1
                if probe.steps[step] != atom or stopped(stop):
                    pruned += 1
                    continue
                other = atoms.entries[atoms.starts[sibling] : atoms.starts[sibling + 1]]
                support, size = _join_lists(probe, atom, step & 1, other, room.entries[room.starts[found] :])
                if support >= min_support:
                    set_child(nodes, room.first_node + found, atom, step, support, shape)
                    room.starts[found + 1] = room.starts[found] + size
                    node["children"] += 1
                    found += 1
        for entry in own:
            probe.earliest[entry >> 32] = _NEVER
        done += 1
    return done, found, joins, pruned


@inline
def _spread(probe: _Probe, atom: int, entries: Ints, steps: Ints) -> None:
    for entry in entries[::-1]:
        probe.earliest[entry >> 32], probe.elements[entry & _ELEMENT] = entry, atom
    for step in steps:
        probe.steps[step] = atom


@inline
def _join_lists(probe: _Probe, atom: int, same_element: int, other: Ints, joined: Ints) -> tuple[int, int]:
    """Make the equality join if `same_element`, or else the temporal join. Return the support and the size."""
    size = 0
    if same_element:
        for entry in other:
            joined[unsigned(size)] = entry
            size += probe.elements[unsigned(entry & _ELEMENT)] == atom
    else:
        for entry in other:
            joined[unsigned(size)] = entry
            size += entry > probe.earliest[unsigned(entry >> 32)]
    support = min(size, 1)
    for at in range(size - 1):
        support += joined[at] >> 32 != joined[at + 1] >> 32
    return support, size
