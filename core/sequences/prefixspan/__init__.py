"""PrefixSpan, with SPAM's bitmaps for dense projections and BIDE's closure check.

search.py      one search, split over threads: start here
overflow.py    telling early that a search will pass `max_patterns`
miner.py       `PrefixSpan`, which owns the arrays and calls the kernel
growth.py      the kernel: the depth-first loop
params.py      the kernel's thresholds and state
projection.py  projected databases, and the four scanners that count and project them
bitmap.py      dense projected databases as bitmaps
children.py    entering a node's counted extensions in the trie
closure.py     the closure check
matching.py    finding one pattern in one session
"""
