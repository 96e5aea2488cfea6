"""Usual combinations of ranges in readings that give each attribute an interval (U2 patterns)."""
