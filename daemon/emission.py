"""One answer of a report, and its text in each format."""

from dataclasses import dataclass, field

import msgspec

from trodden.daemon.answer import Answer
from trodden.daemon.changes import Changes


@dataclass(frozen=True)
class Emission:
    answer: Answer
    stamp: dict[str, object]
    texts: dict[str, bytes]
    """The formats in which this answer has been rendered."""
    changes: Changes = field(default_factory=Changes)

    def text(self, format: str) -> bytes:
        if format not in self.texts:
            self.texts[format] = b"".join(self.answer.render(format))
        if format == "json":
            return msgspec.json.encode(self.stamp | self.changes.shown())[:-1] + b"," + self.texts[format][1:]
        return self.texts[format]

    def changes_text(self) -> bytes:
        return msgspec.json.encode(self.stamp | self.changes.shown() | dict(self.answer.envelope)) + b"\n"
