"""What a search finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    patterns: pa.Table
    """Best first and cut to `top`. Each row is one JSON pattern: lists are arrays, structs and maps are objects."""
    total: int
    """How many there are before `top`."""
    units: int
    """How many trips, sessions, instances or readings the shares refer to."""
    notes: tuple[str, ...] = ()
    """Sentences for the user, such as why there are no patterns."""
    extra: Mapping[str, object] = field(default_factory=dict)
    """Further JSON for the answer's envelope."""
    way: Literal["searched", "counted", "rebuilt", "unchanged"] = "searched"
    """How a watch came by it."""
