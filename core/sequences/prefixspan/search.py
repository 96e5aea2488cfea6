"""One search by PrefixSpan: a sequence database in, and the trie of its frequent patterns out.

Every thread or worker counts the single items, and then grows its share of them. Their tries are joined afterward.

Two things are added to the published method. A few very long sessions, such as a robot's, would be scanned for every
pattern, so the rest is mined at a threshold lowered by their number, and they are then matched against the finished
trie. And `closed` and `maximal` prune as BIDE does only once the whole trie has proved to be large.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.errors import TooManyPatterns
from trodden.core.executor import Partition, SearchExecutor
from trodden.core.jit import StopFlag, inline, kernel, stopped, widened
from trodden.core.sequences.database import CONTIGUOUS, EncodedDatabase, SequenceDatabase, encode
from trodden.core.sequences.options import LONGEST
from trodden.core.sequences.prefixspan.matching import after_step
from trodden.core.sequences.prefixspan.miner import PrefixSpan, TooLong
from trodden.core.sequences.prefixspan.overflow import OverflowCheck
from trodden.core.sequences.prefixspan.params import GrowthParams
from trodden.core.sequences.task import GrowthJob, MiningTask
from trodden.core.sequences.trie import NODE, UNBOUNDED, Nodes, child
from trodden.core.window.dictionary import Names

_EVENTS_WORTH_A_THREAD = 2000

_LONG_SEQUENCE = 2**12
"""From this many events, a session is counted apart."""
_DOMINANT_SEQUENCE = 2**16
"""From this many events, a session that cannot be counted apart puts the search under a limit on its cost."""

_QUICKER_UNPRUNED = 2**21
"""The closure check of a pattern takes many times longer than finding it, so pruning starts only past this many."""
# The cost allowed to a search whose patterns may each take long: for each of max_patterns, each event, and in any case.
_COST_FOR_A_PATTERN, _COST_FOR_AN_EVENT, _COST_AT_LEAST = 600, 1000, 10**8


class GrowthResult(NamedTuple):
    nodes: Nodes
    params: GrowthParams
    floor: int
    wanted: int
    cost: int


class _PartResult(NamedTuple):
    nodes: Nodes
    firsts: Codes
    """The first items that this part followed."""
    floor: int
    wanted: int
    is_too_long: bool


def parts_for(events: int, executor: SearchExecutor) -> int:
    return min(executor.threads, 1 + events // _EVENTS_WORTH_A_THREAD)


def _grow_in_parts(job: GrowthJob, executor: SearchExecutor) -> GrowthResult:
    found, costs = np.zeros((2, parts_for(job.encoded.tokens.size, executor)), np.int64)
    parts = executor.map_partitions(_search_part, job, found, costs, parts=found.size)
    if any(done.is_too_long for done in parts):
        raise job.task.too_long()
    if _is_over(job, found, costs):
        raise job.task.too_many() if found.sum() > job.max_nodes or job.params.prunes else job.task.too_slow()
    floor, wanted = max(done.floor for done in parts), sum(done.wanted for done in parts)
    return GrowthResult(_joined(parts), job.params, floor, wanted, int(costs.sum()))


def _is_over(job: GrowthJob, found: Ints, costs: Ints) -> bool:
    return bool(found.sum() > job.max_nodes or costs.sum() > job.max_cost)


def _search_part(job: GrowthJob, found: Ints, costs: Ints, part: Partition) -> _PartResult:
    """Grow one part's first items. Parts show each other their nodes and costs, so that all give up together."""
    encoded, params = job.encoded, job.params
    miner, check = PrefixSpan(job.alphabet, job.units if params.top else 0), OverflowCheck(job, part.number)
    progress, firsts, is_too_long = miner.progress, np.zeros(0, np.int32), False
    try:
        miner.start_at_root(encoded, job.sessions)
        miner.advance(encoded, params, part.stop, cost=1)
        if part.number:  # every part has found the single items
            progress["found"] = progress["wanted"] = progress["cost"] = 0
        miner.set_frames(miner.frames[_frames_of_part(miner.frames["end"] - miner.frames["first"], part)])
        firsts = miner.frames["node"].copy()
        while True:
            found[part.number] = job.max_nodes + 1 if check.will_overflow(miner, part.stop) else progress["found"]
            costs[part.number] = progress["cost"]
            if not progress["frames"] or _is_over(job, found, costs):
                break
            miner.advance(encoded, params, part.stop)
    except TooLong:
        found[part.number], is_too_long = job.max_nodes + 1, True
    return _PartResult(miner.nodes, firsts, int(progress["floor"]), int(progress["wanted"]), is_too_long)


def _frames_of_part(sizes: Ints, part: Partition) -> Mask:
    """Flag this part's frames. They are dealt by size, back and forth, so that the parts weigh about the same."""
    turns = np.argsort(np.argsort(-sizes, kind="stable")) % (2 * part.of)
    mine: Mask = np.minimum(turns, 2 * part.of - 1 - turns) == part.number
    return mine


def _joined(parts: Sequence[_PartResult]) -> Nodes:
    """Join tries that have the same single items, of which each has grown some."""
    if len(parts) == 1:
        return parts[0].nodes
    shared = 1 + int(parts[0].nodes[0]["children"])
    pieces = [parts[0].nodes]
    for done in parts[1:]:
        nodes, shift = done.nodes, sum(piece.size for piece in pieces) - shared
        nodes["first"] += shift
        nodes["parent"] += np.int32(shift) * (nodes["parent"] >= shared)
        pieces[0][done.firsts] = nodes[done.firsts]
        pieces.append(nodes[shared:])
    size = sum(piece.size for piece in pieces)
    joined = np.empty(2 * size, NODE)[:size]
    np.concatenate([piece.view(np.uint8) for piece in pieces], out=joined.view(np.uint8))
    return joined


def _long_sequences(encoded: EncodedDatabase, min_support: int) -> Ints:
    """Return the sessions to count apart. The rest is mined as if these held every pattern, so they must be few."""
    long_ones = np.flatnonzero(np.diff(encoded.starts) >= _LONG_SEQUENCE)
    return (
        long_ones
        if _is_unbounded(encoded) and not encoded.has_window and 2 * long_ones.size < min_support
        else long_ones[:0]
    )


def _has_dominant_sequence(encoded: EncodedDatabase) -> bool:
    """Tell whether a search that scans all sessions would spend most of its time on the longest."""
    return _is_unbounded(encoded) and np.diff(encoded.starts).max(initial=0) >= _DOMINANT_SEQUENCE


def _is_unbounded(encoded: EncodedDatabase) -> bool:
    """Tell whether a pattern's next step may be anywhere in the rest of a session."""
    return encoded.first_match_suffices and encoded.scanner != CONTIGUOUS


def _add_long_sequences(nodes: Nodes, encoded: EncodedDatabase, long_ones: Ints, executor: SearchExecutor) -> None:
    """Add to each node the support that it has in these sessions."""
    order = np.argsort(nodes["length"], kind="stable")[1:]
    for start, end in zip(encoded.starts[long_ones], encoded.starts[long_ones + 1], strict=True):
        after = np.full(nodes.size, start, np.int32)
        _add(encoded, end, nodes, order, after, np.empty(LONGEST + 1, np.int32), executor.flag)
        executor.check()
    nodes["untracked_child_bound"][nodes["untracked_child_bound"] != UNBOUNDED] += long_ones.size


@kernel
def _add(
    encoded: EncodedDatabase, end: int, nodes: Nodes, order: Ints, after: Codes, steps: Codes, stop: StopFlag
) -> None:
    """Match each node where its parent's match ends, unless its last element alone is known to have no match."""
    for index in order:
        if stopped(stop):
            return
        node, after[index] = nodes[index], after[nodes[index]["parent"]]
        alone = _last_element(nodes, index, steps)
        if after[index] > end or after[alone] > end:
            after[index] = end + 1
        else:
            width = widened(node["width"])
            after[index] = after_step(encoded, widened(after[index]), end, steps, width, width, node["size"] == 1)
            node["support"] += after[index] <= end


@inline
def _last_element(nodes: Nodes, index: int, steps: Codes) -> int:
    """Write the steps of a node's last element, and return the node of that element as a pattern, or else the root."""
    width = nodes[index]["width"]
    for at in range(width - 1, -1, -1):
        steps[at], index = nodes[index]["step"], nodes[index]["parent"]
    alone = widened(0)
    for at in range(width):
        alone = child(nodes, alone, steps[at])
        if alone < 0:
            return 0
    return alone


@dataclass(frozen=True, eq=False)
class FrequentTrie:
    """Frequent patterns, before `select`, the filters and `top`."""

    nodes: Nodes
    names: Names
    params: GrowthParams
    floor: int = 0
    total: int | None = None
    """The number of wanted patterns, if it is known. Those below `floor` are then not needed, and may be missing."""
    is_partial: bool = False
    """Whether frequent patterns that are not closed may be missing."""


def drop_rare_items(database: SequenceDatabase, names: Names, min_support: int) -> tuple[SequenceDatabase, Names]:
    """Drop the items that too few sessions hold, and number the others in order of name."""
    frequent = sorted(np.flatnonzero(database.supports(len(names)) >= min_support).tolist(), key=names.__getitem__)
    codes = np.full(len(names), -1, np.int32)
    codes[frequent] = np.arange(len(frequent))
    return database.recoded(codes), Names([names[code] for code in frequent])


def search(
    database: SequenceDatabase, names: Names, units: int, task: MiningTask, executor: SearchExecutor
) -> FrequentTrie:
    """Find the frequent patterns that the answer depends on. `units` is what a share of support refers to."""
    query, matching = task.query, task.matching
    if not matching.contiguous:
        database, names = drop_rare_items(database, names, query.support_range(units)[0])
    encoded = encode(database, matching, len(names), np.arange(len(names), dtype=np.int32))
    params = task.params(units, task.shape(names.code_of))
    params = params._replace(may_join=encoded.may_join, top=0 if task.needs_all else query.top)
    job = GrowthJob(encoded, np.arange(len(database)), len(names), units, params, task, query.max_patterns)
    grown = _grow_for_select(job, executor) if task.may_prune else grow_trie(job, executor)
    total = grown.wanted if grown.params.top else None
    return FrequentTrie(grown.nodes, names, grown.params, grown.floor, total, is_partial=grown.params.prunes)


def _grow_for_select(job: GrowthJob, executor: SearchExecutor) -> GrowthResult:
    """Grow enough of the trie for its closed or maximal patterns: all of it if it is small, or pruning is too slow."""
    with suppress(TooManyPatterns):
        return grow_trie(job._replace(max_nodes=min(job.max_nodes, _QUICKER_UNPRUNED)), executor)
    params = job.params._replace(prunes=True, marks_covered=job.task.query.select == "closed")
    try:
        return _grow_in_parts(
            _with_cost_limit(job._replace(params=params, sessions=_shortest_first(job.encoded))), executor
        )
    except TooManyPatterns:
        if job.max_nodes <= _QUICKER_UNPRUNED:
            raise
    return grow_trie(job, executor)


def _with_cost_limit(job: GrowthJob) -> GrowthJob:
    cost = _COST_FOR_A_PATTERN * job.max_nodes + _COST_FOR_AN_EVENT * job.encoded.tokens.size
    return job._replace(max_cost=cost + _COST_AT_LEAST)


def _shortest_first(encoded: EncodedDatabase) -> Ints:
    """Order the sessions for the closure check, in which short ones soonest rule an insertion out.

    Ties go by content, so that the cost never depends on the order of arrival.
    """
    lengths, tokens = np.diff(encoded.starts), encoded.tokens[: encoded.starts[-1]]
    places = np.arange(tokens.size) - np.repeat(encoded.starts[:-1], lengths)
    mixed = (places << 32 | tokens) * 0x2545F4914F6CDD1D
    return np.lexsort((np.add.reduceat((mixed ^ mixed >> 29) ** 2, encoded.starts[:-1]), lengths))


def grow_trie(job: GrowthJob, executor: SearchExecutor) -> GrowthResult:
    """Grow the whole trie of a database, with its very long sessions counted apart if that is possible."""
    params, long_ones = job.params, _long_sequences(job.encoded, job.params.semi_frequent_support)
    if long_ones.size:
        lowered = params._replace(
            min_support=params.min_support - long_ones.size,
            semi_frequent_support=params.semi_frequent_support - long_ones.size,
            top=0,
        )
        with suppress(TooManyPatterns):
            grown = _grow_in_parts(job._replace(sessions=np.delete(job.sessions, long_ones), params=lowered), executor)
            _add_long_sequences(grown.nodes, job.encoded, long_ones, executor)
            return grown._replace(params=params._replace(top=0))
    return _grow_in_parts(_with_cost_limit(job) if _has_dominant_sequence(job.encoded) else job, executor)
