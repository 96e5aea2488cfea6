"""Road maps, and matching trips to them. places/roads.py makes places of this; docs/roads.md has the rules.

Once for each map:
    profiles.py   which ways each `travel` uses, and what a metre of each costs (loads without Numba)
    graph.py      cuts ways into sections, and holds all of a map's arrays
    nearby.py     the index that finds the sections near a point
    hierarchy.py  the contraction hierarchy that finds cheapest paths

For each trip:
    viterbi.py    the hidden Markov model, on one block of fixes
    matcher.py    thins the fixes, cuts trips into blocks, and remembers the finished ones

For each answer:
    voting.py     lets the other trips' fixes choose the way between two sparse ones
    streets.py    lines that follow the streets, and their names
"""
