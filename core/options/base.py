"""How options are declared and parsed, and the plain types of their values: numbers, words, lists and thresholds.

Each option is declared once, as a dataclass field. The flags, config keys, URL parameters and reference derive from it.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from fractions import Fraction
from functools import cache
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar, cast, dataclass_transform, overload

from trodden.core.errors import UsageError, suggest

T = TypeVar("T")


@dataclass(frozen=True)
class Value(Generic[T]):
    """How one type of value is read from text, TOML or Python, and shown again as JSON."""

    label: str
    parse: Callable[[Any], T]
    """Raises ValueError with what the value must be: "must be ..."."""
    show: Callable[[T], object] = lambda value: value
    form: Literal["single", "flag", "repeated", "geojson", "map"] = "single"
    """A "repeated" value may come as a list. A "geojson" or "map" one is given as a path, which is read beforehand."""
    is_secret: bool = False
    """Then no error quotes it."""


class Option(NamedTuple):
    name: str
    value: Value[Any]
    default: object
    help: str

    def parse(self, given: object) -> Any:
        try:
            return self.value.parse(given)
        except (ValueError, OverflowError) as error:
            quoted = "" if self.value.is_secret or self.value.form == "geojson" else f", not {given!r:.80}"
            raise UsageError(f"{self.name} {error}{quoted}") from None


@overload
def option(value: Value[T], default: None, help: str) -> T | None: ...
@overload
def option(value: Value[T], default: T | str | float | tuple[()], help: str) -> T: ...
def option(value: Value[T], default: object, help: str) -> T | None:
    """Declare a field of an `Options` class. The default is written as a user would write it."""
    parsed = None if default is None else value.parse(default)
    return cast(T, field(default=parsed, metadata={"option": (value, default, help)}))


@dataclass_transform(kw_only_default=True, frozen_default=True)
def option_set(cls: type[T]) -> type[T]:
    """Make a subclass of `Options` a frozen dataclass that inherits its methods.

    To generate them for every set would take a tenth of a small command's time.
    """
    return dataclass(cls, frozen=True, kw_only=True, init=False, repr=False, eq=False)


@option_set
class Options:
    """A set of options, each with a default. Subclasses refuse contradictions in `__post_init__`."""

    def __init__(self, **values: object) -> None:
        if unknown := values.keys() - (defaults := self._defaults()).keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}")
        vars(self).update(defaults, **values)
        self.__post_init__()

    def __post_init__(self) -> None:
        pass

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(tuple(self._values().values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._values().items())})"

    def _values(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self._defaults()}

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, object]:
        return {f.name: f.default for f in fields(cls)}

    @classmethod
    @cache
    def _declared(cls) -> dict[str, Option]:
        return {f.name: Option(f.name, *f.metadata["option"]) for f in fields(cls) if "option" in f.metadata}

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return dict(cls._declared())

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        declared = cls.declared()
        for name in given:
            if name not in declared:
                raise UsageError(f"unknown option {name!r:.80}; {suggest(name, declared)}")
        return cls(**{name: declared[name].parse(value) for name, value in given.items() if value is not None})

    def shown(self) -> dict[str, object]:
        """The options that have a value, as JSON."""
        values = ((name, option, getattr(self, name)) for name, option in self.declared().items())
        return {name: option.value.show(value) for name, option, value in values if value not in (None, ())}


_DECIMAL = re.compile(r"[+-]?(\d{1,18}\.?\d{0,24}|\.\d{1,24})([eE][+-]?\d{1,2})?")


def decimal(given: object, expected: str) -> Fraction:
    """The number exactly as written, so that 0.1 is one tenth."""
    text = str(given).strip().replace("_", "")
    if not _DECIMAL.fullmatch(text):
        raise ValueError(f"must be {expected}")
    return Fraction(text)


def plain(number: Fraction) -> int | float:
    return int(number) if number.denominator == 1 else float(number)


def whole(least: int, most: int = 10**12) -> Value[int]:
    expected = f"a whole number from {least:,} to {most:,}"

    def parse(given: object) -> int:
        value = decimal(given, expected)
        if value.denominator != 1 or not least <= value <= most:
            raise ValueError(f"must be {expected}")
        return int(value)

    return Value("N", parse)


def quantity(label: str, units: Mapping[str, float] = {}, *, zero: bool = False) -> Value[float]:
    """A positive number, optionally followed by one of `units`, which maps each to its factor."""
    expected = "a number " + ("of 0 or more" if zero else "above 0")
    if units:
        expected += f", optionally with a unit ({', '.join(units)})"

    def parse(given: object) -> float:
        text = str(given).strip().lower()
        unit = max((unit for unit in units if text.endswith(unit)), key=len, default="")
        value = float(decimal(text.removesuffix(unit), expected) * Fraction(units.get(unit, 1)))
        if value < 0 or (value == 0 and not zero):
            raise ValueError(f"must be {expected}")
        return value

    return Value(label, parse)


METRES_PER_UNIT = {"m": 1, "km": 1000}
METRES = quantity("METRES", METRES_PER_UNIT)


def choice(*words: str) -> Value[str]:
    def parse(given: object) -> str:
        word = str(given).strip().lower()
        if word not in words:
            raise ValueError(f"must be one of {', '.join(words)}")
        return word

    return Value("|".join(words), parse)


def _text(given: object) -> str:
    if isinstance(given, bool) or not isinstance(given, str | int) or given == "":
        raise ValueError("must be text")
    return str(given)


def _flag(given: object) -> bool:
    word = str(given).lower()
    if word not in ("true", "false", "1", "0", "yes", "no"):
        raise ValueError("must be true or false")
    return word in ("true", "1", "yes")


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | set) else [given]


def _texts(given: object) -> tuple[str, ...]:
    return tuple(_text(text) for text in listed(given))


def _words(given: object) -> tuple[str, ...]:
    return tuple(word.strip() for text in _texts(given) for word in text.split(","))


def _pairs(given: object) -> tuple[tuple[str, str], ...]:
    if isinstance(given, Mapping):
        return tuple((str(key), str(value)) for key, value in given.items())
    pairs = [text.partition("=") for text in _texts(given)]
    if not all(key and sign for key, sign, _ in pairs):
        raise ValueError("must be a table, or texts of the form KEY=VALUE")
    return tuple((key, value) for key, _, value in pairs)


TEXT = Value("TEXT", _text)
FLAG = Value("true|false", _flag, form="flag")
TEXTS = Value("TEXT", _texts, list, "repeated")
WORDS = Value("A,B,...", _words, list, "repeated")
PAIRS = Value("KEY=VALUE", _pairs, dict, "repeated")


@dataclass(frozen=True)
class Threshold:
    """One end of a frequency range: a count, or a share of the units."""

    amount: Fraction
    is_share: bool
    at_least: int = 0

    def of(self, units: int) -> Fraction:
        return max(self.amount * units, Fraction(self.at_least)) if self.is_share else self.amount

    def __str__(self) -> str:
        return f"{self.shown()}, and at least {self.at_least}" if self.at_least else str(self.shown())

    def shown(self) -> int | float | str:
        return f"{plain(self.amount * 100)}%" if self.is_share else plain(self.amount)


def threshold(*, fractional_counts: bool = False) -> Value[Threshold]:
    expected = "a count such as 5, or a share such as 2% or 0.02"

    def parse(given: object) -> Threshold:
        if isinstance(given, Threshold):
            return given
        text = str(given).strip()
        amount = decimal(text.removesuffix("%"), expected) / (100 if text.endswith("%") else 1)
        is_share = text.endswith("%") or amount < 1
        if amount == 1 and not is_share and text != "1":
            raise ValueError("is ambiguous: write 1 for a count or 100% for a share")
        if amount <= 0 or (amount > 1 if is_share else amount != math.floor(amount) and not fractional_counts):
            raise ValueError(f"must be {expected}")
        return Threshold(amount, is_share)

    return Value("COUNT|SHARE", parse, Threshold.shown)


def _share(given: object) -> Fraction:
    text = str(given).strip()
    expected = "a share above 0 and up to 1, such as 0.3 or 30%"
    share = decimal(text.removesuffix("%"), expected) / (100 if text.endswith("%") else 1)
    if not 0 < share <= 1:
        raise ValueError(f"must be {expected}")
    return share


THRESHOLD = threshold()
SHARE = Value("SHARE", _share, plain)
