"""From arriving input to the store and the windows.

mqtt.py          consumes messages, and acknowledges them once they are committed
crash_guard.py   sets aside a message on which the daemon keeps dying
files.py         follows a stream's files
posts.py         takes posted bodies, of which small ones share their decoding and commit
importing.py     takes the batches of `trodden import`
commit_queue.py  the store's thread, on which what arrives during one commit shares the next
writer.py        the commit, in numbered steps
upkeep.py        loading, compaction and the other long jobs between commits
admission.py     which events are due, held or turned away, and when old ones may be deleted
forgetting.py    erases an id, and keeps its events out
checkpoints.py   saves a window in its cache, and restores it at a start
stream.py        a window on its thread
intake.py        counts and samples of what became of the input
"""
