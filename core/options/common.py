"""The settings and query options that every kind has."""

import math
import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import ClassVar, Self
from zoneinfo import ZoneInfo

from trodden.core.errors import UsageError, suggest
from trodden.core.options.base import (
    FLAG,
    PAIRS,
    TEXT,
    TEXTS,
    THRESHOLD,
    WORDS,
    Options,
    Threshold,
    Value,
    choice,
    decimal,
    listed,
    option,
    option_set,
    whole,
)
from trodden.core.options.conditions import CONDITIONS, Test
from trodden.core.times import DAYS, HOURS, MOMENT, POSITIVE_DURATION, WINDOW, ZONE, to_datetime

INPUT_FORMATS = (
    "csv",
    "json",
    "jsonl",
    "query",
    "parquet",
    "excel",
    "gpx",
    "nmea",
    "plt",
    "rec",
    "spmf",
    "fasta",
    "log",
    "lines",
    "tcx",
    "kml",
    "xes",
    "timeline",
    "fit",
    "gtfs",
    "gis",
)
TAG_PREFIX = "#"
"""What the name of a tag's column starts with, so that no tag is taken for a field."""
IDENTITIES = ("device", "user", "session", "instance")
"""The fields that may name a person."""
_CLOCK_PARTS = ("hour", "weekday")
_CHANGES = ("rising", "falling", "slower", "faster")
_MOST_TAGS = 32
_TIME_WORDS = ("dmy", "mdy", "s", "ms", "us", "ns", "excel")


def _time_format(given: object) -> str:
    text = str(given).strip()
    if text.lower() in _TIME_WORDS:
        return text.lower()
    codes = "".join(re.findall("%(.?)", text)).translate(str.maketrans("ybBIA", "YmmHa"))
    if not set("Ymd") <= set(codes) <= set("YmdHMSfpza") or len(set(codes)) != text.count("%"):
        raise ValueError(f"must be one of {', '.join(_TIME_WORDS)}, or a pattern such as %d/%m/%Y %H:%M:%S")
    return text


def _encoding(given: object) -> str:
    try:
        "a".encode(str(given))
    except LookupError:
        raise ValueError("must be a text encoding such as cp1252") from None
    return str(given)


def _requests(given: object) -> tuple[str, ...]:
    return tuple(map(choice("not_get", "error", "redirect", "asset", "bot").parse, WORDS.parse(given)))


def _numbers(given: object) -> tuple[float, ...]:
    words = [word.strip() for text in listed(given) for word in str(text).split(",")]
    return tuple(float(decimal(word, "numbers, or none")) for word in words if word.lower() != "none")


@option_set
class DecodingSettings(Options):
    fields: tuple[tuple[str, str], ...] = option(PAIRS, (), "Where a field is, if its usual names don't match.")
    columns: tuple[str, ...] = option(WORDS, (), "The column names of a file that has no header.")
    time: str = option(choice("event", "receipt"), "event", "With receipt, an event with no time gets its arrival's.")
    tags: tuple[str, ...] = option(WORDS, (), "Further columns to keep with each event, for where and by.")
    input_timezone: ZoneInfo | None = option(ZONE, None, "The zone of times written without an offset; UTC if unset.")
    time_format: str | None = option(
        Value("FORMAT", _time_format), None, "dmy, mdy, a unit (s, ms, us, ns, excel), or a pattern with %d, %m, %Y."
    )
    decimal_mark: str | None = option(choice("point", "comma"), None, "Settles how a number such as 1,234 is read.")
    encoding: str | None = option(Value("NAME", _encoding), None, "The encoding of files that are not in Unicode.")
    input_format: str | None = option(choice(*INPUT_FORMATS), None, "The format, if name and content don't show it.")
    preset: str | None = option(TEXT, None, "Ready settings for a tracker's JSON, such as owntracks or traccar.")
    records: str | None = option(TEXT, None, "Where a JSON object holds its list of events.")
    skip_if: tuple[str, ...] = option(TEXTS, (), "Leave out the rows that meet a condition, such as 'valid = false'.")
    keep_requests: tuple[str, ...] = option(
        Value("A,B,...", _requests, list, "repeated"),
        (),
        "Keep these of an access log: not_get, error, redirect, asset, bot.",
    )
    access_log_format: str | None = option(TEXT, None, "How a log is written, in nginx's or Apache's own notation.")
    crs: str | None = option(TEXT, None, "The coordinate system of projected positions, such as EPSG:25832.")
    point_interval: int | None = option(POSITIVE_DURATION, None, "The time between the points of a line in one cell.")
    missing_values: tuple[float, ...] = option(
        Value("A,B,...", _numbers, list, "repeated"),
        "-999,-999.9,-9999,-9999.9,-99999",
        "The numbers that stand for no reading, or none.",
    )
    peers_until: int | None = None
    """Not an option: up to which time a log's visitors are the addresses that connected, as they were stored."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.tags) > _MOST_TAGS or not all(self.tags):
            raise UsageError(f"tags must be up to {_MOST_TAGS} names of columns")


@option_set
class Settings(DecodingSettings):
    """What is fixed for a stream."""

    window: int = option(WINDOW, "all", "How far back from the newest event to keep events.")
    max_events: int = option(whole(1), 50_000_000, "The most events held in memory; the newest stay.")
    individuals: bool = option(FLAG, False, "Let a daemon's readers see single trips and sessions, and their ids.")

    own_columns: ClassVar[tuple[str, ...]] = ()
    """The kind's fields that its units keep, which `where` and `by` can name as they name tags."""

    def column_of(self, name: str) -> str:
        """Return the window's column for a name in `where` or `by`."""
        for own in self.own_columns:
            if own == name.lower():
                return own
        for tag in self.tags:
            if tag.lower() == name.lower():
                return TAG_PREFIX + tag.lower()
        hint = suggest(name, (*self.tags, *self.own_columns))
        raise UsageError(f"{name!r:.80} is not kept with the events: add it to the stream's tags, or {hint}")

    def is_clock_part(self, name: str | None) -> bool:
        """Tell whether `by` means the hour or the weekday, and not a tag of that name."""
        return bool(name) and str(name).lower() in set(_CLOCK_PARTS) - {tag.lower() for tag in self.tags}

    def non_default(self) -> dict[str, object]:
        """The kind's own settings that differ from their defaults, as JSON. A reader of an answer needs them."""
        own = (name for name, option in self.declared().items() if option.value.form != "geojson")
        changed = {
            name for name in own if getattr(self, name) != getattr(type(self), name)
        } - Settings.declared().keys()
        return {name: self.declared()[name].value.show(getattr(self, name)) for name in sorted(changed)}

    def check_for_stream(self) -> None:
        """Refuse what `mine` can judge by its data, but a stream cannot start without."""


@option_set
class Query(Options):
    """What may differ from one question to the next."""

    view: str | None = option(
        Value("NAME", lambda given: TEXT.parse(given).strip().lower()),
        None,
        "What to list; the kind's patterns if unset.",
    )
    where: tuple[Test, ...] = option(CONDITIONS, (), "Use only what matches, such as 'route_id = 801, 80*'.")
    having: tuple[Test, ...] = option(CONDITIONS, (), "List only the rows that match, such as 'median_seconds > 600'.")
    by: str | None = option(TEXT, None, "Split each row's measures by a tag, or by hour, weekday or device.")
    behind: str | None = option(TEXT, None, "List the trips or sessions that the row with this id counted.")
    since: datetime | None = option(MOMENT, None, "Use events from this time on.")
    until: datetime | None = option(MOMENT, None, "Use events before this time.")
    last: int | None = option(POSITIVE_DURATION, None, "Use events from this long before now, by the wall clock.")
    hours: tuple[int, int] | None = option(HOURS, None, "Use events at these times of day; may wrap midnight.")
    days: frozenset[int] | None = option(DAYS, None, "Use events on these days of the week.")
    timezone: ZoneInfo | None = option(
        ZONE, None, "The zone of the time options; else input_timezone, else as each time was written."
    )
    compare: int | None = option(POSITIVE_DURATION, None, "Measure each pattern also this much earlier, such as 7d.")
    order: str | None = option(
        choice(*_CHANGES),
        None,
        "With compare, list the greatest change first: of support, or of a route's median time.",
    )
    top: int = option(whole(0), 0, "At most this many patterns, best first; 0 is all.")
    title: str | None = option(TEXT, None, "The heading of an HTML report.")
    max_patterns: int = option(whole(1), 20_000_000, "Fail rather than search past this many patterns.")
    is_final: bool = False
    """Not an option: whether no more events can come, as in `mine`, so that a name that none has is a mistake."""
    uses_own_clock: bool = False
    """Not an option: whether no zone is set, so that hours and days go by each time's own offset."""
    is_live: bool = False
    """Not an option: whether the view shows the present, so that its answer changes with the wall clock."""
    now: int | None = None
    """Not an option: the wall clock, which `at` sets for a live view."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("since", "until"):
            if (moment := getattr(self, name)) and not moment.tzinfo:
                object.__setattr__(self, name, moment.replace(tzinfo=self.timezone or UTC))
        if self.since and self.last:
            raise UsageError("since and last both say where the time range starts; give one of them")
        if self.since and self.until and self.since >= self.until:
            raise UsageError("since must be before until")
        if self.by and self.by.lower() in _CLOCK_PARTS:
            object.__setattr__(self, "by", self.by.lower())
        if self.orders_by_change and not self.compare:
            raise UsageError(f"order = {self.order} needs compare, such as compare = 7d")

    def at(self, now: int) -> Self:
        """This query with `last` turned into `since`, and with `now` if it needs that."""
        if self.is_live and self.now != now:
            return replace(self, now=now).at(now)
        if self.last is None:
            return self
        since = to_datetime(now - self.last)
        if self.until and since >= self.until:
            raise UsageError("last, which may be the stream's own, starts after until; give since in its place")
        # What is compared needs an end, or the earlier period would have another length.
        until = self.until or (to_datetime(now) if self.compare else None)
        return replace(self, last=None, since=since, until=until)

    def tag_names(self, settings: Settings) -> list[str]:
        """Return the names in `where` and `by` that stand for a tag or a field."""
        by = [self.by] if self.by and not settings.is_clock_part(self.by) else []
        return [*(test.subject for test in self.where), *by]

    @property
    def orders_by_change(self) -> bool:
        return self.order in _CHANGES

    @property
    def filters_time(self) -> bool:
        return any((self.since, self.until, self.last, self.hours, self.days))

    def check_override(self, default: Self) -> None:
        """Refuse what a query may not change about its stream's default query."""
        if self.max_patterns > default.max_patterns:
            raise UsageError(f"max_patterns cannot go above this stream's {default.max_patterns:,}")


@option_set
class SupportQuery(Query):
    min_support: Threshold = option(THRESHOLD, "1%", "The least support: a count, or a share such as 2%.")
    max_support: Threshold | None = option(THRESHOLD, None, "The greatest support: a count or a share.")

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.min_support, self.max_support
        if high and low.is_share == high.is_share and low.amount > high.amount:
            raise UsageError(f"max_support ({high.shown()}) is below min_support ({low.shown()})")

    def support_range(self, units: int) -> tuple[int, int]:
        """The least and greatest whole support among this many units, both included."""
        most = math.floor(self.max_support.of(units)) if self.max_support else 2**62
        return max(1, math.ceil(self.min_support.of(units))), most


def check_lengths(least: int, most: int | None) -> None:
    if most and most < least:
        raise UsageError(f"max_length ({most}) is below min_length ({least})")
