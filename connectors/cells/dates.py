"""The ways of writing a date and a time of day, as regular expressions over layouts."""

import re
from functools import lru_cache

import numpy as np

from trodden.connectors.cells.arrays import Bytes
from trodden.core.arrays import Ints, Mask
from trodden.core.times import DAY, HOUR, MINUTE, NO_TIME, SECOND

Layout = re.Match[bytes]

_MONTHS = b"january february march april may june july august september october november december".split()
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_YEAR = "(?P<year>0000|00)"
_NAME = r"(?P<name>[a-z]{3,9})\.?"
_DAY = "(?P<day>00?)(?:st|nd|rd|th)?"
_HALF = r"(?P<half>[ap])\.?m\.?"
_FRACTION = "(?:[.,](?P<fraction>0+))?"
_CLOCK = f"(?P<hour>00?)(?:[:.](?P<minute>00)(?:[:.](?P<second>00){_FRACTION})?)?(?:(?: |\u202f)?{_HALF})?"
_ZONE = r"(?: ?(?P<utc>z|utc|gmt))?(?: ?(?P<sign>[+-])(?P<zone_hour>00?)(?::?(?P<zone_minute>00))?)?(?: utc| \(.*\))?"
_DATES = (
    "(?P<year>0000)(?:[-/.:]|年)(?P<month>00?)(?:[-/.:]|月)(?P<day>00?)(?:日)?",
    f"(?P<first>00?)(?P<divider>[-/.]) ?(?P<other>00?)(?P=divider) ?{_YEAR}",
    f"{_DAY}[-/. ]*{_NAME}[-/, ]*{_YEAR}",
    f"{_NAME}[-/ ]+{_DAY}[-/, ]+{_YEAR}",
    f"(?P<year>0000)[-/ ]{_NAME}[-/ ]{_DAY}",
)
_USUAL = (
    *(f"{_WEEKDAY}{date}(?:(?:[t_:]|,? +(?:at )?){_CLOCK}{_ZONE})?" for date in _DATES),
    f"{_WEEKDAY}{_NAME} +{_DAY} {_CLOCK}{_ZONE} (?P<year>0000)",
    f"(?P<year>0000)(?P<month>00)(?P<day>00)[t_ ](?P<hour>00):?(?P<minute>00)(?::?(?P<second>00){_FRACTION})?{_ZONE}",
)
_CODES = {
    "Y": "(?P<year>0000)",
    "y": "(?P<year>00)",
    "m": "(?P<month>00?)",
    "d": "(?P<day>00?)",
    "M": "(?P<minute>00?)",
    "S": "(?P<second>00?)",
    "f": "(?P<fraction>0+)",
    "p": _HALF,
    "z": _ZONE,
    **dict.fromkeys("HI", "(?P<hour>00?)"),
    **dict.fromkeys("bB", _NAME),
    **dict.fromkeys("aA", "[a-z]+"),
}


@lru_cache(4096)
def match_layout(layout: bytes, pattern: str | None) -> Layout | None:
    """By a pattern in the manner of strptime, or else by the usual spellings."""
    expressions = [re.sub("%(.)|.", _translate, pattern)] if pattern else _USUAL
    return next(filter(None, (re.fullmatch(expression.encode(), layout) for expression in expressions)), None)


def _translate(piece: re.Match[str]) -> str:
    return _CODES[piece[1]] if piece[1] else "0" if piece[0].isdigit() else re.escape(piece[0].lower())


class Written:
    """The parts of times that share one layout."""

    def __init__(self, layout: Layout, letters: Bytes) -> None:
        self._layout = layout
        self._letters = letters
        self.words = {name: word for name, word in layout.groupdict().items() if word}
        self.has_zone = "utc" in self.words or "sign" in self.words

    def number(self, name: str, digits: int | None = None) -> Ints:
        """The part's value, from its first digits; 0 if the layout lacks it."""
        value = np.zeros(len(self._letters), np.int64)
        if name in self.words:
            for at in range(*self._layout.span(name))[:digits]:
                value *= 10
                value += self._letters[:, at] & 15
        return value

    def month(self) -> Ints:
        if "name" not in self.words:
            return self.number("month")
        numbers = (number for number, name in enumerate(_MONTHS, 1) if name.startswith(self.words["name"]))
        return np.full(len(self._letters), next(numbers, 0))

    def micros(self, month: Ints, day: Ints) -> Ints:
        """With the offset taken off, if there is one; NO_TIME where there is no such date or time."""
        year = self.number("year")
        if len(self.words["year"]) == 2:
            year += np.where(year < 69, 2000, 1900)
        days, is_date = days_since_epoch(year, month, day)
        clock, is_clock = self._clock()
        return np.where(is_date & is_clock, days * DAY + clock, NO_TIME)

    def _clock(self) -> tuple[Ints, Mask]:
        hour, minute, second, zone_hour, zone_minute = map(
            self.number, ("hour", "minute", "second", "zone_hour", "zone_minute")
        )
        valid = (hour <= (12 if "half" in self.words else 23)) & (minute < 60) & (second <= 60)
        if "half" in self.words:
            hour = hour % 12 + 12 * (self.words["half"] == b"p")
        fraction = self.number("fraction", 6) * 10 ** max(0, 6 - len(self.words.get("fraction", b"")))
        offset = (zone_hour * HOUR + zone_minute * MINUTE) * (-1 if self.words.get("sign") == b"-" else 1)
        clock = hour * HOUR + minute * MINUTE + second * SECOND + fraction - offset
        return clock, valid & (zone_hour < 24) & (zone_minute < 60)


def days_since_epoch(year: Ints, month: Ints, day: Ints) -> tuple[Ints, Mask]:
    """The days, and whether each is a real date."""
    months = (year - 1970) * 12 + month - 1
    least = months.min()
    starts = np.arange(least, months.max() + 2).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    days = starts[months - least] + day - 1
    return days, (month >= 1) & (month <= 12) & (day >= 1) & (days < starts[months - least + 1])
