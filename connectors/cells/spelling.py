"""What a file has shown so far of how it writes dates and numbers."""

from dataclasses import dataclass, field

from trodden.core.decoding import DecodingSettings


class Undecided(Exception):
    """A cell can be read in two ways, and nothing so far says which. Later cells may."""

    def __init__(self, row: int, detail: str) -> None:
        super().__init__(detail)
        self.row = row


@dataclass
class Spelling:
    settings: DecodingSettings
    learns: bool = False
    """Whether one cell is evidence for another, as in a file. If not, a cell that can be read in two ways is bad."""
    date_orders: set[str] = field(default_factory=set)
    decimal_marks: set[bytes] = field(default_factory=set)
    group_marks: set[bytes] = field(default_factory=set)
    has_semicolons: bool = False
    has_numeric_times: bool = False
