"""The store: decoded events in one SQLite file. What is derived from them is only ever a cache beside it.

database.py    the file: its schema, lock, checks and backup
event_log.py   what it holds for one stream
blocks.py      a batch of events as bytes, plain or compressed
cache.py       a window's chunks as files
alerts.py      what reports remember across a restart
forgotten.py   where the ids of `forget` count
reader.py      a store as input to `mine`
"""
