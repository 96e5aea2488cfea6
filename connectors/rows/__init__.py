"""From batches of raw rows and their plans to events, and an account of the rows that are none."""
