"""The kinds `sequences` (patterns with gaps) and `paths` (patterns without), which share one engine.

options.py     the settings and queries; loads without Numba
show.py        patterns as rows of a table; loads without Numba
kind.py        `SequenceKind` and `PathKind`: start here
numbering.py   the order of clicks that share a time, or have none
rewrite.py     the settings `rewrite` and `ignore`
database.py    the sequence database, and its encoding as tokens
lanes.py       the vector instructions
sessions.py    the sessions that a query sees
items.py       the items that a query names
visitors.py    notes for clicks from an access log
task.py        a query in the terms of the engine
trie.py        the pattern trie, which every algorithm fills; defines "step"
prefixspan/    the default search
incremental/   the counters that keep a standing query current
classic/       GSP, SPADE, FreeSpan and the Apriori family
recount.py     the supports of given patterns
results.py     from the trie to the answer: closed, maximal, filters, ranking, rules
outcome.py     the option `outcome`, and lift
ids.py         the ids of rows
views/         sessions, funnels and flows
text.py        CSV and SPMF text
"""
