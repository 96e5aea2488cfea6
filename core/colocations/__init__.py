"""Sets of features whose instances are often near each other."""
