"""The neighbour graph. It is never stored: a grid for each feature gives a site's neighbours on demand."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.colocations.bits import Words
from trodden.core.colocations.lattice import CELL_BITS, CELL_MASK
from trodden.core.colocations.sites import Sites
from trodden.core.jit import kernel, lean
from trodden.core.runs import starts_of

_BUCKETS_PER_SLOT = 3  # at least
_PADDING = 3


class Grid(NamedTuple):
    """Sites by layer and bucket. Each layer's end buckets are repeated at the other end, so rows never wrap."""

    places: Floats
    cells: Codes
    rows: Ints
    shift: int
    """A bucket is `2**shift` cells long."""
    reach_squared: float
    within: float
    tables: Ints
    """Where each layer's buckets are in `starts`."""
    starts: Words
    """Where each bucket's sites are in `entries`."""
    entries: Ints
    """A site's slot, and above it the number of its cell."""

    @staticmethod
    def of(sites: Sites, *, by_feature: bool = True) -> Grid:
        layers = sites.firsts if by_feature else sites.firsts[[0, -1]]
        shift = max(0, sites.bucket_shift - (0 if by_feature else (sites.totals.size - 1).bit_length()))
        bits = np.minimum(np.frexp(np.diff(layers) * _BUCKETS_PER_SLOT)[1], CELL_BITS - shift)
        tables = starts_of(2**bits + _PADDING)
        starts = np.zeros(tables[-1] + 1, np.uint32)
        entries = _sort_into_buckets(sites.cells, shift, sites.weights, layers, tables, starts)
        space = sites.space
        return Grid(
            sites.places,
            sites.cells,
            sites.lattice.rows,
            shift,
            space.reach**2,
            float(space.within or 0),
            tables,
            starts,
            entries,
        )


@kernel
def _sort_into_buckets(cells: Codes, shift: int, weights: Codes, layers: Ints, tables: Ints, starts: Words) -> Ints:
    _visit_buckets(cells, shift, weights, layers, tables, starts, layers[:0])
    total = 0
    for bucket in range(starts.size):
        total += starts[bucket]
        starts[bucket] = total
    entries = np.empty(total, np.int64)
    if total:
        _visit_buckets(cells, shift, weights, layers, tables, starts, entries)
    return entries


@lean
def _visit_buckets(
    cells: Codes, shift: int, weights: Codes, layers: Ints, tables: Ints, starts: Words, entries: Ints
) -> None:
    """Count each bucket's sites; or, given room for the entries, fill the buckets from their ends."""
    for layer in range(layers.size - 1):
        size = tables[layer + 1] - tables[layer] - _PADDING
        for site in range(layers[layer + 1] - 1, layers[layer] - 1, -1):
            if not weights[site]:
                continue
            bucket = ((cells[site] >> shift) + 1) & (size - 1)
            while bucket < size + 2:
                at = tables[layer] + bucket
                if entries.size:
                    starts[at] -= 1
                    entries[starts[at]] = np.int64(cells[site]) << 32 | site
                else:
                    starts[at] += 1
                bucket += size


@lean
def row_of(grid: Grid, layer: int, cell: int, row: int) -> tuple[int, int]:
    """The span of `entries` for one of the rows of three cells round a cell."""
    table, middle = grid.tables[layer], cell + grid.rows[row]
    first, last = middle - 1 >> grid.shift, middle + 1 >> grid.shift
    left = table + ((first + 1) & (grid.tables[layer + 1] - table - _PADDING - 1))
    return np.int64(grid.starts[left]), np.int64(grid.starts[left + last - first + 1])  # type: ignore[return-value]


@lean
def entry(grid: Grid, index: int, cell: int, row: int) -> int:
    """The site of an entry in that row's span, or -1 if it is in a far cell that shares the bucket."""
    packed: int = grid.entries[np.uint64(index)]
    return packed & 0xFFFFFFFF if ((packed >> 32) - cell - grid.rows[row] + 1) & CELL_MASK < 3 else -1


@lean
def near(grid: Grid, site: int, other: int) -> bool:
    places, a, b = grid.places, np.uint64(site), np.uint64(other)  # unsigned: no test for a negative index
    dx, dy, dz = places[a, 0] - places[b, 0], places[a, 1] - places[b, 1], places[a, 2] - places[b, 2]
    close: bool = (dx * dx + dy * dy + dz * dz <= grid.reach_squared) & (
        abs(places[a, 3] - places[b, 3]) <= grid.within
    )
    return close


@lean
def gather(grid: Grid, site: int, layer: int, found: Codes) -> int:
    """Write the site's neighbours in a layer, and return how many. `found` needs a place to spare."""
    end = 0
    for row in range(grid.rows.size):
        first, last = row_of(grid, layer, grid.cells[site], row)
        for index in range(first, last):
            other = entry(grid, index, grid.cells[site], row)
            if other >= 0:
                found[end] = other
                end += near(grid, site, other)
    return end
