"""Options are declared once, as dataclass fields. The CLI, config, URLs, OpenAPI and docs derive from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Generic, Literal, Self, TypeVar, cast, overload

from trodden.core.errors import UsageError, suggest

T = TypeVar("T")


@dataclass(frozen=True)
class Value(Generic[T]):
    """How one type of value is read from text, TOML or Python, and shown again as JSON."""

    label: str
    parse: Callable[[Any], T]
    """Raises ValueError with what the value must be: "must be ..."."""
    show: Callable[[T], object] = lambda value: value
    form: Literal["single", "flag", "repeated", "geojson"] = "single"
    """A "repeated" value may come as a list. A "geojson" one is given as a path and parsed from the document."""
    is_secret: bool = False
    """Then no error quotes it."""


@dataclass(frozen=True)
class Option:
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


@dataclass(frozen=True, kw_only=True)
class Options:
    """A set of options. Subclasses refuse contradictions in `__post_init__`."""

    def __post_init__(self) -> None:
        pass

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {f.name: Option(f.name, *f.metadata["option"]) for f in fields(cls) if "option" in f.metadata}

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
