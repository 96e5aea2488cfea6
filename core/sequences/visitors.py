"""Notes for clicks from an access log, which are known by their users: each is an address, a space and an agent."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from trodden.core.addresses import IPV4, IPV6, is_cloudflare, is_proxy
from trodden.core.executor import SearchExecutor
from trodden.core.sequences.options import SessionSettings
from trodden.core.window.snapshot import Snapshot

_VISITOR = re.compile(rf"({IPV4}|{IPV6}|unix:) ")
_PROXIED = (
    "Most requests come from {}, so visitors cannot be told apart and sessions are wrong; "
    "have the server log X-Forwarded-For."
)
_LOOKED_AT = 64  # users
_FEWEST_PUBLIC = 5  # browsers at one public address; fewer are a household
_LEFT_OUT = {"not_get": "a form's POST", "redirect": "a redirect"}


def proxy_notes(snapshot: Snapshot[SessionSettings], executor: SearchExecutor) -> tuple[str, ...]:
    """Warn if a proxy hides the visitors. A few users are looked at first, so that all other answers pay nothing."""
    if not _proxy_among(_latest_users(snapshot), 0.2):
        return ()
    proxy = _proxy_among(snapshot.values_of("user", executor), 0.8)
    return (_PROXIED.format(proxy),) if proxy else ()


def _proxy_among(users: Iterable[str], share: float) -> str | None:
    """Name what over a share of the users have in place of addresses of their own."""
    counts = Counter(found[1] for found in map(_VISITOR.match, users) if found)
    least = share * counts.total()
    if sum(count for address, count in counts.items() if is_cloudflare(address)) > least:
        return "Cloudflare's addresses"
    for address, count in counts.most_common(1):
        if count > least and count >= (2 if is_proxy(address) else _FEWEST_PUBLIC):
            return "one address, as from a proxy"
    return None


def left_out_advice(item: str, snapshot: Snapshot[SessionSettings]) -> str:
    """Return a sentence, after a space, for a page that no event has, if a log's reader may have left it out."""
    kept = snapshot.settings.keep_requests
    left_out = [words for reason, words in _LEFT_OUT.items() if reason not in kept]
    if not (left_out and item.startswith("/") and any(map(_VISITOR.match, _latest_users(snapshot)))):
        return ""
    return f" If it is {' or '.join(left_out)}, set keep_requests = {','.join(dict.fromkeys([*kept, *_LEFT_OUT]))}."


def _latest_users(snapshot: Snapshot[SessionSettings]) -> Iterable[str]:
    names = snapshot.names("user")
    return islice(filter(None, map(names.__getitem__, reversed(range(len(names))))), _LOOKED_AT)
