"""The access logs of Apache and nginx, in the common and the combined format."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.cells.arrays import flags
from trodden.connectors.decoder import Batch, Decoder
from trodden.connectors.expressions import url_paths
from trodden.connectors.formats.base import LineFormat, batch_of
from trodden.connectors.streams import Block, Source
from trodden.core.arrays import Mask

_QUOTED = r'(?:[^"\\]|\\.)*'
_LINE = (
    rf"^(?:\S+ )??(?P<address>\S+) \S+ (?P<login>\S+) \[(?P<time>[^\]]+)\] "
    rf'"(?P<request>{_QUOTED})" (?P<status>\d{{3}}) \S+'
    rf'(?: "(?P<referrer>{_QUOTED})" "(?P<agent>{_QUOTED})")?'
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
    distinct = texts.dictionary_encode()
    return flags(pc.match_substring_regex(distinct.dictionary, pattern, ignore_case=True).take(distinct.indices))


class AccessLog(LineFormat):
    is_parallel = True

    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        columns = ("time", "address", "login", "agent", "method", "url", "path", "status", "referrer")
        self._plan = self.own_plan(columns, user="{address} {agent} | address", item="path")

    def parse(self, block: Block) -> Batch:
        lines = block.lines()
        found = pc.extract_regex(lines, _LINE)
        is_entry = flags(found.is_valid())
        if not is_entry.all():
            bad = ~is_entry & ~flags(pc.ascii_is_space(lines))
            block.reject(np.flatnonzero(bad), "bad_row", "the line is not in the common or the combined log format")
        found = found.filter(is_entry)
        columns = {field.name: found.field(field.name) for field in found.type}
        words = pc.split_pattern(pc.binary_join_element_wise(columns.pop("request"), "", " "), " ", max_splits=2)
        columns |= {"method": pc.list_element(words, 0), "url": pc.list_element(words, 1)}
        columns["path"] = url_paths(columns["url"])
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
