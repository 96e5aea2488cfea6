"""Notes for clicks from an access log, which are known by their users: each is an address, a space and an agent."""

import re

from trodden.core.addresses import IPV4, IPV6, is_private
from trodden.core.executor import SearchExecutor
from trodden.core.sequences.options import SessionSettings
from trodden.core.window.snapshot import Snapshot

_VISITOR = re.compile(rf"({IPV4}|{IPV6}|unix:) ")
_ONE_PROXY = (
    "Requests of several browsers all come from one private address, as from a proxy, so visitors with the same "
    "browser are one user; have the server log X-Forwarded-For."
)
_LEFT_OUT = {"not_get": "a form's POST", "redirect": "a redirect"}


def proxy_notes(snapshot: Snapshot[SessionSettings], executor: SearchExecutor) -> tuple[str, ...]:
    """Warn if a proxy hides the visitors. One user is looked at first, so that all other answers pay nothing."""
    if not (address := _an_address(snapshot)) or not is_private(address):
        return ()
    users = snapshot.values_of("user", executor)
    return (_ONE_PROXY,) if users[1:] and {user.partition(" ")[0] for user in users} == {address} else ()


def left_out_advice(item: str, snapshot: Snapshot[SessionSettings]) -> str:
    """Return a sentence, after a space, for a page that no event has, if a log's reader may have left it out."""
    kept = snapshot.settings.keep_requests
    left_out = [words for reason, words in _LEFT_OUT.items() if reason not in kept]
    if not (left_out and item.startswith("/") and _an_address(snapshot)):
        return ""
    return f" If it is {' or '.join(left_out)}, set keep_requests = {','.join(dict.fromkeys([*kept, *_LEFT_OUT]))}."


def _an_address(snapshot: Snapshot[SessionSettings]) -> str | None:
    """Return the address of the user with the last code, if that is a log's visitor."""
    names = snapshot.names("user")
    found = _VISITOR.match(next(filter(None, map(names.__getitem__, reversed(range(len(names))))), ""))
    return found[1] if found else None
