"""A broker sends a message once for each filter that matches it, so the filters we subscribe to must not overlap."""

from collections.abc import Iterable


def cover(filters: Iterable[str]) -> list[str]:
    """Filters that match all that these do, and no topic twice."""
    covering: list[list[str]] = []
    for text in sorted(set(filters)):
        levels = text.split("/")
        while other := next((other for other in covering if _overlap(levels, other)), None):
            covering.remove(other)
            levels = _either(levels, other)
        covering.append(levels)
    return sorted("/".join(levels) for levels in covering)


def _overlap(one: list[str], other: list[str]) -> bool:
    if one[0].startswith("$") != other[0].startswith("$"):  # no wildcard matches a first level with $
        return False
    for a, b in zip([*one, None], [*other, None], strict=False):
        if "#" in (a, b):
            return True
        if a != b and (None in (a, b) or "+" not in (a, b)):
            return False
    return True


def _either(one: list[str], other: list[str]) -> list[str]:
    levels: list[str] = []
    for a, b in zip([*one, None], [*other, None], strict=False):
        if "#" in (a, b):
            return [*levels, "#"]
        if a is not None:
            levels.append(a if a == b else "+")
    return levels
