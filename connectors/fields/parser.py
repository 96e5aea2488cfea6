"""The small language of `fields` and `skip_if`, from text to expressions."""

import re
from collections.abc import Collection, Mapping

from trodden.connectors.fields.expressions import (
    NOTHING,
    NUMBER,
    TOPIC,
    Column,
    Condition,
    Constant,
    Expression,
    First,
    Scaled,
    Template,
    Test,
    UrlPath,
    When,
    splits_of,
)
from trodden.connectors.fields.names import simplified
from trodden.core.errors import UsageError


class Parser:
    """Makes expressions for rows with known columns. What refers to an absent column is NOTHING."""

    def __init__(self, columns: Collection[str], constants: Mapping[str, str]) -> None:
        self._columns = columns
        self._constants = constants
        self.used: list[str] = []
        self.absent: list[str] = []

    @property
    def unused(self) -> list[str]:
        used = set(self.used)
        return [name for name in self._columns if name not in used]

    def expression(self, text: str) -> Expression:
        if text in self._columns:
            return self.column(text)
        choices = [choice for part in text.split("|") if (choice := self._choice(part.strip())) != NOTHING]
        return First(tuple(choices)) if len(choices) > 1 else choices[0] if choices else NOTHING

    def condition(self, text: str) -> Condition:
        return Condition(tuple(self._test(part.strip()) for part in text.split(" and ")))

    def column(self, name: str, path: str = "") -> Column:
        self.used.append(name)
        return Column(name, path)

    def _test(self, text: str) -> Test:
        if match := re.fullmatch(r"(.+) is (not )?empty", text):
            return Test(self.expression(match[1]), (), bool(match[2]))
        if match := re.fullmatch(r"([^=]+?) *(!=|==?) *([^=]+)", text):
            words = tuple(word.strip(" '\"").lower() for word in match[3].split(","))
            return Test(self.expression(match[1]), words, match[2] == "!=")
        raise UsageError(f"{text!r:.80} is not a condition such as 'type != location' or 'lat is empty'")

    def _choice(self, text: str) -> Expression:
        if match := re.fullmatch(r"(.+?) if (.+)", text):
            inner, condition = self._choice(match[1]), self.condition(match[2])
            return NOTHING if inner == NOTHING else When(inner, condition)
        if (match := re.fullmatch(rf"(.+?) *\* *({NUMBER})", text)) and 1e-30 < abs(float(match[2])) < 1e30:
            return NOTHING if (inner := self._choice(match[1])) == NOTHING else Scaled(inner, float(match[2]))
        if match := re.fullmatch(r"path\((.+)\)", text):
            return NOTHING if (inner := self._choice(match[1])) == NOTHING else UrlPath(inner)
        if len(pieces := re.split(r"\{([^{}]+)\}", text)) > 1:
            parts = [self._reference(piece) if at % 2 else piece for at, piece in enumerate(pieces) if piece]
            return NOTHING if NOTHING in parts else Template(tuple(parts))
        return self._reference(text)

    def _reference(self, text: str) -> Expression:
        if not text:
            raise UsageError("a field's place is empty; give a column or a path such as position.latitude")
        heads = [(head, rest) for head, rest, _ in reversed(splits_of(text))]
        for head, rest in heads:
            if head in self._columns:
                return self.column(head, rest)
        if text.startswith(f"{TOPIC}.") and "topic" in self._columns:  # a saved or posted message may hold its topic
            return self.column("topic", text.removeprefix(f"{TOPIC}."))
        if text in self._constants:
            return Constant(self._constants[text])
        for head, rest in heads:
            alike = [name for name in self._columns if simplified(name) == simplified(head)]
            if len(alike) == 1 and not head.startswith("@"):
                return self.column(alike[0], rest)
        self.absent.append(text)
        return NOTHING
