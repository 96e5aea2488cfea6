"""Where the lines of an access log have the server's variables, and what each server calls them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.fields.expressions import dig
from trodden.connectors.fields.names import simplified
from trodden.connectors.formats.logs.notation import Notation, cutter, parse_notation
from trodden.connectors.formats.records import JSON, BadJson, parse_json
from trodden.connectors.formats.source import Block
from trodden.connectors.parsing.columns import array_of, as_strings, lengths_of, only, scalar, whole
from trodden.core.addresses import IPV4, IPV6
from trodden.core.arrays import Mask
from trodden.core.errors import UsageError

_NAMES = {
    "time": "time_iso8601 time_local msec StartUTC ts time timestamp @timestamp datetime",
    "peer": "remote_addr request.client_ip request.remote_ip request.remote_addr ClientHost c-ip client_ip remote_ip "
    "remote_address client ip",
    "forwarded": "http_cf_connecting_ip http_x_forwarded_for proxy_add_x_forwarded_for http_x_real_ip x-forwarded-for "
    "cs(X-Forwarded-For) forwarded_for xff x_real_ip request.headers.Cf-Connecting-Ip.0 "
    "request.headers.X-Forwarded-For.0 request_Cf-Connecting-Ip request_X-Forwarded-For request_X-Real-Ip",
    "login": "remote_user ClientUsername cs-username",
    "request": "request",
    "method": "request_method request.method cs-method method http_method",
    "url": "request_uri request.uri RequestPath cs-uri-stem cs-uri uri url path",
    "query": "args query_string cs-uri-query",
    "status": "status DownstreamStatus sc-status status_code response_status",
    "agent": "http_user_agent request.headers.User-Agent.0 request_User-Agent cs(User-Agent) user_agent agent ua",
    "referrer": "http_referer http_referrer request.headers.Referer.0 request_Referer cs(Referer) referer referrer",
    "host": "x-host-header host request.host RequestHost cs-host cs(Host) http_host server_name vhost",
}
"""By the reader's name for a variable: what nginx, Caddy, Traefik and W3C logs call it, best first."""
_ELB = '$time $elb $remote_addr $target $in $at $out $status $its $got $sent "$request" "$http_user_agent"'
_NPM = (
    '[$time_local] {}$status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $length] '
    '[Gzip $ratio] {}"$http_user_agent" "$http_referer"'
)
_KNOWN_NOTATIONS = (
    f"$type {_ELB}",  # AWS's application load balancer
    _ELB,  # its classic one
    _NPM.format("$upstream_cache_status $upstream_status ", "[Sent-to $server] "),  # Nginx Proxy Manager
    _NPM.format("", ""),
)
_OWN_IDS = {"user", "userid", "session", "sessionid", "visitor", "visitorid"}
_FIRST_LINES = 50


class Lines(NamedTuple):
    variables: Mapping[str, Callable[[], pa.Array | list[Any]]]
    """By the server's names, each with a value or a null for every line."""
    are_other: Mask
    """The lines that are rightly no request, such as comments."""


class Layout(ABC):
    description: str
    names: Collection[str]
    """The server's names that `fields` can use."""
    is_parallel = True

    @abstractmethod
    def cut(self, block: Block) -> Lines: ...

    def text(self, lines: Lines, name: str) -> pa.Array | None:
        """Return a variable by the reader's name for it, if these lines have it."""
        found = [as_strings(_as_array(lines.variables[own]())) for own in _among(name, lines.variables)]
        if name == "forwarded" and len(found) > 1:
            return pc.binary_join_element_wise(*found, scalar(" "), null_handling="replace")
        return found[0] if found else None


def _among(name: str, given: Collection[str]) -> list[str]:
    """Return the server's names for a variable: all for `forwarded`, since any may be empty, or else the best."""
    by_simple = {simplified(own): own for own in given}
    found = [by_simple[simple] for simple in map(simplified, _NAMES.get(name, "").split()) if simple in by_simple]
    return found if name == "forwarded" else found[:1]


def _as_array(values: pa.Array | list[Any]) -> pa.Array:
    return array_of(values, "text") if isinstance(values, list) else values


class Pieces:
    """Texts, split at a separator or else at any spaces. This is several times quicker than a regular expression."""

    def __init__(self, texts: pa.Array, separator: str | None, splits: int | None = None) -> None:
        lists = pc.split_pattern(texts, separator, max_splits=splits) if separator else pc.ascii_split_whitespace(texts)
        self._values, self._offsets = lists.values, lists.offsets.to_numpy()
        self.most = int(np.diff(self._offsets).max(initial=0))

    def __call__(self, place: int) -> pa.Array:
        """Return each text's piece at an index, which may be negative; null if it has too few."""
        starts, ends = self._offsets[:-1], self._offsets[1:]
        at = (ends if place < 0 else starts) + place
        return self._values.take(only(at, (starts <= at) & (at < ends)))


def extracted(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.struct_field(pc.extract_regex(texts, pattern), "found")


def unquoted(texts: pa.Array, *, twice: bool = False) -> pa.Array:
    distinct = texts.dictionary_encode()
    plain = map(unquote_plus, distinct.dictionary.to_pylist())
    return pa.array(map(unquote, plain) if twice else plain, pa.string()).take(distinct.indices)


def _without_escaped_quotes(block: Block) -> Block:
    """Apache escapes a quote with a backslash, and nginx like this."""
    if b"\\" not in block.data:
        return block
    return replace(block, data=block.data.replace(b"\\\\", b"\\x5C").replace(b'\\"', b"\\x22"))


class Combined(Layout):
    """The common and the combined format, with whatever a server adds before or after them."""

    description = "the common or the combined log format; access_log_format can say how it is written"
    names = ()

    def __init__(self, head: bytes) -> None:
        self._starts_with_quotes = bool(re.match(rb'[^\[\n]*"[^\[\n]* \[\d\d/', head))

    def cut(self, block: Block) -> Lines:
        block = _without_escaped_quotes(block)
        if self._starts_with_quotes:
            block = replace(block, data=re.sub(rb"(?m)^[^\[\n]+", lambda at: at[0].replace(b'"', b""), block.data))
        lines = block.lines()
        quoted = Pieces(lines, '"')
        start = Pieces(quoted(0), " [")
        client = Pieces(before := start(0), " ")
        if client.most > 3:  # Jetty doubles its spaces
            client = Pieces(before := pc.ascii_rtrim(before, " "), None)
        variables = {
            "time": lambda: pc.ascii_rtrim(start(1), "] "),
            "remote_addr": lambda: client(-3),
            "remote_user": lambda: client(-1),
            "request": lambda: quoted(1),
            "status": lambda: pc.utf8_slice_codeunits(quoted(2), 1, 4),
            "referer": lambda: quoted(3),
            "agent": lambda: quoted(5),
            "host": lambda: extracted(before, r"^(?P<found>[^\s:,]+)(?::\d+)? \S+ \S+ \S+$"),
        }
        if quoted.most > 7 or client.most > 3 or lengths_of(quoted(6)).max() > 2:
            listed = partial(extracted, before, r"(?P<found>\S+,.*) +\S+ +\S+$")
            variables["xff"] = lambda: pc.coalesce(listed(), quoted(7)) if client.most > 3 else quoted(7)
            variables["other_addresses"] = partial(_other_addresses, before, lines)
        return Lines(variables, np.zeros(len(lines), np.bool_))


def _other_addresses(before: pa.Array, lines: pa.Array) -> pa.Array:
    """Return the start of each line, with the first address that follows its agent."""
    rest = Pieces(lines, '"', splits=6)(6)
    later = extracted(rest, rf'[\s"=(\[](?P<found>{IPV4}|{IPV6})[\s",)\]]')
    return pc.binary_join_element_wise(before, later, scalar(" "), null_handling="replace")


class Written(Layout):
    """Lines that follow a notation."""

    description = "the format of the log's first lines, or of access_log_format"

    def __init__(self, text: str) -> None:
        self._notation = parse_notation(text)
        self.names = [name for name, _ in self._notation.variables]

    def cut(self, block: Block) -> Lines:
        block = _without_escaped_quotes(block)
        return Lines(cutter(block.data)(self._notation, block.starts)[1], np.zeros(block.line_count, np.bool_))

    def fits(self, line: bytes) -> bool:
        fits, variables = cutter(line)(self._notation, np.array([0, len(line)]))
        return bool(fits[0] and variables["status"]()[0].as_py().isdigit())


class W3c(Layout):
    """The extended log format of IIS and CloudFront. Each #Fields line names the columns of the lines after it."""

    description = "the format that the log's #Fields line gives"
    is_parallel = False

    def __init__(self, names: list[str]) -> None:
        self.names = self._current = names

    def cut(self, block: Block) -> Lines:
        cut, separator = cutter(block.data), b"\t" if b"\t" in block.data else b" "
        are_comments = np.frombuffer(block.data, np.uint8)[block.starts[:-1]] == ord("#")
        changes = {0: self._current}
        for line in np.flatnonzero(are_comments).tolist():
            if (names := _w3c_names(block.locate(line)[1])) and names != self._current:
                self._current = changes[line] = names
        parts = []
        for first, end in pairwise([*changes, block.line_count]):
            *names, last = changes[first]
            notation = Notation(b"", [*((name, separator) for name in names), (last, b"")])
            parts.append((end - first, cut(notation, block.starts[first : end + 1])[1]))

        def column(name: str) -> pa.Array:
            pieces = [own[name]() if name in own else pa.nulls(size, pa.string()) for size, own in parts]
            return whole(pa.chunked_array(pieces))

        variables = {name: partial(column, name) for names in (self.names, *changes.values()) for name in names}
        if "date" in variables:
            variables["time"] = partial(_w3c_times, column)
        return Lines(variables, are_comments)

    def text(self, lines: Lines, name: str) -> pa.Array | None:
        texts = super().text(lines, name)
        if texts is None or name not in ("agent", "forwarded"):
            return texts
        return unquoted(texts, twice=True)  # CloudFront has escaped some twice


def _w3c_times(column: Callable[[str], pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(column("date"), scalar("T"), column("time"), scalar("Z"), scalar(""))


def _w3c_names(text: bytes) -> list[str]:
    match = re.search(rb"(?m)^#Fields:(.{1,4000})", text)
    return match[1].decode().split() if match else []


class Json(Layout):
    """An object on each line."""

    description = "the format of the log's first lines"

    def __init__(self, first: dict[str, Any]) -> None:
        self.names = list(first)

    def cut(self, block: Block) -> Lines:
        try:
            values = JSON.decode_lines(block.data)
        except (ValueError, RecursionError):
            values = []
        if len(values) != block.line_count or set(map(type, values)) != {dict}:
            values = list(map(_object_in, block.data.split(b"\n")[:-1]))
        variables = {name: partial(_values_at, values, name) for name in {*self.names, *set().union(*values)}}
        if any(type(value.get("request")) is dict for value in values):  # Caddy
            paths = (path for names in _NAMES.values() for path in names.split() if path.startswith("request."))
            requests = variables["request"]()
            known = set().union(*(request for request in requests if type(request) is dict))
            for path in (path for path in paths if path.split(".")[1] in known):
                variables[path] = partial(_in_requests, requests, path.removeprefix("request."))
        statuses = _among("status", variables)
        are_other = [bool(value) and not any(name in value for name in statuses) for value in values]
        return Lines(variables, np.array(are_other))


def _values_at(records: list[Any], name: str) -> list[Any]:
    return [record.get(name) for record in records]


def _in_requests(requests: list[Any], path: str) -> list[Any]:
    key, *header = path.split(".")
    values = [request.get(key) if type(request) is dict else None for request in requests]
    if not header:
        return values
    values = [headers.get(header[0]) if type(headers) is dict else None for headers in values]
    return [texts[0] if type(texts) is list and texts else None for texts in values]


def _object_in(line: bytes) -> dict[str, Any]:
    try:
        value = parse_json(line)
    except BadJson:
        return {}
    return value if isinstance(value, dict) else {}


def json_layout(head: bytes) -> Json | None:
    """Recognise a server's log among JSON Lines. Clicks that name their own user or session are none."""
    for record in map(_object_in, head.split(b"\n", _FIRST_LINES)[:_FIRST_LINES]):
        if dig(record, "request.uri") and "status" in record:
            return Json(record)
        has_request = _among("request", record) or (_among("method", record) and _among("url", record))
        if has_request and _among("status", record) and _among("peer", record):
            return None if any(record[key] for key in record if simplified(key) in _OWN_IDS) else Json(record)
    return None


def layout_of(head: bytes, notation: str | None) -> Layout:
    if notation:
        written = Written(notation)
        for wanted in (("time",), ("peer", "forwarded"), ("request", "url")):
            if not any(_among(name, written.names) for name in wanted):
                raise UsageError(f"access_log_format needs a variable such as ${_NAMES[wanted[0]].split()[0]}")
        return written
    if head.startswith(b"#") and (names := _w3c_names(head)):
        return W3c(names)
    lines = [line + b"\n" for line in head.split(b"\n", 6)[:6] if line]
    known = (layout for layout in map(Written, _KNOWN_NOTATIONS) if any(map(layout.fits, lines)))
    return json_layout(head) or next(known, None) or Combined(head)
