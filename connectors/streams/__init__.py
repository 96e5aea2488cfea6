"""From a file's bytes to blocks of lines in UTF-8. Nothing here knows a format."""
