"""What a place is: a cell, a section of road, a zone, or a name that the events give.

base.py        the `PlaceModel` interface, and `Places`, the numbered places of one search
models.py      chooses the model for a stream's settings; a new model is one more file and a case there
given.py       places that the events name
h3_cells.py    H3 cells: filling, turns, smoothing and alignment
h3_lattice.py  H3's grid as integer keys, for kernels
roads.py       sections of road, with cells off the map
zones.py       the user's polygons (loads Shapely)
labels.py      the nearest of the user's landmarks (loads Shapely)
sphere.py      positions and distances
"""
