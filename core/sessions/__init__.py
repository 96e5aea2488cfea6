"""What sequences and paths share: sessions, the search for their patterns, and the counters."""
