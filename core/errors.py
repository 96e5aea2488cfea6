"""The failures that users are told about in one sentence."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """A wrong option, config or input. The message is one sentence that names the cause."""


class RejectedRows(UserWarning):
    """Some rows of the input could not be used. The message says how many, why, and where the first was."""


class TooManyPatterns(UsageError):
    def __init__(self, max_patterns: int, advice: str) -> None:
        super().__init__(f"the search passed max_patterns ({max_patterns:,}); {advice}")
        self._arguments = (max_patterns, advice)

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return type(self), self._arguments


class Stopped(Exception):
    """The search was told to stop, and has no answer."""


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Return the known word that is most like this one in any letter case, if any is like it."""
    by_lower = {known.lower(): known for known in known}
    return next((by_lower[found] for found in get_close_matches(word[:200].lower(), by_lower, n=1)), None)


def suggest(word: str, known: Iterable[str], most: int = 200) -> str:
    """Return the end of an error message: the nearest right word in any letter case, or else a list of them."""
    words = sorted(set(known))
    if found := nearest(word, words):
        return f"did you mean {found}?"
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return f"choose from {', '.join(words[:most])}{more}" if words else "there are none"
