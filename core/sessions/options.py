"""The options that sequences and paths share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from trodden.core.options import Value, option
from trodden.core.query import Settings, SupportQuery, check_lengths
from trodden.core.times import DURATION
from trodden.core.values import FLAG, TEXT, TEXTS, THRESHOLD, Threshold, choice, whole

LONGEST = 10_000
"""The most items in a pattern."""


def _rewrites(given: object) -> tuple[tuple[str, str], ...]:
    if isinstance(given, Mapping):
        return tuple((TEXT.parse(pattern), TEXT.parse(name)) for pattern, name in given.items())
    # Either side may hold a query string, so the spaced arrow goes before the bare sign.
    rules = [re.split(" => " if " => " in text else "=", text) for text in TEXTS.parse(given)]
    if not all(len(rule) == 2 and all(rule) for rule in rules):
        raise ValueError("must be a table, or texts of the form PATTERN=NAME or PATTERN => NAME")
    return tuple((pattern, name) for pattern, name in rules)


REWRITES = Value("PATTERN=NAME", _rewrites, dict, "repeated")


@dataclass(frozen=True, kw_only=True)
class SessionSettings(Settings):
    session_gap: int = option(DURATION, "30m", "A longer silence ends a user's session; 0 never does.")
    rewrite: tuple[tuple[str, str], ...] = option(
        REWRITES, (), r"Rename the items that a regular expression matches whole: /product/\d+=/product/:id."
    )
    ignore: tuple[str, ...] = option(TEXTS, (), "Leave out the items with this name, in which * stands for any text.")
    merge_repeats: bool = option(FLAG, False, "Take a step that repeats the one before it, such as a reload, as none.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rewrite:
            from trodden.core.sessions.renaming import check_rewrites  # it loads Arrow

            check_rewrites(self.rewrite)


@dataclass(frozen=True, kw_only=True)
class PatternQuery(SupportQuery):
    # In a few sessions, 1% alone would make every subsequence of each one a pattern.
    min_support: Threshold = option(
        THRESHOLD, Threshold(Fraction(1, 100), True, at_least=2), "The least support: a count, or a share such as 2%."
    )
    select: str = option(
        choice("all", "closed", "maximal"),
        "all",
        "closed drops a pattern inside a longer one of equal support; maximal, inside any frequent one.",
    )
    min_length: int = option(whole(1, LONGEST), 1, "The fewest steps in a pattern.")
    max_length: int | None = option(whole(1, LONGEST), None, "The most steps in a pattern.")
    starts_with: str | None = option(TEXT, None, "An item that a pattern's first step must hold.")
    ends_with: str | None = option(TEXT, None, "An item that a pattern's last step must hold.")
    contains: str | None = option(TEXT, None, "An item that some step of a pattern must hold.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_lengths(self.min_length, self.max_length)
