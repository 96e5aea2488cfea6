"""The settings that say how input becomes events."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from trodden.core.options import Options, option
from trodden.core.times import ZONE
from trodden.core.values import PAIRS, WORDS, choice


@dataclass(frozen=True, kw_only=True)
class DecodingSettings(Options):
    fields: tuple[tuple[str, str], ...] = option(PAIRS, (), "Where a field is, if its usual names don't match.")
    columns: tuple[str, ...] = option(WORDS, (), "The column names of a file that has no header.")
    time: str = option(choice("event", "receipt"), "event", "With receipt, an event with no time gets its arrival's.")
    input_timezone: ZoneInfo = option(ZONE, "UTC", "The zone of times written without an offset.")
