"""A path as a row of a table for people."""

from collections.abc import Mapping
from typing import Any

from trodden.core.sessions.show import THEN, frequency


def row(pattern: Mapping[str, Any]) -> dict[str, str]:
    return {"path": THEN.join(pattern["items"])} | frequency(pattern)
