"""The access logs of Apache and nginx, in the common and the combined format."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.cells.arrays import flags, only
from trodden.connectors.fields.expressions import url_paths
from trodden.connectors.formats.base import LineFormat, batch_of
from trodden.connectors.rows.batches import Batch
from trodden.connectors.rows.decoder import Decoder
from trodden.connectors.streams.blocks import Block
from trodden.connectors.streams.sources import Source
from trodden.core.arrays import Mask

_ENTRY = r'^(?:[^\s"]+ ){3,4}\[[^\[\]"]+\] "[^"]*" \d{3} \S'
_ASSET = (
    r"\.(css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|bmp|woff2?|ttf|otf|eot|mp[34]|webm|webmanifest)$|^/robots\.txt$"
)
_BOT = (
    r"bot\b|bot[_/-]|crawl|spider|slurp|scrap|scan|monitor|preview|headless|lighthouse|externalhit|https?://|"
    r"^(curl|wget|python|go-http|java|libwww|okhttp|node|axios|apache|php|ruby)"
)
_NOT_A_BOT = "cubot"


def _matching(texts: pa.Array, pattern: str) -> Mask:
    distinct = texts.dictionary_encode()
    return flags(pc.match_substring_regex(distinct.dictionary, pattern, ignore_case=True).take(distinct.indices))


def _pieces(texts: pa.Array, separator: str, *places: int) -> list[pa.Array]:
    """The pieces at these places, counted from the end if negative; null where a text has too few."""
    lists = pc.split_pattern(texts, separator)
    offsets = lists.offsets.to_numpy()
    indices = (offsets[1:] + place if place < 0 else offsets[:-1] + place for place in places)
    return [lists.values.take(only(at, at < offsets[1:])) for at in indices]


def _columns(entries: pa.Array) -> dict[str, pa.Array]:
    """By splitting, which is quicker than capturing with a regular expression."""
    start, request, outcome, referrer, agent = _pieces(entries, '"', 0, 1, 2, 3, 5)
    client, time = _pieces(start, " [", 0, -1)
    address, login = _pieces(client, " ", -3, -1)
    method, url = _pieces(request, " ", 0, 1)
    return {
        "time": pc.ascii_rtrim(time, "] "),
        "address": address,
        "login": login,
        "agent": agent,
        "method": method,
        "url": url,
        "path": url_paths(url),
        "status": pc.utf8_slice_codeunits(outcome, 1, 4),
        "referrer": referrer,
    }


class AccessLog(LineFormat):
    is_parallel = True

    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        columns = ("time", "address", "login", "agent", "method", "url", "path", "status", "referrer")
        self._plan = self.own_plan(columns, user="{address} {agent} | address", item="path")

    def parse(self, block: Block) -> Batch:
        # Apache escapes a quote with a backslash, and nginx like this.
        data = block.data.replace(b"\\\\", b"\\x5C").replace(b'\\"', b"\\x22") if b"\\" in block.data else block.data
        lines = replace(block, data=data).lines()
        is_entry = flags(pc.match_substring_regex(lines, _ENTRY))
        if not is_entry.all():
            bad = ~is_entry & ~flags(pc.ascii_is_space(lines))
            block.reject(np.flatnonzero(bad), "bad_row", "the line is not in the common or the combined log format")
            lines = lines.filter(is_entry)
        columns = _columns(lines)
        kept = self._clicks(columns, block)
        numbers = np.flatnonzero(is_entry)[kept]
        clicks = {name: columns[name].filter(kept) for name in self._plan.used}
        return batch_of(self._plan, clicks, block, lambda row: block.locate(int(numbers[row])))

    def _clicks(self, columns: dict[str, pa.Array], block: Block) -> Mask:
        reasons = {
            "not_get": ~_matching(columns["method"], "^GET$"),
            "error": ~_matching(columns["status"], "^[23]"),
            "redirect": ~_matching(columns["status"], "^2|^304"),
            "asset": _matching(columns["path"], _ASSET),
            "bot": _matching(columns["agent"], _BOT) & ~_matching(columns["agent"], _NOT_A_BOT),
        }
        kept = np.ones(len(columns["path"]), np.bool_)
        for reason, chosen in reasons.items():
            if reason not in self.planner.settings.keep_requests:
                block.tally.ignore(reason, int((kept & chosen).sum()))
                kept &= ~chosen
        return kept
