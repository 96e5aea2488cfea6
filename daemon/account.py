"""What became of the rows of some files."""

from collections import Counter

from trodden.connectors.decoded import Decoded, Rejection
from trodden.core.errors import UsageError

_NOTES_SHOWN = 5


class Account:
    def __init__(self) -> None:
        self.accepted = 0
        self.rejected: Counter[str] = Counter()
        self.ignored: Counter[str] = Counter()
        self.notes: dict[str, None] = {}
        self.defaults: dict[str, object] = {}
        """The query options that their formats imply."""
        self._first: dict[str, Rejection] = {}

    def add(self, decoded: Decoded, in_future: int = 0) -> None:
        self.accepted += decoded.events.num_rows - in_future
        self.rejected += decoded.rejected + Counter(in_future=in_future)
        self.ignored += decoded.ignored
        self.notes |= dict.fromkeys(decoded.notes)
        self.defaults |= decoded.defaults
        for sample in decoded.samples:
            self._first.setdefault(sample.reason, sample)

    def require_events(self) -> None:
        if self.accepted:
            return
        if cause := self._commonest_cause():
            raise UsageError(f"no row is usable: {cause}")
        raise UsageError(f"no row is usable: {self}" if self.rejected or self.ignored else "the input has no rows")

    def lines(self) -> list[str]:
        notes = list(self.notes)
        more = [f"and {len(notes) - _NOTES_SHOWN:,} more such notes"] if len(notes) > _NOTES_SHOWN else []
        cause = self._commonest_cause()
        return [*notes[:_NOTES_SHOWN], *more, *([cause] if cause else []), str(self)]

    def _commonest_cause(self) -> str | None:
        samples = (self._first[reason] for reason, _ in self.rejected.most_common() if reason in self._first)
        return next((f"{sample.source}: {sample.detail.removesuffix('.')}" for sample in samples), None)

    def __str__(self) -> str:
        parts = [f"read {self.accepted:,} event{'' if self.accepted == 1 else 's'}"]
        for verb, counts in (("rejected", self.rejected), ("left out", self.ignored)):
            if counts:
                reasons = (f"{count:,} {reason}{self._where(reason)}" for reason, count in counts.most_common())
                parts.append(f"{verb} {', '.join(reasons)}")
        return "; ".join(parts)

    def _where(self, reason: str) -> str:
        return f" (first at {self._first[reason].source})" if reason in self._first else ""
