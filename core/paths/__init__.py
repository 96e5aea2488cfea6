"""Frequent runs of consecutive items."""
