"""The visitor's address. Behind a proxy, the address that connected is the proxy's, and a header has the visitor's."""

import re
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.parsing.columns import scalar
from trodden.core.addresses import IPV4, IPV6, is_proxy

_ADDRESS = re.compile(rf"(?<![\w.:/])(?:({IPV4})|\[?({IPV6})\]?)(:\d+)?(?![\w.])")


def visitors(peers: pa.Array, forwarded: pa.Array, others: pa.Array) -> pa.Array:
    """`forwarded` is known to come from a proxy's header. `others` may also hold the addresses of servers."""
    joined = pc.binary_join_element_wise(peers, forwarded, others, scalar("\n"), null_handling="replace")
    distinct = pc.utf8_slice_codeunits(joined, 0, 1000).dictionary_encode()
    return pa.array(map(_visitor, distinct.dictionary.to_pylist()), pa.string()).take(distinct.indices)


@lru_cache(2**14)
def _visitor(text: str) -> str:
    peer, forwarded, others, *_ = f"{text}\n\n".split("\n")
    chain = [(v4 or v6, port) for v4, v6, port in _ADDRESS.findall(f"{peer} {forwarded}" if "," in peer else forwarded)]
    candidates = [address for address, _ in chain if not is_proxy(address)]
    if is_proxy(peer):
        candidates += [v4 or v6 for v4, v6, port in _ADDRESS.findall(others) if not port and not is_proxy(v4 or v6)]
        candidates += [address for address, port in chain if not port]  # with a port, it is an upstream server
    return next(iter(candidates), peer)
