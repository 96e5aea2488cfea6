"""The settings and queries of sequences and paths, and the options that each classic algorithm cannot honour."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import ClassVar, Self

from trodden.core.errors import UsageError
from trodden.core.options.base import (
    FLAG,
    SHARE,
    TEXT,
    TEXTS,
    THRESHOLD,
    Options,
    Threshold,
    Value,
    choice,
    option,
    option_set,
    whole,
)
from trodden.core.options.common import Settings, SupportQuery, check_lengths
from trodden.core.times import DURATION

LONGEST = 10_000
"""The most items in a pattern."""
FLOW_DEPTH = 5
_MOST_STEPS = 50


def _rewrites(given: object) -> tuple[tuple[str, str], ...]:
    if isinstance(given, Mapping):
        return tuple((TEXT.parse(pattern), TEXT.parse(name)) for pattern, name in given.items())
    # Either side may hold a query string, so the spaced arrow goes before the bare sign.
    rules = [re.split(" => " if " => " in text else "=", text) for text in TEXTS.parse(given)]
    if not all(len(rule) == 2 and all(rule) for rule in rules):
        raise ValueError("must be a table, or texts of the form PATTERN=NAME or PATTERN => NAME")
    return tuple((pattern, name) for pattern, name in rules)


def _steps(given: object) -> tuple[str, ...]:
    """One text is a list. A name with a comma is therefore given with the other steps, each on its own."""
    texts = TEXTS.parse(given)
    steps = tuple(map(str.strip, texts[0].split(","))) if len(texts) == 1 else texts
    if not all(steps) or len(steps) > _MOST_STEPS:
        raise ValueError(f"must be up to {_MOST_STEPS} items, such as /,/cart,/thanks")
    return steps


REWRITES = Value("PATTERN=NAME", _rewrites, dict, "repeated")


@option_set
class SessionSettings(Settings):
    own_columns = ("session", "user", "item")

    session_gap: int = option(DURATION, "30m", "A longer silence ends a user's session; 0 never does.")
    rewrite: tuple[tuple[str, str], ...] = option(
        REWRITES, (), r"Rename the items that a regular expression matches whole: /product/\d+=/product/:id."
    )
    ignore: tuple[str, ...] = option(TEXTS, (), "Leave out the items with this name, in which * stands for any text.")
    merge_repeats: bool = option(FLAG, False, "Take a step that repeats the one before it, such as a reload, as none.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rewrite:
            from trodden.core.sequences.rewrite import check_rewrites  # it loads Arrow

            check_rewrites(self.rewrite)


@option_set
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
    starts_with: str | None = option(TEXT, None, "An item that the first step must hold; * stands for any text.")
    ends_with: str | None = option(TEXT, None, "An item that the last step must hold.")
    contains: str | None = option(TEXT, None, "An item that some step must hold.")
    steps: tuple[str, ...] = option(Value("A,B,...", _steps, list, "repeated"), (), "The items of view = funnel.")
    depth: int | None = option(
        whole(1, _MOST_STEPS), None, f"The steps that view = flow follows; {FLOW_DEPTH} if unset."
    )
    outcome: str | None = option(TEXT, None, "Find patterns before this item, and how often each leads to it.")
    order: str | None = option(
        choice("lift", "rising", "falling", "slower", "faster"),
        None,
        "List first the strongest evidence for the outcome; or, with compare, the greatest change.",
    )

    has_itemsets: ClassVar[bool]
    """Whether the events of one time are one step, a set of items."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_lengths(self.min_length, self.max_length)
        if self.view == "funnel" and not self.steps:
            raise UsageError("view = funnel needs steps, such as steps = /,/cart,/thanks")
        if self.is_final and self.steps and not self.view:
            raise UsageError("steps are those of a funnel, and so need view = funnel")
        if self.order == "lift" and not self.outcome:
            raise UsageError("order = lift needs an outcome, such as outcome = /thanks")

    @property
    def item_filters(self) -> dict[str, str]:
        """Those that are given, by the option's name."""
        return {name: text for name in ("starts_with", "ends_with", "contains") if (text := getattr(self, name))}


METHODS = ("apriori-all", "apriori-some", "dynamic-some", "gsp", "spade", "freespan", "prefixspan")
MAXIMAL_ONLY = ("apriori-some", "dynamic-some")
_WITH_TIME_LIMITS = ("auto", "gsp", "prefixspan")
_UNLIMITED = {"element_window": (None, 0), "min_gap": (None, 0), "max_gap": (None,), "max_span": (None,)}


@option_set
class ClassicQuery(Options):
    """The options that choose a classic algorithm. A base of `SequenceQuery`, whose other options it checks."""

    algorithm: str = option(choice("auto", *METHODS), "auto", "A classic method to run in place of the default engine.")
    step: int | None = option(
        whole(1, 100), None, "dynamic-some counts the multiples of this length first; 2 if unset."
    )
    explain: bool = option(FLAG, False, "Add a record of what each pass of a classic algorithm did.")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = vars(self)
        if self.step and self.algorithm != "dynamic-some":
            raise UsageError(f"algorithm {self.algorithm} has no step; dynamic-some has")
        if self.explain and self.algorithm == "auto":
            raise UsageError("explain records the passes of a classic algorithm; choose one, such as gsp")
        if self.algorithm not in _WITH_TIME_LIMITS:
            for name, unlimited in _UNLIMITED.items():
                if given[name] not in unlimited:
                    raise UsageError(f"algorithm {self.algorithm} cannot honour {name}; gsp can")
        if self.algorithm in MAXIMAL_ONLY:
            if given["min_confidence"]:
                raise UsageError(f"algorithm {self.algorithm} cannot honour min_confidence; apriori-all can")
            for name in ("starts_with", "ends_with"):
                if given[name]:
                    raise UsageError(f"algorithm {self.algorithm} cannot honour {name}; apriori-all can")
            if given["select"] != "maximal":
                raise UsageError(
                    f"algorithm {self.algorithm} finds only maximal patterns; "
                    f"set select to maximal, or use apriori-all, which can select {given['select']}"
                )


@option_set
class SequenceQuery(ClassicQuery, PatternQuery):
    max_width: int | None = option(whole(1, LONGEST), None, "The most items in one step of a pattern.")
    element_window: int = option(DURATION, 0, "Items at most this far apart in time may form one step.")
    min_gap: int = option(DURATION, 0, "A step starts more than this long after the one before ends.")
    max_gap: int | None = option(DURATION, None, "A step ends at most this long after the one before starts.")
    max_span: int | None = option(DURATION, None, "A pattern ends at most this long after it starts.")
    min_confidence: Fraction | None = option(SHARE, None, "Answer with the rules of at least this confidence.")
    rules: str | None = option(
        choice("forward", "all"), None, "What follows given what came, or every rule; forward, unless select is all."
    )

    has_itemsets = True

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        if given.get("min_confidence") is not None and given.get("rules") is None:
            # Whoever asks for all patterns by name gets the textbook's answer.
            given = {**given, "rules": "all" if str(given.get("select")).strip().lower() == "all" else "forward"}
        return super().parse(given)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_confidence and self.outcome:
            raise UsageError("min_confidence cannot go with outcome, whose outcome_share is a confidence already")
        if self.max_gap is None:
            return
        if self.min_confidence and self.rules == "all":
            raise UsageError("rules = all cannot go with max_gap, under which confidence may pass 1; use max_span")
        if self.max_gap <= self.min_gap:
            raise UsageError("max_gap must be longer than min_gap, or no step could follow another")


@option_set
class PathQuery(PatternQuery):
    count: str = option(
        choice("sessions", "occurrences"),
        "sessions",
        "Count the sessions that hold a path, or every place where it starts (the default for FASTA).",
    )

    has_itemsets = False

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        return super().parse({**given, "count": "sessions"} if given.get("view") in ("funnel", "flow") else given)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.outcome and self.count != "sessions":
            raise UsageError("an outcome is that of a session, and so needs count = sessions")
