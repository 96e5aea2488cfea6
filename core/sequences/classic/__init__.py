"""The classic sequence algorithms, for teaching and comparing. Each gives the answer of the default engine."""
