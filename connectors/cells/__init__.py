"""Columns of cells, as any format gives them, turned into texts, numbers and times.

Each reader returns the values, with nulls for the empty and the bad cells, and flags for the bad ones if there are any.
What a cell becomes never depends on the other cells, except through the `Spelling` of a file.
"""
