"""The ways to grow a pattern by one step.

A pattern's projection is a list of rows in the arena, in order of session, that say where its matches end. A scanner
counts all the steps that can follow in one pass, and delivers the rows of the chosen ones in another.
"""
