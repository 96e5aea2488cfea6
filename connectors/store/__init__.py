"""The store: decoded events in one SQLite file, and never anything derived from them."""
