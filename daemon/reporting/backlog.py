"""The changes that a destination has yet to take, as messages in their order."""

from collections.abc import Iterable
from dataclasses import replace

from trodden.connectors.store.alerts import Missed
from trodden.connectors.store.forgotten import Forgotten
from trodden.daemon.reporting.changes import MOST_UNSENT, Changes

MOST_MESSAGES = 1000


class Backlog:
    """Later changes join the last message, so that a destination that comes back is not flooded.

    With `keeps_all`, they start a new one wherever joining would lose an entry, as when a van comes home twice.
    With `keeps_first`, the first message is never changed, so that each try of it has the same id and rows.
    """

    def __init__(self, stored: Iterable[Missed] = (), *, keeps_all: bool, keeps_first: bool = False) -> None:
        self._keeps_all, self._keeps_first = keeps_all, keeps_first
        self._messages = _restored(stored)
        self._is_sending = False

    def __bool__(self) -> bool:
        return bool(self._messages)

    def add(self, changes: Changes) -> None:
        if not changes:
            return
        messages, fixed = self._messages, int(self._keeps_first or self._is_sending)
        if messages[fixed:] and self._may_join(messages[-1], changes):
            changes = messages.pop().followed_by(changes)
        messages.append(changes)
        while messages[fixed + 1 :] and (
            len(messages) > MOST_MESSAGES or sum(one.size for one in messages[fixed + 1 : -1]) > MOST_UNSENT
        ):
            earlier, later = messages[fixed : fixed + 2]
            joined, dropped = earlier.followed_by(later), earlier.dropped + later.dropped
            lost = earlier.size + later.size - joined.size
            messages[fixed : fixed + 2] = [replace(joined, dropped=dropped + lost)]

    def _may_join(self, earlier: Changes, later: Changes) -> bool:
        if self._keeps_first and earlier.first:  # its reader may take such rows for no news
            return False
        return not (self._keeps_all and _would_lose(earlier, later))

    def take(self) -> Changes:
        """Return the oldest message, which stays until `settle` is called."""
        self._is_sending = bool(self._messages)
        return self._messages[0] if self._messages else Changes()

    def settle(self, changes: Changes, *, has_arrived: bool) -> None:
        waiting, self._is_sending = self._messages, False
        if has_arrived and waiting and waiting[0].id == changes.id:
            del waiting[0]
        if not self._keeps_all and waiting[1:]:
            self.add(waiting.pop())

    def forget(self, forgotten: Forgotten) -> None:
        kept = self.stored() if self._keeps_all else []
        self._messages = _restored(message.after_forgetting(forgotten) for message in kept)

    def stored(self) -> list[Missed]:
        return [Missed(one.first, one.emerged, one.faded, one.dropped, one.id) for one in self._messages]


def _restored(stored: Iterable[Missed]) -> list[Changes]:
    return list(filter(None, (Changes(one.first, one.emerged, one.faded, one.dropped, id=one.id) for one in stored)))


def _would_lose(earlier: Changes, later: Changes) -> bool:
    """Tell whether joining would drop an entry, or take a row that came back for one that came and went."""
    if later.first:
        return bool(earlier.size)
    comes_again = any(key in earlier.emerged or key in earlier.faded for key in later.emerged)
    return comes_again or any(key in earlier.faded for key in later.faded)
