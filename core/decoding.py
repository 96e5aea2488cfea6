"""The settings that say how input becomes events."""

import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from trodden.core.options import Options, Value, option
from trodden.core.times import ZONE
from trodden.core.values import PAIRS, TEXT, TEXTS, WORDS, choice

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
)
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


@dataclass(frozen=True, kw_only=True)
class DecodingSettings(Options):
    fields: tuple[tuple[str, str], ...] = option(PAIRS, (), "Where a field is, if its usual names don't match.")
    columns: tuple[str, ...] = option(WORDS, (), "The column names of a file that has no header.")
    time: str = option(choice("event", "receipt"), "event", "With receipt, an event with no time gets its arrival's.")
    input_timezone: ZoneInfo = option(ZONE, "UTC", "The zone of times written without an offset.")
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
