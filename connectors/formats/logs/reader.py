"""From the variables of any access log to the pages that people saw."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.decoder import Decoder
from trodden.connectors.fields.expressions import RawColumns, url_paths
from trodden.connectors.fields.mapping import UNUSED
from trodden.connectors.formats.base import LineFormat
from trodden.connectors.formats.logs.layouts import Combined, Lines, Pieces, extracted, layout_of, unquoted
from trodden.connectors.formats.logs.visitors import visitors
from trodden.connectors.formats.source import Block, Source
from trodden.connectors.parsing.columns import as_strings, content, flags, only, scalar
from trodden.connectors.parsing.times import read_times
from trodden.connectors.raw import RawBatch, RowGroup
from trodden.core.arrays import Mask

_COLUMNS = (
    *("time", "address", "peer", "login", "agent", "method", "url", "path", "status", "referrer"),
    *("host", "platform", "referrer_host", "utm_source", "utm_campaign"),
)
_ASSET = (
    r"\.(css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|bmp|woff2?|ttf|otf|eot|mp[34]|webm|webmanifest)$|^/robots\.txt$"
)
_BOT = (
    r"bot\b|bot[_/-]|crawl|spider|slurp|scrap|scan|monitor|preview|headless|lighthouse|externalhit|https?://|"
    r"^(curl|wget|python|go-http|java|libwww|okhttp|node|axios|apache|php|ruby)"
)
_NOT_A_BOT = "cubot"


def _matching(texts: pa.Array, pattern: str) -> Mask:
    """Flag the texts of a dictionary array that match the pattern in any letter case."""
    return flags(pc.match_substring_regex(texts.dictionary, pattern, ignore_case=True).take(texts.indices))


def _parameter(urls: pa.Array, name: str) -> pa.Array:
    return unquoted(extracted(urls, rf"[?&]{name}=(?P<found>[^&#]*)"))


def _with_queries(urls: pa.Array, queries: pa.Array | None) -> pa.Array:
    if queries is None or b"=" not in content(queries):
        return urls
    is_apart = pc.and_(pc.match_substring(queries, "="), pc.invert(pc.match_substring(urls, "?")))
    return pc.if_else(flags(is_apart), pc.binary_join_element_wise(urls, queries, scalar("?")), urls)


def _without_ports(addresses: pa.Array) -> pa.Array:
    if (pieces := Pieces(addresses, ":")).most <= 2:
        return pieces(0)
    # AWS writes the port after an IPv6 address without brackets, in full or with five digits that no group has.
    pattern = r"^(?:([\d.]+):\d+|\[(.*)\]:\d+|((?:\w+:){7}\w+):\d+|(.*):\d{5})$"
    return pc.replace_substring_regex(addresses, pattern, r"\1\2\3\4")


def _platforms(agents: pa.Array) -> pa.Array:
    """Go by the words that browsers put in their agent for this purpose. An Android that is not Mobile is a tablet."""
    is_phone = _matching(agents, "mobi|iphone|ipod") & ~_matching(agents, "ipad|tablet")
    is_tablet, is_known = _matching(agents, "ipad|tablet|android|kindle|silk"), _matching(agents, r"\w")
    return pa.array(["mobile", "tablet", "desktop"]).take(only(np.select([is_phone, is_tablet], [0, 1], 2), is_known))


class AccessLog(LineFormat):
    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._layout = layout_of(source.head, self.mapper.settings.access_log_format)
        self.is_parallel = self._layout.is_parallel
        user = "{address} {agent} | address"
        # A server's trace id or number is no session, unless `fields` says so.
        self._mapping = self.own_mapping(
            (*_COLUMNS, *self._layout.names), user=user, item="path", session=UNUSED, seq=UNUSED
        )

    def parse(self, block: Block) -> RawBatch:
        lines = self._layout.cut(block)
        variable = cache(lambda name: self._layout.text(lines, name))
        column = self._columns(lines, variable)
        is_entry = flags(column("time").is_valid()) & flags(column("address").is_valid()) & ~lines.are_other
        if variable("status") is not None:
            is_entry &= _matching(column("status"), r"^(\d{3}|0)$")
        if not is_entry.all():
            bad = ~is_entry & ~lines.are_other & ~flags(pc.ascii_is_space(block.lines()))
            block.reject(np.flatnonzero(bad), "bad_row", f"the line is not in {self._layout.description}")
        numbers = np.flatnonzero(is_click := self._clicks(column, variable, is_entry, block))

        def kept(name: str) -> pa.Array | list[Any]:
            values = column(name) if name in _COLUMNS else lines.variables[name]()
            return [values[at] for at in numbers] if isinstance(values, list) else as_strings(values.filter(is_click))

        clicks = {name: kept(name) for name in set(self._mapping.used)}
        group = RowGroup(self._mapping, RawColumns(numbers.size, clicks.__getitem__), np.arange(numbers.size))
        parts = [group] if numbers.size else []
        return RawBatch(parts, lambda row: block.locate(int(numbers[row])), block.rejections)

    def _columns(self, lines: Lines, variable: Callable[[str], pa.Array | None]) -> Callable[[str], pa.Array]:
        """Return a function that gives each of `_COLUMNS`, working it out when it is first asked for."""
        absent = pa.nulls(lines.are_other.size, pa.string())
        request = cache(lambda: Pieces(given("request"), " "))

        def given(name: str, otherwise: Callable[[], pa.Array] = lambda: absent) -> pa.Array:
            return otherwise() if (texts := variable(name)) is None else texts

        def address() -> pa.Array:
            # Traefik writes the whole forwarded list in the place of the address.
            if variable("forwarded") is None and b"," not in content(column("peer")):
                return column("peer")
            others = lines.variables.get("other_addresses", lambda: absent)()
            found = visitors(column("peer"), given("forwarded"), others)
            if (until := self.mapper.settings.peers_until) is not None and is_combined:
                times, _ = read_times(column("time"), self.decoder.conventions)
                found = pc.if_else(flags(pc.less_equal(times, until)), column("peer"), found)
            return pc.if_else(pc.equal(found, ""), scalar(None), found)

        is_combined = isinstance(self._layout, Combined)
        makers: dict[str, Callable[[], pa.Array]] = {
            "address": address,
            "peer": lambda: given("peer") if is_combined else _without_ports(given("peer")),
            "agent": lambda: given("agent").dictionary_encode(),
            "method": lambda: given("method", lambda: request()(0)).dictionary_encode(),
            "url": lambda: _with_queries(given("url", lambda: request()(1)), variable("query")),
            "path": lambda: url_paths(column("url")),
            "status": lambda: given("status").dictionary_encode(),
            "host": lambda: given("host", lambda: extracted(column("url"), r"^\w+://(?P<found>[^/:?#]+)")),
            "platform": lambda: _platforms(column("agent")),
            "referrer_host": lambda: pc.utf8_lower(
                extracted(given("referrer"), r"^[a-zA-Z][\w+.-]*://(?:www\.)?(?P<found>[^/:?#]+)")
            ),
            "utm_source": lambda: _parameter(column("url"), "utm_source"),
            "utm_campaign": lambda: _parameter(column("url"), "utm_campaign"),
        }
        column: Callable[[str], pa.Array] = cache(lambda name: makers[name]() if name in makers else given(name))
        return column

    def _clicks(
        self, column: Callable[[str], pa.Array], variable: Callable[[str], object], is_entry: Mask, block: Block
    ) -> Mask:
        has_method = variable("method") is not None or variable("request") is not None
        has_status = variable("status") is not None
        reasons = {
            "not_get": ~_matching(column("method"), "^GET$") & has_method,
            "error": ~_matching(column("status"), "^[23]") & has_status,
            "redirect": ~_matching(column("status"), "^2|^304") & has_status,
            "asset": _matching(column("path"), _ASSET),
            "bot": _matching(column("agent"), _BOT) & ~_matching(column("agent"), _NOT_A_BOT),
        }
        kept = is_entry.copy()
        for reason, chosen in reasons.items():
            if reason not in self.mapper.settings.keep_requests:
                block.rejections.ignore(reason, int((kept & chosen).sum()))
                kept &= ~chosen
        return kept
