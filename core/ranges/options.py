"""What a query for ranges may ask."""

from collections.abc import Mapping
from fractions import Fraction

from trodden.core.errors import UsageError
from trodden.core.options.base import (
    WORDS,
    Threshold,
    Value,
    choice,
    decimal,
    listed,
    option,
    option_set,
    plain,
    threshold,
    whole,
)
from trodden.core.options.common import Settings, SupportQuery
from trodden.core.times import POSITIVE_DURATION

MAX_CLUSTERS = 100
EVERY_ATTRIBUTE = "*"

Steps = tuple[tuple[str, Fraction], ...]


def _steps(given: object) -> Steps:
    expected = "a number above 0, or NAME=NUMBER for one attribute"
    if isinstance(given, Mapping):
        pairs = [(str(name), size) for name, size in given.items()]
    else:
        pairs = [word.rpartition("=")[::2] for text in listed(given) for word in str(text).split(",")]
    steps = {name.strip() or EVERY_ATTRIBUTE: decimal(size, expected) for name, size in pairs}
    if any(size <= 0 for size in steps.values()):
        raise ValueError(f"must be {expected}")
    return tuple(steps.items())


STEPS = Value("[NAME=]SIZE", _steps, lambda steps: {name: plain(size) for name, size in steps}, "repeated")
EXPECTED = threshold(fractional_counts=True)


@option_set
class RangeSettings(Settings):
    own_columns = ("device",)

    bucket: int | None = option(
        POSITIVE_DURATION,
        None,
        "Read plain values too, and make a reading of each device's lows and highs in this time.",
    )


@option_set
class RangeQuery(SupportQuery):
    min_support: Threshold = option(EXPECTED, "5%", "The least expected support: a number of readings, or a share.")
    max_support: Threshold | None = option(EXPECTED, None, "The greatest expected support: a number or a share.")
    select: str = option(
        choice("summary", "medoids", "all"),
        "summary",
        "Groups of readings with their usual ranges, a few frequent patterns that stand for the rest, or all of them.",
    )
    clusters: int | None = option(whole(1, MAX_CLUSTERS), None, "Select this many medoids; 2 to 30 as fits, if unset.")
    density: str = option(choice("uniform", "normal"), "uniform", "How a value is distributed within its interval.")
    step: Steps = option(STEPS, (), "Round bounds outward to multiples of this, for one attribute or for all.")
    attributes: tuple[str, ...] = option(WORDS, (), "Mine only these attributes.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clusters:
            if self.select == "all":
                raise UsageError("clusters is the number of medoids, so it needs select = medoids")
            object.__setattr__(self, "select", "medoids")

    def mines(self, attribute: str) -> bool:
        return not self.attributes or attribute.casefold() in map(str.casefold, self.attributes)

    def step_of(self, attribute: str) -> Fraction | None:
        steps = {name.casefold(): size for name, size in self.step}
        return steps.get(attribute.casefold(), steps.get(EVERY_ATTRIBUTE))
