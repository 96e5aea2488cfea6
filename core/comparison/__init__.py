"""Patterns over time: beside an earlier period, and from one emission of a report to the next."""
