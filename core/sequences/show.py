"""A sequence or a rule as a row of a table for people."""

from collections.abc import Mapping
from typing import Any

from trodden.core.sessions.show import THEN, WITH, frequency

_HEADINGS = {"elements": "sequence", "if": "if", "then": "then"}


def row(pattern: Mapping[str, Any]) -> dict[str, str]:
    cells = {heading: THEN.join(map(WITH.join, pattern[key])) for key, heading in _HEADINGS.items() if key in pattern}
    return cells | frequency(pattern)
