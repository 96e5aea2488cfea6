"""Finds a site's neighbours on demand with a spatial hash grid. The neighbour graph itself is never stored.

Layout: the grid has a layer for each feature, or one for all. A layer is a table of 2**n buckets, indexed by the low
bits of a cell's number. Buckets are consecutive spans of `entries`, as in a CSR matrix, so three cells in a row are
one span. A layer's first two buckets are repeated at its end, so that such a span never wraps around.

Invariant: each site with a weight is in its cell's bucket, and in that bucket's repeat. Every other entry is a hole.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, starts_of
from trodden.core.colocations.bitsets import Words
from trodden.core.colocations.sites import CELL_BITS, CELL_MASK, Sites
from trodden.core.colocations.space import same_place
from trodden.core.jit import inline, kernel, widened

_BUCKETS_PER_SLOT = 3  # at least
_BUCKETS_PER_HOLE = 32
_PADDING = 2
_HOLE = -1


class Grid(NamedTuple):
    """The sites by layer and bucket."""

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
    """A site's slot in the high half and its cell in the low half; or a hole, which is room for a site to come."""

    @staticmethod
    def of(sites: Sites, *, by_feature: bool = True, holes: bool = False) -> Grid:
        """Index the sites. With `holes`, leave room for `insert_sites`."""
        layers = sites.firsts if by_feature else sites.firsts[[0, -1]]
        shift = max(0, sites.bucket_shift - (0 if by_feature else (sites.totals.size - 1).bit_length()))
        bits = np.minimum(np.frexp(np.diff(layers) * _BUCKETS_PER_SLOT)[1], CELL_BITS - shift)
        tables = starts_of(2**bits + _PADDING)
        starts = np.zeros(tables[-1] + 1, np.uint32)
        if holes:
            starts[:-1:_BUCKETS_PER_HOLE] = 1
        reach, within = sites.space.reach, float(sites.space.within or 0)
        grid = Grid(sites.places, sites.cells, sites.lattice.rows, shift, reach**2, within, tables, starts, tables[:0])
        _visit_buckets(grid, sites.weights, layers)
        np.cumsum(starts, out=starts)
        grid = grid._replace(entries=np.full(starts[-1], _HOLE))
        if starts[-1]:
            _visit_buckets(grid, sites.weights, layers)
        if holes:
            starts[:-1:_BUCKETS_PER_HOLE] -= 1
        return grid


@kernel
def _visit_buckets(grid: Grid, weights: Codes, layers: Ints) -> None:
    """Count each bucket's sites; or, given room for the entries, fill the buckets from their ends."""
    for layer in range(layers.size - 1):
        for site in range(layers[layer + 1] - 1, layers[layer] - 1, -1):
            bucket, end, step = _buckets(grid, layer, grid.cells[site] >> grid.shift)
            while bucket < end and weights[site]:
                if grid.entries.size:
                    grid.starts[bucket] -= 1
                    grid.entries[grid.starts[bucket]] = site << 32 | widened(grid.cells[site])
                else:
                    grid.starts[bucket] += 1
                bucket += step


@inline
def _buckets(grid: Grid, layer: int, number: int) -> tuple[int, int, int]:
    """Return the start, stop and step of a `range` over a bucket and its repeat, if it has one."""
    table = grid.tables[layer]
    size = grid.tables[layer + 1] - table - _PADDING
    return table + (number & size - 1), table + size + _PADDING, size


@kernel
def find_sites(grid: Grid, firsts: Ints, features: Ints, places: Floats, cells: Codes, numbers: Ints) -> None:
    """Write to `numbers` the offset of each given site among its feature's slots, or -1 if it is not in the grid."""
    for row, feature in enumerate(features):
        numbers[row] = -1
        if feature < firsts.size - 1:
            first, last = row_of(grid, feature, cells[row], 0)
            for index in range(first, last):
                site = entry(grid, index, cells[row], 0)
                if site >= 0 and same_place(places, row, grid.places, site):
                    numbers[row] = site - firsts[feature]


@kernel
def remove_sites(grid: Grid, layers: Ints, sites: Ints) -> None:
    for row, site in enumerate(sites):
        bucket, end, step = _buckets(grid, layers[row], grid.cells[site] >> grid.shift)
        for copy in range(bucket, end, step):
            for index in range(grid.starts[copy], grid.starts[copy + 1]):
                if grid.entries[index] >> 32 == site:
                    grid.entries[index] = _HOLE


@kernel
def insert_sites(grid: Grid, layers: Ints, sites: Ints) -> bool:
    """Insert sites, each by shifting the entries after it up to the next hole.

    Returns False, and leaves the grid unusable, once building a new grid would be quicker.
    """
    starts, entries, moves = grid.starts, grid.entries, 0
    for row, site in enumerate(sites):
        bucket, end, step = _buckets(grid, layers[row], grid.cells[site] >> grid.shift)
        for copy in range(bucket, end, step):
            moved, index = site << 32 | widened(grid.cells[site]), np.int64(starts[copy])
            while moved != _HOLE:
                if index == entries.size or moves > starts.size:
                    return False
                moved, entries[index] = entries[index], moved
                index, moves = index + 1, moves + 1
            later = copy + 1
            while starts[later] < index:
                starts[later] += 1
                later, moves = later + 1, moves + 1
    return True


@inline
def row_of(grid: Grid, layer: int, cell: int, row: int) -> tuple[int, int]:
    """Return the span of `entries` for one of the rows of three cells around a cell."""
    middle = cell + grid.rows[row]
    first, last = middle - 1 >> grid.shift, middle + 1 >> grid.shift
    left = _buckets(grid, layer, first)[0]
    return np.int64(grid.starts[left]), np.int64(grid.starts[left + last - first + 1])  # type: ignore[return-value]


@inline
def entry(grid: Grid, index: int, cell: int, row: int) -> int:
    """Return the slot of an entry in that span, or -1 for a hole or for a site of a far cell in the same bucket."""
    packed: int = grid.entries[np.uint64(index)]
    return packed >> 32 if (packed - cell - grid.rows[row] + 1) & CELL_MASK < 3 else -1


@inline
def near(grid: Grid, site: int, other: int) -> bool:
    """Tell whether two sites are neighbours."""
    places, a, b = grid.places, np.uint64(site), np.uint64(other)  # unsigned: no test for a negative index
    dx, dy, dz = places[a, 0] - places[b, 0], places[a, 1] - places[b, 1], places[a, 2] - places[b, 2]
    close: bool = (dx * dx + dy * dy + dz * dz <= grid.reach_squared) & (
        abs(places[a, 3] - places[b, 3]) <= grid.within
    )
    return close


@inline
def gather(grid: Grid, site: int, layer: int, found: Codes) -> int:
    """Write a site's neighbours in one layer to `found`, and return their number. `found` needs one spare element."""
    end = 0
    for row in range(grid.rows.size):
        first, last = row_of(grid, layer, grid.cells[site], row)
        for index in range(first, last):
            other = entry(grid, index, grid.cells[site], row)
            if other >= 0:
                found[end] = other
                end += near(grid, site, other)
    return end
