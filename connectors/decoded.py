"""What comes of reading input: events, and an account of the rest."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool = False


@dataclass(frozen=True)
class Rejection:
    reason: str
    """One of a small fixed set of words, such as bad_time: it becomes a metric's label."""
    source: str
    """`file:line`, or a topic."""
    detail: str
    """One sentence that names the cause."""
    input: str
    """The start of the row or message."""


@dataclass(frozen=True, eq=False)
class Decoded:
    events: pa.Table
    """Completed and screened; see `core.events`."""
    rejected: Counter[str] = field(default_factory=Counter)
    samples: list[Rejection] = field(default_factory=list)
    """The first few rejections for each reason."""
    ignored: Counter[str] = field(default_factory=Counter)
    """What was left out on purpose, such as a status message or a request for a style sheet."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """Query defaults that the format implies, where the kind has the option."""
