"""From JSON, in a file or a message, to raw rows with their plans."""
