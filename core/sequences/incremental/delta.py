"""Adding sessions to the counters, or subtracting them, by walking the part of the trie that they hold.

A batch of sessions becomes a table with a column for each of its items. A column has a few words for each session and a
bit for each element, so that trying a child is a few operations on one word, as in SPAM. A set of the batch's sessions
is one word too, so only those that have the child's item are tried. This works for sequences with no time limits.

Invariant: the walk reaches each node with exactly the sessions that hold its pattern. Each changes its support by 1. An
added session also raises its bound by 1, since it may hold any child that the node lacks.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Ints, starts_of
from trodden.core.errors import Stopped
from trodden.core.jit import StopFlag, count_bits, inline, kernel, lowest_bit, unsigned, widened
from trodden.core.sequences.database import ITEM_SHIFT, ITEMSET, LAST, OPENS, EncodedDatabase
from trodden.core.sequences.options import LONGEST
from trodden.core.sequences.prefixspan.children import add_support, raise_bound
from trodden.core.sequences.prefixspan.miner import PrefixSpan
from trodden.core.sequences.prefixspan.params import GrowthParams, SearchState
from trodden.core.sequences.trie import UNBOUNDED, Nodes

_LARGEST_TABLE, _LARGEST_SHARED_TABLE = 2**26, 2**20
_BITS = 62
"""The elements in a word, and the most sessions in a batch."""
_MORE = -(2**_BITS)
"""The high bits of a word say that the item comes again in a later word."""
_COLUMN, _HOLDERS = range(2)


class _Batch(NamedTuple):
    items: Ints
    """For each item, where its column starts and the sessions that have it."""
    table: Ints
    matches: Ints
    """By depth and session: the word of the first match, and the matches in that word."""
    stack: Ints
    """For each ancestor: its next child, its last, and its sessions."""


def can_walk(encoded: EncodedDatabase) -> bool:
    distinct, words = _table_shapes(encoded)
    return encoded.scanner <= ITEMSET and (distinct * words).max(initial=0) <= _LARGEST_TABLE


def _table_shapes(encoded: EncodedDatabase) -> tuple[Ints, Ints]:
    """Return the columns and the words that each session adds to a table at most."""
    return np.add.reduceat(encoded.tokens & LAST, encoded.starts)[:-1], np.diff(encoded.starts) // _BITS + 1


def walk(encoded: EncodedDatabase, params: GrowthParams, miner: PrefixSpan, stop: StopFlag) -> None:
    """Add each session of a change to the nodes that it holds, or subtract it if it is among the removed."""
    distinct, words = _table_shapes(encoded)
    table = np.empty(int((distinct * words).max(initial=_LARGEST_SHARED_TABLE)), np.int64)
    stacks = np.empty((LONGEST + 3, _BITS, 2), np.int64), np.empty((LONGEST + 2, 3), np.int64)
    batch, first = _Batch(np.zeros((miner.alphabet, 2), np.int64), table, *stacks), 0
    while first < words.size:
        sizes = distinct[first : first + _BITS].cumsum() * words[first : first + _BITS].cumsum()
        last = first + max(1, int(sizes.searchsorted(_LARGEST_SHARED_TABLE)))
        _walk_batch(encoded, first, starts_of(words[first:last]), params, miner.nodes, miner.state, batch)
        if stop[0]:
            raise Stopped
        first = last


@kernel
def _walk_batch(
    encoded: EncodedDatabase,
    first: int,
    words: Ints,
    params: GrowthParams,
    nodes: Nodes,
    state: SearchState,
    batch: _Batch,
) -> None:
    """Apply the sessions from `first` on. `words` says where each starts in a column, and where the last ends."""
    count = words.size - 1
    _fill(encoded, first, words, batch)
    _walk(encoded, first, count, params, nodes, state, batch)
    for at in range(encoded.starts[first], encoded.starts[first + count]):
        batch.items[encoded.tokens[at] >> ITEM_SHIFT, _HOLDERS] = 0


@inline
def _fill(encoded: EncodedDatabase, first: int, words: Ints, batch: _Batch) -> None:
    """Write the table, and the matches of the empty pattern. Bit 0 stands for the start of a session."""
    items, table, used = batch.items, batch.table, 0
    for session in range(words.size - 1):
        batch.matches[0, session, 0], batch.matches[0, session, 1], element = words[session], 1, 0
        for at in range(encoded.starts[first + session], encoded.starts[first + session + 1]):
            item = encoded.tokens[at] >> ITEM_SHIFT
            element += encoded.tokens[at] & OPENS != 0
            if not items[item, _HOLDERS]:
                items[item, _COLUMN], used = used, used + words[-1]
            start = items[item, _COLUMN] + words[session]
            if not items[item, _HOLDERS] >> session:  # the words of other sessions are never read
                for word in range(start, items[item, _COLUMN] + words[session + 1]):
                    table[word] = 0
            items[item, _HOLDERS] |= 1 << session
            word = start + element // _BITS
            table[word] |= 1 << widened(element) % _BITS
            while word > start and table[word - 1] >= 0:
                word -= 1
                table[word] |= _MORE


@inline
def _walk(
    encoded: EncodedDatabase,
    first: int,
    count: int,
    params: GrowthParams,
    nodes: Nodes,
    state: SearchState,
    batch: _Batch,
) -> None:
    """Walk the trie depth first."""
    stack, removed = batch.stack, (1 << min(max(encoded.removed - first, 0), count)) - 1
    index, sessions, depth, cost = 0, (1 << count) - 1, 0, 0
    while True:
        raise_bound(params, nodes, index, state, count_bits(sessions & ~removed))
        child, end = nodes[index]["first"], nodes[index]["first"] + nodes[index]["children"]
        while True:
            if child == end:
                if not depth:
                    state.progress[0]["cost"] += 3 * cost
                    return
                depth -= 1
                child, end, sessions = stack[depth, 0], stack[depth, 1], stack[depth, 2]
                continue
            index, child = child, child + 1
            node = nodes[unsigned(index)]
            tried = sessions & batch.items[unsigned(node["step"] >> 1), _HOLDERS]
            held, cost = _holding(nodes, index, tried, depth, batch), cost + 1 + count_bits(tried)
            if not held:
                continue
            if node["step"] & 1 and node["support"] <= count_bits(held & removed):
                for session in range(count):
                    if held >> session & 1 and not _are_in_order(encoded, first + session, nodes, index):
                        held ^= 1 << session
            add_support(params, nodes, index, state, count_bits(held) - 2 * count_bits(held & removed))
            if node["untracked_child_bound"] != UNBOUNDED:
                stack[depth, 0], stack[depth, 1], stack[depth, 2] = child, end, sessions
                sessions, depth = held, depth + 1
                break


@inline
def _holding(nodes: Nodes, index: int, tried: int, depth: int, batch: _Batch) -> int:
    """Return those of these sessions that go on with a node's step, and note their matches one level down."""
    step, held = nodes[unsigned(index)]["step"], widened(0)
    column, above, below = batch.items[unsigned(step >> 1), _COLUMN], unsigned(depth), unsigned(depth + 1)
    while tried:
        session, tried = unsigned(lowest_bit(tried)), tried & tried - 1
        word, matches = batch.matches[above, session, 0], batch.matches[above, session, 1]
        found = batch.table[unsigned(column + word)] & (matches ^ -matches & (step & 1) - 1)
        while found == _MORE:
            word += 1
            found = _element_in(word, nodes, index, batch)
        batch.matches[below, session, 0], batch.matches[below, session, 1] = word, found
        held |= widened(found != 0) << widened(session)
    return held


@inline
def _are_in_order(encoded: EncodedDatabase, session: int, nodes: Nodes, index: int) -> bool:
    """Tell whether a node's last two items come in this order within an element of the session.

    Elements are in order of name, and the codes of a node with no support may since have been given to other names.
    """
    earlier, later, was_met = nodes[nodes[index]["parent"]]["step"] >> 1, nodes[index]["step"] >> 1, False
    for at in range(encoded.starts[session], encoded.starts[session + 1]):
        token = encoded.tokens[at]
        was_met = was_met and not token & OPENS
        if was_met and token >> ITEM_SHIFT == later:
            return True
        was_met = was_met or token >> ITEM_SHIFT == earlier
    return False


@inline
def _element_in(word: int, nodes: Nodes, index: int, batch: _Batch) -> int:
    """Return a bit for each element in this word that holds the last element of a node's pattern."""
    found = -1
    for _ in range(nodes[index]["width"]):
        found &= batch.table[batch.items[nodes[index]["step"] >> 1, _COLUMN] + word]
        index = nodes[index]["parent"]
    return found
