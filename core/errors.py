"""The failures that users are told about in one sentence."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """A wrong option, config or input. The message is one sentence that names the cause."""


class TooManyPatterns(UsageError):
    def __init__(self, max_patterns: int, advice: str) -> None:
        super().__init__(f"the search passed max_patterns ({max_patterns:,}); {advice}")
        self._arguments = (max_patterns, advice)

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return type(self), self._arguments


class Stopped(Exception):
    """The search was told to stop, and has no answer."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of an error message: the nearest right word, or else all of them."""
    words = sorted(known)
    if nearest := get_close_matches(word.lower(), words, n=1):
        return f"did you mean {nearest[0]}?"
    return f"choose from {', '.join(words)}" if words else "there are none"
