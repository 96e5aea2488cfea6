"""A stream's events, and the snapshots that searches read. Only this package touches chunks.

- window.py: add, expire and compact
- stretches.py: from events to stretches: filter, sort, drop repeats and cut
- chunk.py: a table of stretches, in memory or in a cache
- tables.py: what stretches are prepared into
- packing.py: arrays as few bytes, for what a cache keeps of a chunk
- snapshot.py: snapshots, and the delta between two snapshots
- dictionary.py: texts as integer codes
- dedup.py: row hashes, and the numbering of equal rows
- time_range.py: which times a query's range lets in
"""
