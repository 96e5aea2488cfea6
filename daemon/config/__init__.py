"""config.toml: its options, reading it, and what comes of that."""
