"""From the settings and an input's column names to a plan: where each field is. Nothing here reads a row."""
