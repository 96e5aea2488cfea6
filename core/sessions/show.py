"""What the tables of sequences and paths have in common."""

from collections.abc import Mapping
from typing import Any

THEN = " > "
WITH = " + "


def frequency(pattern: Mapping[str, Any]) -> dict[str, str]:
    ratio = "confidence" if "confidence" in pattern else "share"
    return {"support": f"{pattern['support']:,}", ratio: f"{pattern[ratio]:.1%}"}
