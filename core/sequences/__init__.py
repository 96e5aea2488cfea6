"""Frequent sequences with gaps."""
