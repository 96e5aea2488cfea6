"""The options of co-locations."""

from fractions import Fraction
from typing import Self

from trodden.core.errors import UsageError
from trodden.core.options.base import METRES_PER_UNIT, SHARE, TEXTS, choice, option, option_set, plain, quantity, whole
from trodden.core.options.common import Query, Settings
from trodden.core.times import DURATION

_TABLE_MB, _FINAL_DISK_TABLE_MB = 2**10, 2**14
_DISTANCE = quantity("DISTANCE", METRES_PER_UNIT)
_DISTANCE_HELP = "How far apart neighbours may be: metres for lat, lon; the data's own unit for x, y."
NO_DISTANCE = "distance is required: how far apart neighbours may be, in metres for lat, lon or in the unit of x, y"


@option_set
class ColocationSettings(Settings):
    own_columns = ("feature", "instance")

    distance: float | None = option(_DISTANCE, None, f"Required. {_DISTANCE_HELP}")
    within: int | None = option(DURATION, None, "How far apart in time neighbours may be.")

    def check_for_stream(self) -> None:
        if self.distance is None:
            raise UsageError(f"{NO_DISTANCE}; trodden mine colocations FILE suggests one")


@option_set
class ColocationQuery(Query):
    distance: float | None = option(_DISTANCE, None, _DISTANCE_HELP)
    max_distance: float | None = option(
        _DISTANCE, None, "The greatest distance that a stream's queries may ask for; its own distance if unset."
    )
    min_prevalence: Fraction = option(SHARE, 0.3, "The least share of each feature's instances that must take part.")
    max_prevalence: Fraction | None = option(SHARE, None, "The greatest prevalence.")
    max_size: int | None = option(whole(2), None, "The most features in a pattern.")
    contains: tuple[str, ...] = option(TEXTS, (), "Keep patterns with this feature; repeat it to ask for several.")
    min_instances: int = option(whole(1), 1, "Leave out features with fewer instances.")
    select: str = option(
        choice("all", "closed", "maximal"),
        "all",
        "Closed patterns have no superset of equal prevalence; maximal ones have no prevalent superset.",
    )
    rank_by: str = option(
        choice("evidence", "prevalence"),
        "evidence",
        "List first the prevalence that the most instances bear out, or simply the highest.",
    )
    algorithm: str = option(
        choice("auto", "join-z", "join-d"),
        "auto",
        "The witness search, or a join with its tables in memory (z) or on disk (d). All give the same answer.",
    )
    max_table_mb: int | None = option(
        whole(1, 2**24), None, "The most MB for a join's tables. If unset, 1,024; for join-d in mine, 16,384."
    )
    significance: int = option(
        whole(0, 100_000), 0, "Shuffle the features this often, to test patterns against chance."
    )
    seed: int = option(whole(0), 0, "The seed of those shuffles.")

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.min_prevalence, self.max_prevalence
        if high is not None and high < low:
            raise UsageError(f"max_prevalence ({plain(high)}) is below min_prevalence ({plain(low)})")
        if self.distance and self.max_distance and self.distance > self.max_distance:
            raise UsageError(f"distance cannot go above max_distance ({self.max_distance:g})")

    @property
    def table_mb(self) -> int:
        """`max_table_mb` or its default, which is lower in a stream because its readers choose the algorithm."""
        return self.max_table_mb or (
            _FINAL_DISK_TABLE_MB if self.is_final and self.algorithm == "join-d" else _TABLE_MB
        )

    def check_override(self, default: Self) -> None:
        super().check_override(default)
        if (most := default.max_distance or default.distance) and max(
            self.distance or 0, self.max_distance or 0
        ) > most:
            raise UsageError(f"distance cannot go above this stream's {most:g}; max_distance in its config raises that")
        if self.table_mb > default.table_mb:
            raise UsageError(f"max_table_mb cannot go above this stream's {default.table_mb:,}")
